import type { Bounds, Counters, Metrics } from '../../model/metrics.ts';
import { RateMeter } from '../../rate-meter.ts';
import { marks, type OutputMatcher } from './patterns.ts';

/** Running totals of one worker, for a RateMeter each. What cannot be told is null. */
export type JobTotals = {
  /** Attempts, failed ones included. */
  readonly jobs: number | null;
  readonly errors: number | null;
  /** Time spent in jobs, the present one included. */
  readonly busyMs: number | null;
  /** Jobs in hand. */
  readonly busy: number | null;
};

/** Ready to be spread into the observation of a worker or a service. */
export type OutputFigures = {
  readonly metrics: Partial<Metrics>;
  readonly counters: Counters;
  readonly bounds: Bounds;
  readonly busy?: number;
};

/** How long missed lines leave their mark on a rate. */
const gapMs = 5000;
/** A job that began this long ago and has printed no end may have failed silently. */
const unendedMs = { from: 1000, to: 300_000 } as const;

/** Counts jobs from the lines that workers print. Each worker does one job at a time. */
export class JobCounter {
  /** How many workers print the lines. The starts and ends of several cannot be paired, so they give no load. */
  writers = 1;
  /** Until a pattern has matched, the program may well not be a worker, and zero would be false. */
  hasMatched = false;
  /** Jobs that never printed an end, as the next job began first. */
  unended = 0;

  #starts = 0;
  #ends = 0;
  #errors = 0;
  #busyMs = 0;
  #busySince: number | null = null;
  /** When each job in hand began. */
  readonly #inHand: number[] = [];
  #gapAt = Number.NEGATIVE_INFINITY;
  readonly #load = new RateMeter();

  /** With `retriesSilently`, a job that prints no end has failed and will be retried. */
  constructor(
    readonly matcher: OutputMatcher,
    readonly retriesSilently = false,
  ) {}

  /** Counts lines that arrived at `at`, and gives the marks of each. */
  add(lines: readonly string[], at: number = performance.now()): Uint8Array | null {
    const found = this.matcher.match(lines);
    if (!found) this.markGap(at);
    for (const bits of found ?? []) {
      if (bits === 0) continue;
      this.hasMatched = true;
      if (bits & (marks.ok | marks.fail)) this.#ends++;
      if (bits & marks.fail) this.#errors++;
      if (bits & (marks.ok | marks.fail | marks.idle)) this.#end(at);
      if (bits & marks.start) this.#start(at);
    }
    return found;
  }

  /** Lines were missed, so for a while the rates are lower bounds. */
  markGap(at: number = performance.now()): void {
    this.#gapAt = at;
  }

  /** When the oldest job in hand began. */
  get inHandSince(): number | undefined {
    return this.#inHand[0];
  }

  /** Forgets the job in hand of a worker that has gone. */
  abandon(at: number = performance.now()): void {
    this.#end(at);
  }

  /** Whether the patterns show both the start and the end of a job. */
  get seesJobsInHand(): boolean {
    const { matcher } = this;
    return this.writers === 1 && matcher.has('start') && (matcher.has('ok') || matcher.has('idle'));
  }

  /** Whether every job prints its end, so that one with none was cut. */
  get seesEveryEnd(): boolean {
    return this.matcher.has('ok') && this.matcher.has('fail') && !this.retriesSilently;
  }

  /** All null while the matcher has a `problem`; a rate must then start over. */
  totals(at: number = performance.now()): JobTotals {
    const { matcher } = this;
    if (matcher.problem) return { jobs: null, errors: null, busyMs: null, busy: null };
    const isTimed = this.seesJobsInHand && !this.retriesSilently;
    const retried = this.retriesSilently ? this.unended : 0;
    const starts = matcher.has('start') ? this.#starts : null;
    return {
      jobs: matcher.has('ok') ? this.#ends + retried : starts,
      errors: matcher.has('fail') ? this.#errors + retried : null,
      busyMs: isTimed ? this.#busyMs + (at - (this.#busySince ?? at)) : null,
      busy: isTimed ? this.#inHand.length : null,
    };
  }

  /** Call it once after each reading, with the time at which the output was as read. */
  figures(at: number = performance.now()): OutputFigures | undefined {
    if (!this.hasMatched) return undefined;
    const { jobs, errors, busyMs, busy } = this.totals(at);
    const busyMsPerSec = busyMs === null ? null : this.#load.add(busyMs, at);
    const mayHaveFailed = (since: number): boolean => at - since > unendedMs.from && at - since < unendedMs.to;
    const isShort = at - this.#gapAt < gapMs || (this.retriesSilently && this.#inHand.some(mayHaveFailed));
    return {
      metrics: busyMsPerSec === null ? {} : { loadPercent: Math.min(100, busyMsPerSec / 10) },
      counters: { at, jobs: jobs ?? undefined, errors: errors ?? undefined },
      bounds: {
        ...(isShort && { jobsPerSec: 'atLeast', errorsPerSec: 'atLeast' }),
        // Lines are timed by the reading that finds them.
        ...(busyMsPerSec !== null && { loadPercent: 'about' }),
      },
      busy: busy ?? undefined,
    };
  }

  #start(at: number): void {
    this.#starts++;
    this.#busySince ??= at;
    this.#inHand.push(at);
    for (; this.#inHand.length > this.writers; this.unended++) this.#inHand.shift();
  }

  #end(at: number): void {
    this.#inHand.shift();
    this.#busyMs += at - (this.#busySince ?? at);
    this.#busySince = null;
  }
}
