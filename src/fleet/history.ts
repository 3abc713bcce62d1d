import { getOrAdd } from '../collections.ts';
import { type MetricName, type Metrics, metricNames } from './metrics.ts';
import type { Census } from './snapshot.ts';

export const historyMs = 300_000;

const graceMs = 500;

const trendNames = [...metricNames, 'waiting'] as const;
export type TrendName = MetricName | 'waiting';

/** The fleet is keyed by '', a service by its name, a worker or a queue by its id. */
export type Subject = 'fleet' | 'service' | 'worker' | 'queue';

const slotMs: Readonly<Record<Subject, number>> = { fleet: 1000, service: 2000, queue: 2000, worker: 5000 };

/** The last five minutes of one row. NaN marks a gap. */
class Series {
  lastSlot = Number.NEGATIVE_INFINITY;
  readonly #values: Float32Array;

  constructor(private readonly slots: number) {
    this.#values = new Float32Array(slots * trendNames.length).fill(Number.NaN);
  }

  record(slot: number, metrics: Partial<Metrics>, waiting: number | null): void {
    // Updates drift against the slots, so a single skipped slot is not a gap.
    const skipped = slot - this.lastSlot - 1;
    for (let at = slot - Math.max(0, Math.min(skipped, this.slots - 1)); at <= slot; at++) {
      let cell = (at % this.slots) * trendNames.length;
      const known = at === slot || skipped === 1;
      for (const name of trendNames) {
        this.#values[cell++] = (known ? (name === 'waiting' ? waiting : metrics[name]) : null) ?? Number.NaN;
      }
    }
    this.lastSlot = slot;
  }

  /** The mean over the slots `from` to `to`, both included. */
  mean(name: TrendName, from: number, to: number): number | null {
    const column = trendNames.indexOf(name);
    let [total, count] = [0, 0];
    for (let at = Math.max(from, this.lastSlot - this.slots + 1); at <= Math.min(to, this.lastSlot); at++) {
      const value = this.#values[(at % this.slots) * trendNames.length + column] ?? Number.NaN;
      if (Number.isNaN(value)) continue;
      total += value;
      count++;
    }
    return count > 0 ? total / count : null;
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
  #workerSlot = 0;

  record({ totals, services, queues, workers, origins }: Census, now: number): void {
    if (origins.length > 0) this.startedAt ??= now;
    this.#put('fleet', '', now, totals.metrics, totals.queued);
    // A command that prints once is gone by then, and need not pay for a series for every row.
    if (now - (this.startedAt ?? now) < graceMs) return;
    for (const row of services) if (!row.stale) this.#put('service', row.name, now, row.metrics, row.queued);
    for (const row of queues) if (!row.origin.stale) this.#put('queue', row.id, now, row, row.waiting);

    const workerSlot = Math.floor(now / slotMs.worker);
    if (workerSlot === this.#workerSlot) return;
    this.#workerSlot = workerSlot;
    for (const row of workers) this.#put('worker', row.id, now, row.stale ? {} : row.metrics, null);
    // A worker's id never comes back; a service or a queue may.
    this.#forget('worker', now - 2 * slotMs.worker);
    this.#forget('service', now - historyMs);
    this.#forget('queue', now - historyMs);
  }

  /** Means over `cells` equal stretches of the `spanMs` up to `now`, oldest first. Null is a gap. */
  trend(subject: Subject, key: string, name: TrendName, now: number, spanMs: number, cells: number): (number | null)[] {
    const series = this.#series[subject].get(key);
    if (!series) return Array.from({ length: cells }, () => null);
    const present = Math.floor(now / slotMs[subject]);
    // The present slot may not have been written yet.
    const end = present - series.lastSlot === 1 ? present : present + 1;
    const width = spanMs / slotMs[subject] / cells;
    return Array.from({ length: cells }, (_, cell) => {
      const from = Math.floor(end - (cells - cell) * width);
      return series.mean(name, from, Math.max(from, Math.floor(end - (cells - cell - 1) * width) - 1));
    });
  }

  /** How fast a queue's backlog has grown of late, in jobs a second. */
  growth(queueId: string, now: number): number | null {
    const cellMs = 2 * slotMs.queue;
    // The present slot is still being written, and would flatten the slope.
    const trend = this.trend('queue', queueId, 'waiting', now - slotMs.queue, 8 * cellMs, 8);
    const [long, short] = [slope(trend, cellMs), slope(trend.slice(-3), cellMs)];
    // Once the tide has turned, the long view is out of date.
    return long !== null && short !== null && long * short < 0 ? short : long;
  }

  #put(subject: Subject, key: string, now: number, metrics: Partial<Metrics>, waiting: number | null): void {
    const series = getOrAdd(this.#series[subject], key, () => new Series(historyMs / slotMs[subject]));
    series.record(Math.floor(now / slotMs[subject]), metrics, waiting);
  }

  #forget(subject: Subject, before: number): void {
    for (const [key, series] of this.#series[subject]) {
      if (series.lastSlot * slotMs[subject] < before) this.#series[subject].delete(key);
    }
  }
}
