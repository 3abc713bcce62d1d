import { getOrAdd } from '../../../collections.ts';
import { RateMeter } from '../../../rate-meter.ts';
import { figure, type Stats } from './replies.ts';
import type { Reading, Tube } from './tubes.ts';

type TubeRates = { readonly arrivals: number | null; readonly completions: number | null };

type Meters = { readonly arrivals: RateMeter; readonly completions: RateMeter };

/** Of a tube, and the server's name for each. */
const counters = [
  ['puts', 'total-jobs'],
  ['deletes', 'cmd-delete'],
] as const;
/** How long a tube's counters are distrusted, unless it is seen to last. */
const doubtMs = 60_000;

/**
 * A tube with no jobs and no clients vanishes with its counters, so jobs can pass through it between two
 * polls and leave it at zero. The server's own counters show when that happened, and those rates are unknown.
 */
export class TubeMeters {
  #last: Reading | null = null;
  readonly #meters = new Map<string, Meters>();
  readonly #doubtedAt = new Map<string, number>();

  add(reading: Reading): void {
    const now = reading.at;
    const doubted = this.#last ? mayHaveLostCounts(this.#last, reading) : new Set();
    for (const name of this.#meters.keys()) if (!reading.tubes.has(name)) this.restart(name);
    for (const [name, at] of this.#doubtedAt) if (now - at > doubtMs) this.#doubtedAt.delete(name);
    for (const [name, tube] of reading.tubes) {
      const earlier = this.#last?.tubes.get(name);
      const reset = !earlier || wasReset(earlier, tube);
      if (doubted.has(name)) this.#doubtedAt.set(name, now);
      else if (!reset && earlier.deletes > 0) this.#doubtedAt.delete(name);
      if (reset || doubted.has(name)) this.restart(name);
      const meters = getOrAdd(this.#meters, name, () => ({ arrivals: new RateMeter(), completions: new RateMeter() }));
      meters.arrivals.add(tube.puts, now);
      meters.completions.add(tube.deletes, now);
    }
    this.#last = reading;
  }

  /** Measures a tube anew, because its counters no longer compare with the earlier ones. */
  restart(name: string): void {
    this.#meters.delete(name);
  }

  isDoubted(name: string): boolean {
    return this.#doubtedAt.has(name);
  }

  rates(name: string): TubeRates {
    const meters = this.isDoubted(name) ? undefined : this.#meters.get(name);
    return { arrivals: meters?.arrivals.perSec ?? null, completions: meters?.completions.perSec ?? null };
  }
}

function wasReset(earlier: Tube, tube: Tube): boolean {
  return tube.puts < earlier.puts || tube.deletes < earlier.deletes;
}

/** When the tubes do not account for all of the server's jobs: those that may have been made anew since `last`. */
function mayHaveLostCounts(last: Reading, next: Reading): Set<string> {
  const growth = (counter: string, from: Stats, to: Stats): number => figure(to, counter) - figure(from, counter);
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
