import { getOrAdd } from '../../collections.ts';
import type { Metrics } from '../../model/metrics.ts';
import { RateMeter } from '../../rate-meter.ts';
import type { JobTotals } from './counter.ts';

/** Turns a worker's running totals into rates. A total that is unknown makes its rate start over. */
export class JobRateMeter {
  readonly #meters = new Map<keyof JobTotals, RateMeter>();

  add(totals: JobTotals, at: number = performance.now()): Pick<Metrics, 'jobsPerSec' | 'errorsPerSec' | 'loadPercent'> {
    const busyMsPerSec = this.#rate('busyMs', totals, at);
    return {
      jobsPerSec: this.#rate('jobs', totals, at),
      errorsPerSec: this.#rate('errors', totals, at),
      loadPercent: busyMsPerSec === null ? null : Math.min(100, busyMsPerSec / 10),
    };
  }

  #rate(name: keyof JobTotals, totals: JobTotals, at: number): number | null {
    const total = totals[name];
    if (total === null) {
      this.#meters.delete(name);
      return null;
    }
    return getOrAdd(this.#meters, name, () => new RateMeter()).add(total, at);
  }
}
