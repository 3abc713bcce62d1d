import { formatCount, formatDuration, formatList, plural } from '../../text/format.ts';
import { readHash, readSet } from '../redis/collections.ts';
import { known, tryReply, Unreadable } from '../redis/replies.ts';
import type { WorkerReport } from '../report.ts';
import type { Keyspace } from './keyspace.ts';
import { type Heartbeat, hashFields, parseHeartbeat, parseWork, pulseOf, type Work, workerReport } from './process.ts';

const maxProcesses = 20_000;
const maxThreads = 5000;
/** In a larger fleet a process is read only when its next heartbeat is due. */
const smallFleet = 100;
/** How soon a member of a large fleet that had no hash is looked at again. */
const absentRestMs = 5000;

const subject = 'the processes';

export type Process = {
  readonly beat: Heartbeat;
  readonly report: WorkerReport;
  /** The queue of each running job. Null where the jobs cannot be read. */
  readonly activeQueues: readonly (string | null)[] | null;
};

type Slot = {
  /** The hash as it was read, to tell whether it has changed. */
  readonly signature: string;
  readonly process: Process | null;
  readonly dueAt: number;
  readonly problem?: string;
};

/** The processes that are registered, and which of them are really there. */
export class Roster {
  /** Those that still beat. Null when they cannot be read. */
  live: readonly Process[] | null = null;
  workers: readonly WorkerReport[] = [];
  notices: string[] = [];
  #slots = new Map<string, Slot>();

  constructor(private readonly space: Keyspace) {}

  get problem(): string | undefined {
    return this.space.problem(subject) ?? [...this.#slots.values()].find((slot) => slot.problem)?.problem;
  }

  /** Every heartbeat that is still stored, however old. */
  get beats(): Heartbeat[] {
    return [...this.#slots.values()].flatMap(({ process }) => process?.beat ?? []);
  }

  /** How far the workers' clocks are ahead of the server's: the middle one's. */
  get skewMs(): number {
    const skews = (this.live ?? []).map(({ beat }) => beat.skewMs).sort((a, b) => a - b);
    // Whole seconds, so that a time corrected by it is the same after each heartbeat.
    return Math.round((skews[skews.length >> 1] ?? 0) / 1000) * 1000;
  }

  find(identity: string): Heartbeat | undefined {
    return this.#slots.get(identity)?.process?.beat;
  }

  async refresh(): Promise<void> {
    const { space } = this;
    const listing = await space.read(subject, readSet(space.client, space.key('processes'), maxProcesses));
    const identities = [...(listing?.items ?? [])];
    const askedAt = space.link.now();
    const slots = await Promise.all(
      identities.map((identity) => {
        const slot = this.#slots.get(identity);
        return slot && identities.length > smallFleet && askedAt < slot.dueAt ? slot : this.#read(identity, slot);
      }),
    );
    this.#slots = new Map(slots.map((slot, at) => [identities[at] ?? '', slot]));

    const processes = slots.flatMap(({ process }) => process ?? []);
    const live = processes.filter(({ beat }) => pulseOf(beat, askedAt) !== 'silent');
    const silent = processes.filter(({ beat }) => pulseOf(beat, askedAt) === 'silent');
    const unreadable = slots.filter((slot) => slot.problem);
    this.live = listing && (live.length > 0 || unreadable.length === 0) ? live : null;
    this.workers = live.map(({ beat, report }) =>
      pulseOf(beat, askedAt) === 'late'
        ? { ...report, state: 'stuck', reason: `no heartbeat for ${formatDuration(askedAt - beat.beatAt)}` }
        : report,
    );
    const count = (some: readonly unknown[]): string => plural(some.length, 'process', 'processes');
    const names = formatList(
      silent.map(({ report }) => `${report.host}:${report.pid}`),
      3,
    );
    this.notices = [
      ...(listing?.cut ? [`only the first ${formatCount(maxProcesses)} processes are shown`] : []),
      ...(unreadable.length > 0 ? [`cannot read ${count(unreadable)}: ${unreadable[0]?.problem}`] : []),
      ...(silent.length > 0 ? [`left out ${count(silent)} whose heartbeat has stopped (${names})`] : []),
    ];
  }

  /** The jobs that a process was running at its last heartbeat. Null when it keeps no list, or it cannot be read. */
  async readWork(beat: Heartbeat): Promise<Work[] | null> {
    if (beat.busy === 0) return [];
    const { space } = this;
    const hashes = await Promise.all(
      beat.dialect.workKeys.map((suffix) =>
        space.read('running jobs', readHash(space.client, space.key(`${beat.identity}:${suffix}`), maxThreads)),
      ),
    );
    const work = hashes.flatMap((hash) => [...(hash?.items.values() ?? [])]).map((text) => parseWork(text, beat));
    return work.length > 0 ? work : null;
  }

  async #read(identity: string, last: Slot | undefined): Promise<Slot> {
    const { space } = this;
    const key = space.key(identity);
    const [values, ttlMs] = await Promise.all([
      tryReply(space.client.hmget(key, ...hashFields)),
      tryReply(space.client.pttl(key)),
    ]);
    const now = space.link.now();
    const absent = { signature: '', process: null, dueAt: now + absentRestMs };
    if (values instanceof Unreadable) return { ...absent, problem: values.reason };
    const signature = values.join('\n');
    if (last?.process && last.signature === signature) return last;
    const hash = Object.fromEntries(hashFields.map((field, at) => [field, values[at] ?? null]));
    let beat = parseHeartbeat(identity, hash, known(ttlMs), now);
    if (!beat) return hash.info === null ? absent : { ...absent, problem: 'its heartbeat is malformed' };
    // A start time corrected for the worker's clock would wander a little with each heartbeat.
    const earlier = last?.process?.beat;
    if (earlier && earlier.info.started_at === beat.info.started_at) beat = { ...beat, startedAt: earlier.startedAt };
    const work = await this.readWork(beat);
    const process = {
      beat,
      report: workerReport(beat, work, space),
      activeQueues: work?.map(({ queue }) => queue) ?? null,
    };
    return { signature, process, dueAt: beat.beatAt + beat.dialect.beatMs - 500 };
  }
}
