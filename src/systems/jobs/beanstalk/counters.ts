import { getOrAdd } from '../../../collections.ts';
import type { QueueObservation } from '../../../model/observation.ts';
import { RateMeter } from '../../../rate-meter.ts';
import { figure, type Stats } from './replies.ts';
import type { Reading, Tube } from './tubes.ts';

/** Of a tube, and the server's name for each. */
const counters = [
  ['puts', 'total-jobs'],
  ['deletes', 'cmd-delete'],
] as const;
/** Ends of an attempt that only the server counts, and no tube. */
const otherEndings = ['cmd-release', 'cmd-bury', 'job-timeouts'];
/** How long a tube's counters are distrusted, unless it is seen to last. */
const distrustMs = 60_000;
/** How long a reading stays in the window of a rate. */
const windowMs = 6000;

type Rates = Pick<QueueObservation, 'counters' | 'errorsPerSec' | 'bounds'>;

/** `total` is the growth of a tube's buried jobs, which misses those that were kicked or deleted at once. */
type Burials = { total: number; readonly meter: RateMeter };

/**
 * A tube with no jobs and no clients vanishes with its counters, so jobs can pass through it between two
 * polls and leave it at zero. The server's own counters show when that happened, and those rates are unknown.
 */
export class TubeCounters {
  #last: Reading | null = null;
  /** Until then, rates leave out attempts that were released or timed out. */
  #partialUntil = 0;
  readonly #burials = new Map<string, Burials>();
  readonly #distrustedAt = new Map<string, number>();
  readonly #restarted = new Set<string>();

  add(reading: Reading): void {
    const [last, now] = [this.#last ?? reading, reading.at];
    const lost = this.#last ? mayHaveLostCounts(last, reading) : new Set();
    let uncounted = otherEndings.reduce((sum, counter) => sum + growth(counter, last.after, reading.before), 0);
    for (const name of this.#burials.keys()) if (!reading.tubes.has(name)) this.#burials.delete(name);
    for (const [name, at] of this.#distrustedAt) if (now - at > distrustMs) this.#distrustedAt.delete(name);
    for (const [name, tube] of reading.tubes) {
      const earlier = last.tubes.get(name);
      if (earlier && wasReset(earlier, tube)) this.restart(name);
      else if (earlier?.deletes) this.#distrustedAt.delete(name);
      if (lost.has(name)) this.#distrustedAt.set(name, now);
      const buried = Math.max(0, tube.buried - (earlier?.buried ?? 0));
      const burials = getOrAdd(this.#burials, name, () => ({ total: 0, meter: new RateMeter() }));
      burials.total += buried;
      burials.meter.add(burials.total, now);
      uncounted -= buried;
    }
    if (uncounted > 0) this.#partialUntil = now + windowMs;
    this.#last = reading;
  }

  /** Measures a tube anew, because its counters no longer compare with the earlier ones. */
  restart(name: string): void {
    this.#restarted.add(name);
  }

  isDistrusted(name: string): boolean {
    return this.#distrustedAt.has(name);
  }

  /** Once for each tube of the last reading. A poll without counters makes the core start its rates over. */
  ratesOf(name: string, tube: Tube, mayHaveWorkers: boolean): Rates {
    const at = this.#last?.at ?? 0;
    const burials = this.#burials.get(name);
    // Only a tube whose workers are seen to bury says anything of its errors.
    const errorsPerSec = burials?.total ? burials.meter.perSec : null;
    const isComparable = !this.#restarted.delete(name) && !this.isDistrusted(name);
    return {
      errorsPerSec,
      counters: isComparable ? { at, jobs: tube.deletes + (burials?.total ?? 0), arrivals: tube.puts } : undefined,
      bounds: {
        ...(isComparable && mayHaveWorkers && at < this.#partialUntil && { jobsPerSec: 'atLeast' }),
        ...(errorsPerSec !== null && { errorsPerSec: 'atLeast' }),
      },
    };
  }
}

export function growth(counter: string, from: Stats, to: Stats): number {
  return figure(to, counter) - figure(from, counter);
}

function wasReset(earlier: Tube, tube: Tube): boolean {
  return tube.puts < earlier.puts || tube.deletes < earlier.deletes;
}

/** When the tubes do not account for all of the server's jobs: those that may have been made anew since `last`. */
function mayHaveLostCounts(last: Reading, next: Reading): Set<string> {
  const lost = counters.some(([own, counter]) => {
    let counted = 0;
    for (const [name, tube] of next.tubes) {
      const earlier = last.tubes.get(name);
      counted += earlier && !wasReset(earlier, tube) ? tube[own] - earlier[own] : tube[own];
    }
    return growth(counter, last.after, next.before) > counted;
  });
  if (!lost) return new Set();
  // A tube that has counted more than the whole server did in this interval is older than the interval.
  const mayBeNew = (name: string, tube: Tube): boolean =>
    name !== 'default' && counters.every(([own, counter]) => tube[own] <= growth(counter, last.before, next.after));
  return new Set([...next.tubes].filter(([name, tube]) => mayBeNew(name, tube)).map(([name]) => name));
}
