import type { Metrics } from '../../../model/metrics.ts';

function blend(earlier: number, later: number | null, share: number): number {
  if (later === null) return Number.NaN;
  return share === 1 || Number.isNaN(earlier) ? later : earlier * (1 - share) + later * share;
}

function orNull(value: number): number | null {
  return Number.isNaN(value) ? null : value;
}

/**
 * A worker's own figures. They are changed in place, as a new object for each report would have to be kept until the
 * next one. Unknown is NaN, since V8 changes in place only a field that is always a number.
 */
export class Rates {
  #jobs = Number.NaN;
  #notifications = Number.NaN;
  #errors = Number.NaN;
  #load = Number.NaN;

  /** Busy time over calls. Null with no calls. */
  get meanCallMs(): number | null {
    const perSec = (this.#jobs || 0) + (this.#notifications || 0);
    return perSec > 0 ? orNull((10 * this.#load) / perSec) : null;
  }

  /** Takes the figures of a later period. With a `share` below 1, it makes the mean over both periods. */
  take(later: Metrics, share = 1): this {
    this.#jobs = blend(this.#jobs, later.jobsPerSec, share);
    this.#notifications = blend(this.#notifications, later.notificationsPerSec, share);
    this.#errors = blend(this.#errors, later.errorsPerSec, share);
    this.#load = blend(this.#load, later.loadPercent, share);
    return this;
  }

  toMetrics(cpuPercent: number | null, memoryBytes: number | null): Metrics {
    return {
      jobsPerSec: orNull(this.#jobs),
      notificationsPerSec: orNull(this.#notifications),
      errorsPerSec: orNull(this.#errors),
      loadPercent: orNull(this.#load),
      cpuPercent,
      memoryBytes,
    };
  }
}

export const noRates: Pick<Rates, 'toMetrics'> = new Rates();
