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

/** Counts the jobs of one worker, which does one at a time, from the lines it prints. */
export class JobCounter {
  #starts = 0;
  #ends = 0;
  #errors = 0;
  #busyMs = 0;
  #busySince: number | null = null;

  constructor(private readonly matcher: OutputMatcher) {}

  /** Counts lines that arrived at `at`, and gives the marks of each. */
  add(lines: readonly string[], at: number = performance.now()): Uint8Array | null {
    const found = this.matcher.match(lines);
    for (const bits of found ?? []) {
      if (bits === 0) continue;
      if (bits & (marks.ok | marks.fail)) this.#ends++;
      if (bits & marks.fail) this.#errors++;
      if (bits & (marks.ok | marks.fail | marks.idle) && this.#busySince !== null) {
        this.#busyMs += at - this.#busySince;
        this.#busySince = null;
      }
      if (bits & marks.start) {
        this.#starts++;
        this.#busySince ??= at;
      }
    }
    return found;
  }

  /** All null while the matcher has a `problem`; a rate must then start over. */
  totals(at: number = performance.now()): JobTotals {
    const { matcher } = this;
    if (matcher.problem) return { jobs: null, errors: null, busyMs: null, busy: null };
    const timed = matcher.has('start') && (matcher.has('ok') || matcher.has('idle'));
    const starts = matcher.has('start') ? this.#starts : null;
    return {
      jobs: matcher.has('ok') ? this.#ends : starts,
      errors: matcher.has('fail') ? this.#errors : null,
      busyMs: timed ? this.#busyMs + at - (this.#busySince ?? at) : null,
      busy: timed ? Number(this.#busySince !== null) : null,
    };
  }
}
