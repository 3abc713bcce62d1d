import { getOrAdd } from '../collections.ts';
import { type MetricName, type Metrics, metricNames } from '../model/metrics.ts';
import type { MergedFleet } from './snapshot.ts';

export const historyMs = 300_000;

const graceMs = 500;

const trendNames = [...metricNames, 'waiting'] as const;
export type TrendName = MetricName | 'waiting';

/** The fleet is keyed by '', a service by its name, a worker or a queue by its id. */
export type Subject = 'fleet' | 'service' | 'worker' | 'queue';

const slotMs: Readonly<Record<Subject, number>> = { fleet: 1000, service: 2000, queue: 2000, worker: 5000 };

/** In a larger fleet, the workers' trends would take more memory than all else, so they are kept coarser. */
const largeFleet = { workers: 10_000, slotMs: 15_000 };

/** The last five minutes of one row. NaN marks a gap. */
class Series {
  lastSlot = Number.NEGATIVE_INFINITY;
  readonly #values: Float32Array;

  constructor(readonly slotMs: number) {
    this.#values = new Float32Array(this.slots * trendNames.length).fill(Number.NaN);
  }

  get slots(): number {
    return historyMs / this.slotMs;
  }

  record(now: number, metrics: Partial<Metrics>, waiting: number | null): void {
    const slot = Math.floor(now / this.slotMs);
    const values = this.#values;
    // Updates drift against the slots, so a single skipped slot is not a gap.
    const skipped = slot - this.lastSlot - 1;
    for (let at = slot - Math.max(0, Math.min(skipped, this.slots - 1)); at <= slot; at++) {
      const cell = (at % this.slots) * trendNames.length;
      if (at < slot && skipped > 1) {
        values.fill(Number.NaN, cell, cell + trendNames.length);
        continue;
      }
      for (let column = 0; column < metricNames.length; column++) {
        values[cell + column] = metrics[metricNames[column] as MetricName] ?? Number.NaN;
      }
      values[cell + metricNames.length] = waiting ?? Number.NaN;
    }
    this.lastSlot = slot;
  }

  /** The means of `cells` stretches of `width` slots each, which end just before the slot `end`. */
  means(name: TrendName, end: number, width: number, cells: number): (number | null)[] {
    const { slots, lastSlot } = this;
    const column = trendNames.indexOf(name);
    const means: (number | null)[] = [];
    for (let left = cells; left > 0; left--) {
      const from = Math.floor(end - left * width);
      const to = Math.min(lastSlot, Math.max(from, Math.floor(end - (left - 1) * width) - 1));
      let total = 0;
      let count = 0;
      for (let at = Math.max(from, lastSlot - slots + 1); at <= to; at++) {
        const value = this.#values[(at % slots) * trendNames.length + column] as number;
        if (Number.isNaN(value)) continue;
        total += value;
        count++;
      }
      means.push(count > 0 ? total / count : null);
    }
    return means;
  }

  /** The highest value from the slot `from` on. */
  peak(name: TrendName, from: number): number | null {
    const { slots, lastSlot } = this;
    const column = trendNames.indexOf(name);
    let peak = -1;
    for (let at = Math.max(from, lastSlot - slots + 1); at <= lastSlot; at++) {
      const value = this.#values[(at % slots) * trendNames.length + column] as number;
      if (value > peak) peak = value;
    }
    return peak < 0 ? null : peak;
  }
}

/** The change a second, from the first known cell to the last. It needs three cells. */
function slope(trend: readonly (number | null)[], cellMs: number): number | null {
  const first = trend.findIndex((value) => value !== null);
  const [from, to] = [trend[first], trend.at(-1)];
  const steps = trend.length - 1 - first;
  return typeof from === 'number' && typeof to === 'number' && steps >= 2
    ? ((to - from) * 1000) / (steps * cellMs)
    : null;
}

/** Recent figures of every row. Stale rows leave gaps. */
export class History {
  /** When recording began. */
  startedAt: number | null = null;
  readonly #series: Readonly<Record<Subject, Map<string, Series>>> = {
    fleet: new Map(),
    service: new Map(),
    worker: new Map(),
    queue: new Map(),
  };
  #workersDueAt = 0;

  record({ totals, services, queues, workers, origins }: MergedFleet, now: number): void {
    if (origins.length > 0) this.startedAt ??= now;
    this.#put('fleet', '', now, totals.metrics, totals.queued);
    // A command that prints once is gone by then, and need not pay for a series for every row.
    if (now - (this.startedAt ?? now) < graceMs) return;
    for (const row of services) if (!row.stale) this.#put('service', row.name, now, row.metrics, row.queued);
    for (const row of queues) if (!row.origin.stale) this.#put('queue', row.id, now, row, row.waiting);

    if (now < this.#workersDueAt) return;
    const workerSlotMs = workers.length > largeFleet.workers ? largeFleet.slotMs : slotMs.worker;
    this.#workersDueAt = now - (now % workerSlotMs) + workerSlotMs;
    for (const row of workers) {
      // A trend from when the fleet was smaller starts over.
      if (workerSlotMs > (this.#series.worker.get(row.id)?.slotMs ?? workerSlotMs)) this.#series.worker.delete(row.id);
      this.#put('worker', row.id, now, row.stale ? {} : row.metrics, null, workerSlotMs);
    }
    // A worker's id never comes back; a service or a queue may.
    this.#forget('worker', now - slotMs.worker);
    this.#forget('service', now - historyMs);
    this.#forget('queue', now - historyMs);
  }

  /** Means over `cells` equal stretches of the `spanMs` up to `now`, oldest first. Null is a gap. */
  trend(subject: Subject, key: string, name: TrendName, now: number, spanMs: number, cells: number): (number | null)[] {
    const series = this.#series[subject].get(key);
    if (!series) return new Array(cells).fill(null);
    const present = Math.floor(now / series.slotMs);
    // The present slot may not have been written yet.
    const end = present - series.lastSlot === 1 ? present : present + 1;
    return series.means(name, end, spanMs / series.slotMs / cells, cells);
  }

  /** The highest that the fleet's total has been in the last `spanMs`. Null if it was unknown throughout. */
  peak(name: TrendName, now: number, spanMs: number): number | null {
    return this.#series.fleet.get('')?.peak(name, Math.floor((now - spanMs) / slotMs.fleet) + 1) ?? null;
  }

  /** How fast a queue's backlog has grown of late, in jobs a second. */
  growth(queueId: string, now: number): number | null {
    const cellMs = 2 * slotMs.queue;
    // The present slot is still being written, and would flatten the slope.
    const trend = this.trend('queue', queueId, 'waiting', now - slotMs.queue, 8 * cellMs, 8);
    const [long, short] = [slope(trend, cellMs), slope(trend.slice(-3), cellMs)];
    // Once the direction has changed, the long view is out of date.
    return long !== null && short !== null && long * short < 0 ? short : long;
  }

  #put(
    subject: Subject,
    key: string,
    now: number,
    metrics: Partial<Metrics>,
    waiting: number | null,
    widthMs = slotMs[subject],
  ): void {
    getOrAdd(this.#series[subject], key, () => new Series(widthMs)).record(now, metrics, waiting);
  }

  #forget(subject: Subject, before: number): void {
    for (const [key, series] of this.#series[subject]) {
      if ((series.lastSlot + 1) * series.slotMs < before) this.#series[subject].delete(key);
    }
  }
}
