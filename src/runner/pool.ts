import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { describeError } from '../errors.ts';
import { levels } from '../model/log-entry.ts';
import { OutputMatcher } from '../process/output/patterns.ts';
import { type ProcessStat, type ProcessTable, processTable } from '../process/process-table.ts';
import { ProcessSampler, type ProcessUsage } from '../process/processes.ts';
import { decodeOrder } from '../protocols/pool/decode.ts';
import { type Ack, beatMs, commandLifeMs, type PoolStatus, protocolVersion } from '../protocols/pool/protocol.ts';
import { LogRing } from '../publish/log-ring.ts';
import { readCommand } from '../systems/profiles/command.ts';
import { cleanName } from '../text/clean.ts';
import { asAmount, asName, type Fields } from '../text/wire.ts';
import { Guardian } from './guardian.ts';
import { Service } from './service.ts';
import type { PoolSpec, ServiceSpec } from './spec.ts';
import type { WorkerContext } from './worker.ts';
import type { StreamName } from './worker-output.ts';

/** Where a pool with no screen shows what happens. */
export type Console = {
  lines(stream: StreamName, lines: readonly string[]): void;
  notice(text: string): void;
};

type PoolOptions = {
  readonly readOnly: boolean;
  /** Hidden wherever a worker prints them. */
  readonly secrets: readonly string[];
};

/** Long enough that the sender sees the answer, and that a second copy of the command has expired. */
const ackLifeMs = 2 * commandLifeMs;
const maxAcks = 200;

/** A known framework brings its job lines and its queues, unless the user has given some. */
function withProfile(spec: ServiceSpec): ServiceSpec {
  const { patterns, retriesSilently, queues } = readCommand(spec.command.join(' ')).profile ?? {};
  const hasPatterns = [spec.ok, spec.fail, spec.start].some((pattern) => pattern !== undefined);
  return {
    ...spec,
    ...(hasPatterns ? {} : { ...patterns, retriesSilently }),
    queues: spec.queues?.length ? spec.queues : queues,
  };
}

/** Runs the services of one `hivetop run`. */
export class Pool {
  readonly id = randomBytes(8).toString('hex');
  readonly logs = new LogRing();
  /** Called when the status has changed. */
  readonly listeners = new Set<() => void>();
  console: Console | null = null;

  readonly #name: string;
  readonly #host = hostname();
  readonly #services: readonly Service[];
  readonly #guardian = new Guardian();
  readonly #sampler = new ProcessSampler();
  #tableProblem: string | null = null;
  #acks: { readonly ack: Ack; readonly at: number }[] = [];
  #beat: NodeJS.Timeout | undefined;
  #drained: Promise<void> | undefined;
  readonly #problems = new Set<string>();

  /** Throws a UsageError for a bad pattern. Nothing runs until `start`. */
  constructor(
    spec: PoolSpec,
    private readonly options: PoolOptions,
  ) {
    this.#name = cleanName(spec.name);
    this.#services = spec.services.map(
      (service) => new Service(this.#contextFor({ ...withProfile(service), name: cleanName(service.name, 200) })),
    );
  }

  start(): void {
    for (const service of this.#services) service.scale(service.context.spec.count);
    // After the pool was suspended, what the workers printed meanwhile must be read before it is counted.
    this.#beat = setInterval(() => setImmediate(() => this.#measure()), beatMs);
  }

  /** Stops every worker gently, and resolves when all have gone. */
  drain(): Promise<void> {
    this.#drained ??= Promise.all(this.#services.map((service) => service.drain())).then(() => {
      clearInterval(this.#beat);
      this.#guardian.close();
    });
    return this.#drained;
  }

  kill(): void {
    for (const { living } of this.#services) for (const worker of living) worker.kill();
  }

  /** Tells of trouble that concerns the whole pool, in its log too. */
  warn(text: string): void {
    const [host, pool] = [this.#host, this.#name];
    this.logs.add({
      time: Date.now(),
      level: levels.warning,
      service: 'hivetop',
      host,
      pool,
      pid: null,
      message: text,
    });
    this.console?.notice(text);
  }

  status(): PoolStatus {
    this.#acks = this.#acks.filter(({ at }) => performance.now() - at < ackLifeMs).slice(-maxAcks);
    return {
      v: protocolVersion,
      id: this.id,
      host: this.#host,
      pool: this.#name,
      time: Date.now(),
      services: this.#services.map((service) => service.status()),
      refusal: this.#refusal(),
      acks: this.#acks.map(({ ack }) => ack),
      notices: this.#notices(),
    };
  }

  /** Carries out a command from the wire. The answer goes out with the next status. */
  execute(command: Fields): void {
    const id = asName(command.id);
    if (id === null || this.#acks.some(({ ack }) => ack.id === id)) return;
    let ack: Ack;
    try {
      ack = { id, heldBy: this.#obey(command) };
    } catch (error) {
      ack = { id, error: describeError(error) };
    }
    this.#acks.push({ ack, at: performance.now() });
    this.#changed();
  }

  #obey(command: Fields): string | undefined {
    const order = decodeOrder(command);
    const leftMs = (asAmount(command.expires) ?? 0) - Date.now();
    if (command.unauthorized)
      throw new Error('the token is wrong; give the same ?bus= or ?salt= as the pool was given');
    if (!order) throw new Error('the command is malformed, or asks for what a pool does not do');
    if (leftMs < 0) throw new Error('the command had expired when it arrived');
    if (leftMs > ackLifeMs) throw new Error("the command expires too far ahead of the pool's clock");
    const refusal = this.#refusal();
    if (refusal) throw new Error(refusal);
    const service = this.#services.find(({ context }) => context.spec.name === order.service);
    if (!service) throw new Error(`it has no service ${order.service}`);
    return service.execute(order);
  }

  #refusal(): string | undefined {
    if (this.#drained) return 'it is shutting down';
    return this.options.readOnly ? 'it was started with --read-only' : undefined;
  }

  #notices(): string[] {
    const uncounted = this.#services.flatMap(({ context: { spec, matcher } }) =>
      matcher.problem ? [`${spec.name} is not counted for now: ${matcher.problem}`] : [],
    );
    return this.#tableProblem ? [...uncounted, `CPU and memory are unknown: ${this.#tableProblem}`] : uncounted;
  }

  #changed(): void {
    for (const listener of this.listeners) listener();
  }

  #measure(): void {
    const workers = this.#services.flatMap(({ living }) => [...living]);
    let table: ProcessTable | null = null;
    let usage = new Map<number, ProcessUsage>();
    this.#tableProblem = null;
    try {
      // Reading /proc is most of a beat, so the workers are judged by what the sampler has just read.
      const [fresh, stats] = [processTable(), new Map<number, ProcessStat | null>()];
      const pids = workers.flatMap(({ pid, exit }) => (pid && !exit ? [pid] : []));
      usage = this.#sampler.sample(pids, { ...fresh, stat: (pid) => stats.set(pid, fresh.stat(pid)).get(pid) ?? null });
      table = { ...fresh, stat: (pid) => stats.get(pid) ?? fresh.stat(pid) };
    } catch (error) {
      this.#tableProblem = describeError(error);
    }
    for (const worker of workers) worker.measure(table, usage.get(worker.pid ?? 0));
    for (const notice of this.#notices()) {
      if (!this.#problems.has(notice)) this.warn(notice);
      this.#problems.add(notice);
    }
    this.#changed();
  }

  #contextFor(spec: ServiceSpec): WorkerContext {
    const [service, host, pool] = [spec.name, this.#host, this.#name];
    const entry: WorkerContext['entry'] = (pid, level, message, time, job) =>
      this.logs.add({ time, level, service, host, pool, pid, message, job });
    return {
      spec,
      pool,
      matcher: new OutputMatcher(spec),
      guardian: this.#guardian,
      evidence: { handlesSignal: false, hasMatched: false },
      redact: (line) => this.options.secrets.reduce((text, secret) => text.replaceAll(secret, '***'), line),
      lines: (stream, lines) => this.console?.lines(stream, lines),
      entry,
      tell: (pid, level, message) => {
        entry(pid, level, `hivetop: ${message}`, Date.now());
        this.console?.notice(`${service}${pid ? ` ${pid}` : ''}: ${message}`);
      },
      changed: () => this.#changed(),
    };
  }
}
