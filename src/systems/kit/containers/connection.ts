import type { Controls } from '../../../model/controls.ts';
import type { Observation, WorkerExit, WorkerObservation } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import type { Connection, LogRequest, SourceOptions } from '../../../model/source.ts';
import type { OutputFigures } from '../../../process/output/counter.ts';
import { classifyExit } from '../../../process/stop/exit.ts';
import { ExitHistory } from '../exit-history.ts';
import { type KeeperOptions, unknownWithoutPatterns } from '../keeper-options.ts';
import { RemoteClock } from '../remote-clock.ts';
import { keepUnchanged } from '../unchanged.ts';
import { ContainerCounts } from './counts.ts';
import { ContainerLogs } from './logs.ts';
import { type Container, type ContainerExit, placeOf, type Runtime, type Usage } from './runtime.ts';
import { ContainerStops } from './stops.ts';

/** What a source of containers remembers from one connection to the next. */
export class Remembered {
  readonly clock = new RemoteClock();
  readonly exits = new ExitHistory();
  readonly stops = new ContainerStops();
}

/** How long an exit waits for the last lines of its run, which tell whether it held a job. */
const lastLinesMs = 10_000;
/** How long a command waits for output that is slow to come, before it takes the rates for unknown. */
const firstLinesMs = 15_000;

export function describeExit(
  code: number,
  isOutOfMemory: boolean,
  hidesExit = false,
): Pick<WorkerExit, 'how' | 'reason'> {
  if (isOutOfMemory && code !== 0) return { how: 'signal', reason: 'out of memory' };
  // A runtime gives a signal as 128 and its number, as a wrapper does.
  return classifyExit({ code, signal: null }, { wrapped: true, hidesExit });
}

/** Makes observations and logs of what a runtime tells. */
export class ContainerConnection implements Connection {
  readonly #counts: ContainerCounts;
  #opened: Promise<void> | undefined;
  #logs: ContainerLogs | undefined;
  #awaitingLines: { readonly service: string; readonly exit: WorkerExit }[] = [];

  constructor(
    private readonly runtime: Runtime,
    private readonly own: Controls,
    private readonly remembered: Remembered,
    private readonly options: KeeperOptions & Pick<SourceOptions, 'needs'>,
  ) {
    this.#counts = new ContainerCounts(runtime, options.matchers, remembered.clock);
  }

  get bytesReceived(): number {
    return this.runtime.bytesReceived;
  }

  async poll(): Promise<readonly Observation[]> {
    const { runtime, remembered, options } = this;
    await this.ping();
    const needsUsage = options.needs !== 'workers' && options.needs !== 'jobs';
    await Promise.all([needsUsage && runtime.measure(), this.#counts.follow()]);
    this.#noteHeldJobs();
    const revision = runtime.revision + remembered.exits.revision + remembered.stops.revision;
    return this.#observe(this, revision, (this.#counts.isCounting || this.#counts.isPending) && performance.now());
  }

  async ping(): Promise<void> {
    this.#opened ??= this.runtime.open();
    await this.#opened;
    for (const exit of await this.runtime.refresh()) this.#noteExit(exit);
    this.remembered.stops.use(this.runtime);
    this.#logs?.update();
  }

  controls(): Controls {
    return this.own;
  }

  readLogs(request: LogRequest): ReturnType<ContainerLogs['open']> {
    this.#logs?.close();
    this.#logs = new ContainerLogs(this.runtime, this.options.matchers, this.remembered.clock, request);
    return this.#logs.open();
  }

  close(): void {
    this.remembered.stops.use(null);
    this.#counts.close();
    this.#logs?.close();
    this.runtime.close();
  }

  #noteExit({ container, id, at, code, isOutOfMemory, asked }: ContainerExit): void {
    const { exits, stops } = this.remembered;
    const { service } = container;
    const end = describeExit(code, isOutOfMemory, stops.hidesExit(container));
    const known = exits.find(service, (workerId) => workerId === id);
    const exit = { workerId: id, at, ...end, asked: asked || stops.wasAsked(id) };
    // A keeper tells of one exit again and again, and its pod may be deleted in between.
    if (known?.reason === exit.reason) return;
    exits.add(service, exit);
    this.#awaitingLines.push({ service, exit });
  }

  #noteHeldJobs(): void {
    this.#awaitingLines = this.#awaitingLines.filter(({ service, exit }) => {
      if (!this.#counts.hasReadAll(exit.workerId)) return Date.now() - exit.at < lastLinesMs;
      this.remembered.exits.add(service, { ...exit, heldJobs: this.#counts.heldAtExit(exit.workerId, exit.how) });
      return false;
    });
  }

  readonly #observeWorker = keepUnchanged(
    (
      container: Container,
      usage: Usage | undefined,
      figures: OutputFigures | undefined,
      leaving: string | undefined,
      lastExit: string | undefined,
    ): WorkerObservation => {
      const { id, name, service, program, host, startedAt, state, reason, surplus, command, identity } = container;
      // Every container on a machine's own network has its name, and most are no workers.
      const mayHoldWorker = container.isRunning && (!identity.sharesHostName || command?.profile !== null);
      return {
        ...{ id, label: name, service, program, host, pool: name, pid: null, state, reason, surplus },
        startedAt: container.isRunning ? startedAt : null,
        ...(leaving && state !== 'draining' && { state: 'draining', reason: leaving }),
        ...figures,
        metrics: { ...figures?.metrics, ...usage },
        ...this.options.queuesOf(service, command),
        identities: mayHoldWorker ? [identity] : undefined,
        facts: {
          Image: container.image,
          ...(command && { Command: command.summary }),
          ...container.facts,
          ...(lastExit && { 'Last exit': lastExit }),
        },
      };
    },
  );

  readonly #observe = keepUnchanged((_: this, _revision: number, _countedAt: number | false): Observation[] => {
    const { runtime } = this;
    const { exits, stops } = this.remembered;
    const counts = this.#counts;
    const { services, unknown, notices = [], pending = [], ...described } = runtime.describe();
    const workers = runtime.containers.map((container) => {
      const { id, place, service, isRunning } = container;
      const lastExit = exits.find(service, (workerId) => placeOf(workerId) === place)?.reason;
      if (!isRunning) return this.#observeWorker(container, undefined, undefined, undefined, lastExit);
      const usage = runtime.usageOf(container);
      return this.#observeWorker(container, usage, counts.ofWorker(id), stops.whyLeaving(id), lastExit);
    });
    return [
      {
        ...described,
        workers,
        pending: pendingOf(...pending, counts.isPending && { kind: 'rates', timeoutMs: firstLinesMs }),
        services: services.map((one) => ({ ...one, ...exits.ofService(one.name), ...counts.ofService(one.name) })),
        unknown: { ...unknownWithoutPatterns(described.system.name), ...unknown },
        notices: [...notices, counts.problem, counts.unreadable, stops.problem].filter((text) => text !== null),
      },
    ];
  });
}
