import type { Metrics } from '../../../model/metrics.ts';
import { reportPeriodMs } from '../../../protocols/beekeeper/status.ts';

/** A worker of short calls that has missed a report by this much hangs. */
export const leastPatienceMs = 8000;
/** For a service whose calls have not been timed. */
export const blindPatienceMs = 30_000;
/** By then a caller has given up. */
export const mostPatienceMs = 60_000;

/** A worker cannot report during a call. This says how long a silence is ordinary for each service. */
export class Patience {
  readonly #longestCallMs = new Map<string, number>();

  forService(service: string): number {
    const callMs = this.#longestCallMs.get(service);
    if (callMs === undefined) return blindPatienceMs;
    return Math.min(mostPatienceMs, Math.max(leastPatienceMs, callMs + reportPeriodMs));
  }

  /** Busy time over calls is their mean. Single calls may take longer. */
  noteRates(service: string, { jobsPerSec, notificationsPerSec, loadPercent }: Metrics): void {
    const perSec = (jobsPerSec ?? 0) + (notificationsPerSec ?? 0);
    if (perSec > 0 && loadPercent !== null) this.#note(service, (2 * 10 * loadPercent) / perSec);
  }

  /** A worker has come back from a silence of this length. */
  noteSilence(service: string, silentMs: number): void {
    if (silentMs + reportPeriodMs <= mostPatienceMs) this.#note(service, silentMs);
  }

  #note(service: string, callMs: number): void {
    if (callMs > (this.#longestCallMs.get(service) ?? -1)) this.#longestCallMs.set(service, callMs);
  }
}
