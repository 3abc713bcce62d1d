import { performance } from 'node:perf_hooks';
import { JobRateMeter } from '../process/output/rates.ts';
import { beatMs, type JobFigures } from '../protocols/pool/protocol.ts';

/** A power of two. Percentiles are over this many of the latest jobs. */
const keptDurations = 1024;

/** Counts and times jobs. `begin` and `end` run for each one, so they only add and compare. */
export class JobMeter {
  active = 0;
  #jobs = 0;
  #errors = 0;
  /** Time in jobs, as a share of capacity, up to `#changedAt`. */
  #busyMs = 0;
  #changedAt = 0;
  #dueAt = 0;
  readonly #durations = new Float64Array(keptDurations);
  readonly #rates = new JobRateMeter();

  /** `onDue` is called from `end` when a beat was missed, as in a loop that never lets a timer run. */
  constructor(
    private readonly concurrency: number,
    private readonly onDue: () => void,
  ) {}

  /** Gives the time to pass to `end`. */
  begin(): number {
    const now = this.#advance();
    this.active++;
    return now;
  }

  end(begunAt: number, failed: boolean): void {
    const now = this.#advance();
    this.active--;
    this.#durations[this.#jobs++ % keptDurations] = now - begunAt;
    if (failed) this.#errors++;
    if (now > this.#dueAt) this.onDue();
  }

  figures(): JobFigures {
    const now = this.#advance();
    this.#dueAt = now + beatMs * 1.2;
    const durations = this.#durations.slice(0, this.#jobs).sort();
    const percentile = (share: number): number | undefined => durations[Math.ceil(durations.length * share) - 1];
    const totals = { jobs: this.#jobs, errors: this.#errors, busyMs: this.#busyMs, busy: this.active };
    return { ...this.#rates.add(totals, now), busy: this.active, p50Ms: percentile(0.5), p95Ms: percentile(0.95) };
  }

  #advance(): number {
    const now = performance.now();
    this.#busyMs += ((now - this.#changedAt) * Math.min(this.active, this.concurrency)) / this.concurrency;
    this.#changedAt = now;
    return now;
  }
}
