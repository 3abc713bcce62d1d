import type { Bounds, Metrics } from '../../../../model/metrics.ts';
import { JobCounter, type JobTotals } from '../../../../process/output/counter.ts';
import { marks, type OutputMatcher } from '../../../../process/output/patterns.ts';
import { JobRateMeter } from '../../../../process/output/rates.ts';

export type Figures = { readonly metrics: Partial<Metrics>; readonly bounds?: Bounds; readonly busy?: number };

/** How long missed lines leave their mark on a rate. */
const windowMs = 5000;

/** Counts the jobs in the output of one slot, or of several that write to one file. */
export class Tally {
  /** Over all the processes that have written. */
  overall: Figures = { metrics: {} };
  /** Of the present process alone, which is not to be blamed for the errors of the last. Only for a single slot. */
  ofProcess: Figures | undefined;
  sampling = false;
  /** A pattern has matched. Until then the program may well not be a worker, and zero would be false. */
  fits: boolean;
  /** When lines may last have been missed. */
  gapAt = Number.NEGATIVE_INFINITY;

  readonly #counter: JobCounter;
  #rates = new JobRateMeter();
  #process: { readonly pid: number | null; readonly rates: JobRateMeter } | undefined;
  #begun = 0;
  #retried = 0;

  constructor(
    readonly matcher: OutputMatcher,
    private readonly isLaravel: boolean,
    private readonly isStock: boolean,
  ) {
    this.#counter = new JobCounter(matcher);
    this.fits = isStock;
  }

  add(lines: readonly string[], writers: number): void {
    for (const bits of this.#counter.add(lines) ?? []) {
      this.fits ||= bits !== 0;
      if (!this.isStock) continue;
      // More jobs begun than there are workers: one threw and will be retried, which Laravel 8 does not print.
      if (bits & marks.start && this.#begun >= writers) this.#retried++;
      else if (bits & marks.start) this.#begun++;
      else if (bits !== 0) this.#begun = Math.max(0, this.#begun - 1);
    }
  }

  /** `pids` has an entry for each of its slots. */
  measure(pids: readonly (number | null)[]): void {
    const now = performance.now();
    const [pid = null] = pids;
    const totals = this.#totals(now, pids.length === 1 && !this.isLaravel);
    if (this.#process?.pid !== pid) this.#process = { pid, rates: new JobRateMeter() };
    const lost = now - this.gapAt < windowMs ? 'atLeast' : undefined;
    // Lines are timed by the poll that finds them.
    const bounds: Bounds = {
      jobsPerSec: lost,
      errorsPerSec: lost,
      loadPercent: totals.busyMs === null ? undefined : 'about',
    };
    const [metrics, own] = [this.#rates.add(totals, now), this.#process.rates.add(totals, now)];
    this.overall = { metrics, bounds };
    this.ofProcess =
      this.fits && pids.length === 1 ? { metrics: own, bounds, busy: totals.busy ?? undefined } : undefined;
    this.sampling = (metrics.jobsPerSec ?? metrics.errorsPerSec) === null && (totals.jobs ?? totals.errors) !== null;
  }

  /** `timed` is false where a start and an end cannot be paired. */
  #totals(now: number, timed: boolean): JobTotals {
    const { jobs, errors, busyMs, busy } = this.#counter.totals(now);
    return {
      jobs: jobs === null ? null : jobs + this.#retried,
      errors: errors === null ? null : errors + this.#retried,
      busyMs: timed ? busyMs : null,
      busy: timed ? busy : null,
    };
  }
}
