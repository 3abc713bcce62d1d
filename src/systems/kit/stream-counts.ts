import { getOrAdd, groupBy } from '../../collections.ts';
import type { ServiceObservation, WorkerExit } from '../../model/observation.ts';
import type { JobCounter, OutputFigures } from '../../process/output/counter.ts';
import type { Command } from '../profiles/command.ts';
import type { Matchers } from './output-matchers.ts';

/** One process or container whose output is all its own. `id` is its worker's. */
export type Writer = {
  readonly id: string;
  readonly service: string;
  readonly command: Command | undefined;
  /** A wrapper may send its output elsewhere, so silence proves nothing. */
  readonly mayBeWrapped?: boolean;
};

type Totals = { jobs: number; errors: number };
type Stream = Totals & {
  readonly counter: JobCounter;
  seenAt: number;
  unendedBefore: number;
  mayHoldUnseenJob?: boolean;
  figures?: OutputFigures;
};
type Service = Totals & { hasMatched: boolean; figures?: Pick<ServiceObservation, 'counters' | 'bounds'> };

/** A worker's exit may be told well after its last line. */
const keptAfterExitMs = 60_000;
const stalledPollMs = 2000;
const unknownLoad = { metrics: {}, busy: undefined } as const;
const lowerBounds = { jobsPerSec: 'atLeast', errorsPerSec: 'atLeast' } as const;

/**
 * Counts jobs and errors for a keeper that streams each worker's output apart. A service's totals go on over the
 * exits of its workers. Make one for each connection, so that no rate spans a gap.
 */
export class StreamCounts {
  /** Why nothing is matched at the moment, for a notice. */
  problem: string | null = null;
  readonly #streams = new Map<string, Stream>();
  readonly #services = new Map<string, Service>();
  #pollBeganAt: number | undefined;
  #hasWaited = true;

  constructor(private readonly matchers: Matchers) {}

  get isCounting(): boolean {
    return this.#streams.size > 0;
  }

  /** Whether any pattern applies to it. If none does, its output need not be read. */
  isCounted({ command }: Pick<Writer, 'command'>): boolean {
    return this.matchers.for(command) !== null;
  }

  /** Counts lines as they are printed. */
  add(writer: Writer, lines: readonly string[], at: number = performance.now()): void {
    const stream = this.#streamOf(writer);
    if (!stream) return;
    const before = stream.counter.totals(at);
    this.addPast(writer, lines, at);
    const after = stream.counter.totals(at);
    for (const totals of [stream, this.#serviceOf(writer)]) {
      for (const name of ['jobs', 'errors'] as const)
        totals[name] += (after[name] ?? 0) - (before[name] ?? after[name] ?? 0);
    }
  }

  /** Lines from before watching began. They are not counted, but show that the patterns fit, and a job in hand. */
  addPast(writer: Writer, lines: readonly string[], at: number = performance.now()): void {
    const stream = this.#streamOf(writer);
    if (!stream?.counter.add(lines, at)?.some(Boolean)) return;
    stream.mayHoldUnseenJob = false;
    this.#serviceOf(writer).hasMatched = true;
  }

  /** Its earlier lines could not be read, so whether it is busy is unknown until it prints the next. */
  markUnseenStart(writer: Writer): void {
    const stream = this.#streamOf(writer);
    if (!stream) return;
    stream.counter.abandon();
    Object.assign(stream, { mayHoldUnseenJob: true, unendedBefore: stream.counter.unended });
  }

  /** Some of its lines were missed, so for a while the rates are lower bounds. */
  markGap(writer: Writer): void {
    this.#streamOf(writer)?.counter.markGap();
  }

  /** Call it as a poll begins, where the answer to that may overtake the lines. */
  beginPoll(at: number = performance.now()): void {
    this.#pollBeganAt = at;
  }

  /** Call it once in each poll, with the living workers, before `ofWorker` and `ofService`. */
  update(writers: readonly Writer[], at: number = performance.now()): void {
    // After a stall the lines that were held up are still coming in, so the figures stay as they are for one poll.
    this.#hasWaited = !this.#hasWaited && at - (this.#pollBeganAt ?? at) > stalledPollMs;
    if (this.#hasWaited) return;
    this.problem = null;
    for (const service of this.#services.values()) service.figures = undefined;
    for (const group of groupBy(writers, ({ service }) => service).values()) this.#updateService(group, at);
    for (const [id, { seenAt }] of this.#streams) if (at - seenAt > keptAfterExitMs) this.#streams.delete(id);
  }

  /** To be spread into the worker. */
  ofWorker(id: string): OutputFigures | undefined {
    return this.#streams.get(id)?.figures;
  }

  /** To be spread into the service. */
  ofService(name: string): Service['figures'] {
    return this.#services.get(name)?.figures;
  }

  /** For `WorkerExit.heldJobs`, once the worker's last line has been added. Unknown where its output leaves that open. */
  heldAtExit(id: string, how: WorkerExit['how']): number | undefined {
    const { counter, mayHoldUnseenJob, unendedBefore = 0 } = this.#streams.get(id) ?? {};
    // Starts that overlap show a worker that does several jobs at once.
    if (mayHoldUnseenJob || !counter?.seesJobsInHand || !counter.hasMatched || counter.unended > unendedBefore)
      return undefined;
    return how === 'signal' || counter.seesEveryEnd ? Number(counter.inHandSince !== undefined) : undefined;
  }

  /** Gives `heldAtExit`, and starts afresh for the next process that is counted under the same id. */
  end(id: string, how: WorkerExit['how']): number | undefined {
    const [held, stream] = [this.heldAtExit(id, how), this.#streams.get(id)];
    if (!stream) return held;
    stream.counter.abandon();
    stream.mayHoldUnseenJob = false;
    return held;
  }

  #updateService(writers: readonly Writer[], at: number): void {
    const service = this.#serviceOf(writers[0] as Writer);
    const counted = (totals: Totals, { counters }: OutputFigures): OutputFigures['counters'] => ({
      at,
      jobs: counters.jobs === undefined ? undefined : totals.jobs,
      errors: counters.errors === undefined ? undefined : totals.errors,
    });
    for (const writer of writers) {
      const stream = this.#streamOf(writer);
      if (!stream) continue;
      stream.seenAt = at;
      stream.counter.hasMatched ||= service.hasMatched;
      this.problem ??= stream.counter.matcher.problem;
      const figures = stream.counter.figures(at);
      stream.figures = figures && {
        ...figures,
        counters: counted(stream, figures),
        ...(stream.mayHoldUnseenJob && unknownLoad),
      };
      if (!figures) continue;
      const bounds = figures.bounds.jobsPerSec ? lowerBounds : service.figures?.bounds;
      service.figures = { counters: counted(service, figures), bounds };
    }
  }

  #serviceOf({ service }: Writer): Service {
    return getOrAdd(this.#services, service, () => ({ jobs: 0, errors: 0, hasMatched: false }));
  }

  #streamOf({ id, command, mayBeWrapped }: Writer): Stream | undefined {
    const known = this.#streams.get(id);
    if (known?.counter.matcher === this.matchers.for(command)) return known;
    const counter = this.matchers.counterFor(command, mayBeWrapped);
    if (!counter) return undefined;
    const stream = { counter, jobs: 0, errors: 0, unendedBefore: 0, seenAt: performance.now() };
    this.#streams.set(id, stream);
    return stream;
  }
}
