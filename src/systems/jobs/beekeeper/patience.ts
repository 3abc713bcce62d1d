import { reportPeriodMs } from '../../../protocols/beekeeper/status.ts';
import type { Rates } from './rates.ts';

/** A worker of short calls that has missed a report by this much hangs. */
export const leastPatienceMs = 8000;
/** For a service whose calls have not been timed. */
export const blindPatienceMs = 30_000;
/** By then a caller has given up. */
export const mostPatienceMs = 60_000;

/** A worker cannot report during a call. This says how long a silence is ordinary for one service. */
export class Patience {
  #longestCallMs = Number.NEGATIVE_INFINITY;

  get ms(): number {
    if (this.#longestCallMs < 0) return blindPatienceMs;
    return Math.min(mostPatienceMs, Math.max(leastPatienceMs, this.#longestCallMs + reportPeriodMs));
  }

  /** Single calls may take longer than the mean. */
  noteRates({ meanCallMs }: Rates): void {
    if (meanCallMs !== null) this.#note(2 * meanCallMs);
  }

  /** A worker has come back from a silence of this length. */
  noteSilence(silentMs: number): void {
    if (silentMs + reportPeriodMs <= mostPatienceMs) this.#note(silentMs);
  }

  #note(callMs: number): void {
    this.#longestCallMs = Math.max(this.#longestCallMs, callMs);
  }
}
