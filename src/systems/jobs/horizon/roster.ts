import { unique } from '../../../collections.ts';
import { asAmount, asName, parseFields, parseJson } from '../../../text/wire.ts';
import type { Keyspace } from './keyspace.ts';

/** Each heartbeat renews a hash for this long, so its age follows from its expiry, whatever the application's clock says. */
const lifetimeMs = { master: 15_000, supervisor: 30_000 } as const;
/** Heartbeats come every second. */
const silentMs = 10_000;
export const mostProcesses = 5000;
/** No system has a higher pid, or more processes. */
const highestPid = 2 ** 22;

type Heartbeat = {
  /** As in its keys: "app-1-Xy3k" for a master, "app-1-Xy3k:supervisor-1" for a supervisor. */
  readonly name: string;
  readonly pid: number | null;
  readonly isPaused: boolean;
  readonly seenAt: number;
  /** Its hash outlives a process that was killed. */
  readonly isSilent: boolean;
};

export type Master = Heartbeat & {
  readonly environment: string | null;
  /** It lists a supervisor until that has exited. */
  readonly supervisors: readonly string[];
};

export type Supervisor = Heartbeat & {
  readonly master: string;
  /** Its name in the application's config. */
  readonly service: string;
  /** A supervisor has no hash while it boots, nor while it waits for its last jobs. One not seen before is `unseen`. */
  readonly phase: 'beating' | 'leaving' | 'unseen';
  /** Its workers, by the queues that they take jobs from. */
  readonly pools: readonly { readonly queues: readonly string[]; readonly count: number }[];
  readonly queues: readonly string[];
  readonly options: Options;
};

export type Process = Master | Supervisor;

type Options = {
  readonly connection: string | null;
  readonly balance: string | null;
  readonly maxProcesses: number | null;
  /** 0 is no limit. */
  readonly maxTries: number | null;
  readonly sleepSec: number;
  readonly timeoutSec: number;
};

/** A pid, or a count of processes. */
function asWhole(value: unknown): number | null {
  const amount = asAmount(value);
  return amount && Number.isInteger(amount) && amount <= highestPid ? amount : null;
}

function parseOptions(json: string | null): Options {
  const fields = parseFields(json ?? '') ?? {};
  return {
    connection: asName(fields.connection),
    balance: asName(fields.balance),
    maxProcesses: asAmount(fields.maxProcesses),
    maxTries: asAmount(fields.maxTries),
    sleepSec: asAmount(fields.sleep) ?? 3,
    timeoutSec: asAmount(fields.timeout) ?? 60,
  };
}

/** `{"redis:high,mail":2}`: a connection, its queues, and how many workers they have. */
function parsePools(json: string | null): Supervisor['pools'] {
  return Object.entries(parseFields(json ?? '') ?? {}).map(([pool, count]) => ({
    queues: pool
      .slice(pool.indexOf(':') + 1)
      .split(',')
      .filter((queue) => queue !== ''),
    count: asWhole(count) ?? 0,
  }));
}

function parseNames(json: string | null): string[] {
  // PHP writes a list that has lost a member as an object.
  const names = parseJson(json ?? '');
  return Object.values(typeof names === 'object' ? (names ?? []) : []).filter((name) => typeof name === 'string');
}

function splitName(name: string): Pick<Supervisor, 'master' | 'service'> {
  const [, master = '', service = name] = /^(.*?-[A-Za-z0-9]{4}):(.+)$/s.exec(name) ?? [];
  return { master, service };
}

/** A master is named after its host, in lower case and without dots, and four random characters. */
export function hostOf(master: string): string | null {
  return asName(master.slice(0, -5));
}

export function isMaster(target: Process): target is Master {
  return 'supervisors' in target;
}

/** A supervisor keeps its name when it is started again, and a master does not. */
export function processId(target: Process): string {
  return isMaster(target) ? target.name : `${target.name} ${target.pid}`;
}

export function isServing({ phase, isPaused, isSilent }: Supervisor): boolean {
  return phase === 'beating' && !isPaused && !isSilent;
}

export function countWorkers({ pools }: Supervisor, queue?: string): number {
  return pools.reduce((sum, { queues, count }) => sum + (queue === undefined || queues.includes(queue) ? count : 0), 0);
}

/** The masters and supervisors of one Horizon. */
export class Roster {
  masters: readonly Master[] = [];
  supervisors: readonly Supervisor[] = [];
  isCut = false;

  constructor(private readonly space: Keyspace) {}

  async read(): Promise<void> {
    const before = new Map(this.supervisors.map((one) => [one.name, one]));
    const namesIn = (set: string): Promise<string[]> =>
      this.space.client.zrevrange(this.space.key(set), 0, mostProcesses);
    const [masterNames, supervisorNames] = await Promise.all([namesIn('masters'), namesIn('supervisors')]);
    const [masters, beating] = await Promise.all([
      Promise.all(masterNames.map((name) => this.#readMaster(name))),
      Promise.all(supervisorNames.sort().map((name) => this.#readSupervisor(name, before.get(name)))),
    ]);
    this.isCut = supervisorNames.length > mostProcesses;
    this.masters = masters.filter((master) => master !== null);
    const supervisors = new Map(beating.flatMap((one) => (one ? [[one.name, one]] : [])));
    for (const master of this.isCut ? [] : this.masters) {
      for (const name of master.supervisors.slice(0, mostProcesses)) {
        if (!supervisors.has(name) && !master.isSilent)
          supervisors.set(name, withoutHash(name, master, before.get(name)));
      }
    }
    this.supervisors = [...supervisors.values()];
  }

  find(id: string): Process | undefined {
    return [...this.masters, ...this.supervisors].find((one) => processId(one) === id);
  }

  /** Those of a master, or the supervisor itself. */
  supervisorsOf(target: Process): Supervisor[] {
    return isMaster(target) ? this.supervisors.filter(({ master }) => master === target.name) : [target];
  }

  /** As it is now. Null once it has begun to leave, or has been replaced. */
  async reread(target: Process): Promise<Process | null> {
    const latest = await (isMaster(target) ? this.#readMaster(target.name) : this.#readSupervisor(target.name));
    return latest?.pid === target.pid ? latest : null;
  }

  async #readMaster(name: string): Promise<Master | null> {
    const [beat, environment = null, supervisors = null] = await this.#readHash(
      'master',
      name,
      'environment',
      'supervisors',
    );
    return beat && { ...beat, environment: asName(environment), supervisors: parseNames(supervisors) };
  }

  async #readSupervisor(name: string, before?: Supervisor): Promise<Supervisor | null> {
    const isKnown = before?.phase === 'beating';
    const [beat, processes = null, options] = await this.#readHash(
      'supervisor',
      name,
      'processes',
      ...(isKnown ? [] : ['options']),
    );
    if (!beat) return null;
    if (isKnown && beat.pid !== before.pid) return this.#readSupervisor(name);
    const pools = parsePools(processes);
    const queues = unique(pools.flatMap((pool) => pool.queues));
    return {
      ...beat,
      ...splitName(name),
      phase: 'beating',
      pools,
      queues,
      options: isKnown ? before.options : parseOptions(options ?? null),
    };
  }

  async #readHash(
    kind: keyof typeof lifetimeMs,
    name: string,
    ...fields: string[]
  ): Promise<[Heartbeat | null, ...(string | null)[]]> {
    const { client } = this.space;
    const key = this.space.key(`${kind}:${name}`);
    const [[pid, status, ...values], leftMs] = await Promise.all([
      client.hmget(key, 'pid', 'status', ...fields),
      client.pttl(key),
    ]);
    if (!status || leftMs === -2) return [null];
    // The expiry is set just after the first write.
    const ageMs = leftMs < 0 ? 0 : Math.max(0, lifetimeMs[kind] - leftMs);
    const beat = { name, pid: asWhole(pid), isPaused: status === 'paused', seenAt: Date.now() - ageMs };
    return [{ ...beat, isSilent: ageMs > silentMs }, ...values];
  }
}

function withoutHash(name: string, { seenAt }: Master, before: Supervisor | undefined): Supervisor {
  const absent = { seenAt, isSilent: false, isPaused: false, pools: [] };
  return before
    ? { ...before, ...absent, phase: before.pid === null ? 'unseen' : 'leaving' }
    : { name, ...splitName(name), ...absent, phase: 'unseen', pid: null, queues: [], options: parseOptions(null) };
}
