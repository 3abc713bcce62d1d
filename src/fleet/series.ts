import { type MetricName, metricNames } from '../model/metrics.ts';

export type TrendName = MetricName | 'waiting';

export const trendNames: readonly TrendName[] = [...metricNames, 'waiting'];

/** One row's figures over the last `spanMs`, in slots of `slotMs`. */
export class Series {
  lastSlot = Number.NEGATIVE_INFINITY;
  readonly #slots: number;
  /** A ring for each figure that has ever been known. NaN marks a gap. */
  readonly #rings: (Float32Array | undefined)[] = [];

  constructor(
    readonly slotMs: number,
    spanMs: number,
  ) {
    this.#slots = spanMs / slotMs;
  }

  /** The start of the oldest slot that it can hold. */
  get from(): number {
    return (this.lastSlot + 1 - this.#slots) * this.slotMs;
  }

  /** Updates drift against the slots, so up to `bridged` skipped slots take these values and are no gap. */
  record(time: number, figure: (name: TrendName) => number | null | undefined, bridged: number): void {
    const slot = Math.floor(time / this.slotMs);
    const skipped = slot - this.lastSlot - 1;
    const first = slot - Math.max(0, Math.min(skipped, this.#slots - 1));
    for (let column = 0; column < trendNames.length; column++) {
      const value = figure(trendNames[column] as TrendName) ?? Number.NaN;
      if (!this.#rings[column] && Number.isNaN(value)) continue;
      this.#rings[column] ??= new Float32Array(this.#slots).fill(Number.NaN);
      const ring = this.#rings[column] as Float32Array;
      for (let at = first; at <= slot; at++)
        ring[at % this.#slots] = at < slot && skipped > bridged ? Number.NaN : value;
    }
    this.lastSlot = slot;
  }

  /** Of the slots that end between two times, or else of the one that holds `from`. Null where all are gaps. */
  summary(kind: 'mean' | 'peak', name: TrendName, from: number, to: number): number | null {
    const ring = this.#rings[trendNames.indexOf(name)];
    if (!ring) return null;
    const first = Math.floor(from / this.slotMs);
    const last = Math.min(this.lastSlot, Math.max(first, Math.floor(to / this.slotMs) - 1));
    let [total, count, peak] = [0, 0, 0];
    for (let at = Math.max(first, this.lastSlot - this.#slots + 1); at <= last; at++) {
      const value = ring[at % this.#slots] as number;
      if (Number.isNaN(value)) continue;
      total += value;
      count++;
      peak = Math.max(peak, value);
    }
    return count === 0 ? null : kind === 'mean' ? total / count : peak;
  }
}
