type Sample = { readonly at: number; readonly total: number };

export const usualWindowMs = 5000;

/** Turns readings of a growing counter into a rate over a sliding window. */
export class RateMeter {
  #samples: Sample[] = [];

  constructor(public windowMs: number = usualWindowMs) {}

  /** Takes a reading and gives the rate. A counter that went down was reset, and measuring starts over. */
  add(total: number, at: number = performance.now()): number | null {
    const last = this.#samples.at(-1);
    if (last && (total < last.total || at < last.at)) this.#samples = [];
    else if (last?.at === at) this.#samples.pop();
    this.#samples.push({ at, total });
    while (this.#samples.length > 2 && at - (this.#samples[1]?.at ?? at) >= this.windowMs) this.#samples.shift();
    return this.perSec;
  }

  /** Unknown until two readings lie at least 200 ms apart. */
  get perSec(): number | null {
    const first = this.#samples[0];
    const last = this.#samples.at(-1);
    if (!first || !last || last.at - first.at < 200) return null;
    return ((last.total - first.total) * 1000) / (last.at - first.at);
  }
}
