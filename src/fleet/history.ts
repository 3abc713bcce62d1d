import type { Metrics } from '../model/metrics.ts';
import { pastMs } from '../model/past.ts';
import { PastTrends, type Subject } from './past-trends.ts';
import { figuresOf, SeriesTable, type TrendName } from './series.ts';
import type { MergedFleet, Scope } from './snapshot.ts';

export type { Subject, TrendName };

/** How far back the trends go. */
export const historyMs = pastMs;
/** The last five minutes are kept in slots of a few seconds, and the rest as means over half a minute. */
const recentMs = 300_000;
const coarseSlotMs = 30_000;
const slotMs: Readonly<Record<Subject, number>> = {
  fleet: 1000,
  system: 2000,
  service: 2000,
  queue: 2000,
  worker: 5000,
};

const graceMs = 500;
/** A large fleet's updates may skip this long, which is no gap. */
const skippedMs = 3000;

/** In a larger fleet, the workers' trends would take more memory than all else, so they are coarser and only recent. */
const largeFleet = { workers: 10_000, slotMs: 15_000 };

type Tables = { readonly recent: SeriesTable; readonly older?: SeriesTable };

function tablesOf(widthMs: number): Tables {
  const older = widthMs < largeFleet.slotMs ? new SeriesTable(coarseSlotMs, historyMs) : undefined;
  return { recent: new SeriesTable(widthMs, recentMs), older };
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

/** The last hour of every row: what was seen, and where nothing was, what the servers held. Stale rows leave gaps. */
export class History {
  /** When the first source answered. */
  startedAt: number | null = null;
  readonly past: PastTrends;
  readonly #tables: Record<Subject, Tables> = {
    fleet: tablesOf(slotMs.fleet),
    system: tablesOf(slotMs.system),
    service: tablesOf(slotMs.service),
    worker: tablesOf(slotMs.worker),
    queue: tablesOf(slotMs.queue),
  };
  #workersDueAt = 0;

  constructor(scope: Scope = {}) {
    this.past = new PastTrends(scope);
  }

  record(fleet: MergedFleet, now: number): void {
    const { totals, services, queues, workers, origins, sharedCounters } = fleet;
    this.past.follow(fleet, now);
    if (origins.length > 0) this.startedAt ??= now;
    this.#put('fleet', '', now, totals.metrics, totals.queued);
    // A command that prints once is gone by then, and need not pay for a series for every row.
    if (now - (this.startedAt ?? now) < graceMs) return;
    for (const row of sharedCounters) this.#put('system', row.id, now, row.metrics, null);
    for (const row of services) if (!row.stale) this.#put('service', row.name, now, row.metrics, row.queued);
    for (const row of queues) if (!row.origin.stale) this.#put('queue', row.id, now, row, row.waiting);

    if (now < this.#workersDueAt) return;
    const wasLarge = this.#tables.worker.recent.slotMs === largeFleet.slotMs;
    // The trends start over at each change of size, so a fleet near the limit must not go to and fro.
    const isLarge = workers.length > (wasLarge ? largeFleet.workers / 2 : largeFleet.workers);
    const workerSlotMs = isLarge ? largeFleet.slotMs : slotMs.worker;
    if (isLarge !== wasLarge) this.#tables.worker = tablesOf(workerSlotMs);
    this.#workersDueAt = now - (now % workerSlotMs) + workerSlotMs;
    this.#putWorkers(workers, now);
    // A worker's id never comes back; a service or a queue may.
    this.#forget('worker', now - slotMs.worker);
    for (const subject of ['system', 'service', 'queue'] as const) this.#forget(subject, now - historyMs);
  }

  /** Null is a gap. */
  mean(subject: Subject, key: string, name: TrendName, from: number, to: number): number | null {
    return this.#seen(subject, key, name, from, to) ?? this.past.summary(subject, key, name, from, to)?.mean ?? null;
  }

  /** Means over `cells` equal stretches of the `spanMs` up to `now`, oldest first. Null is a gap. */
  trend(subject: Subject, key: string, name: TrendName, now: number, spanMs: number, cells: number): (number | null)[] {
    return this.#overCells(subject, key, now, spanMs, cells, (from, to) => this.mean(subject, key, name, from, to));
  }

  /** Whether a mean is a lower bound, because the servers held only a part of that time's work. */
  isPartial(subject: Subject, key: string, name: TrendName, from: number, to: number): boolean {
    return (
      this.past.summary(subject, key, name, from, to)?.isPartial === true &&
      this.#seen(subject, key, name, from, to) === null
    );
  }

  /** The same, for each cell of the fleet's trend. */
  partialCells(name: TrendName, now: number, spanMs: number, cells: number): boolean[] {
    return this.#overCells('fleet', '', now, spanMs, cells, (from, to) => this.isPartial('fleet', '', name, from, to));
  }

  /** The highest that the fleet's total has been in the `spanMs` up to `now`. Null if it was unknown throughout. */
  peak(name: TrendName, now: number, spanMs: number): number | null {
    const [from, to] = [now + slotMs.fleet - spanMs, now + slotMs.fleet];
    const { recent, older } = this.#tables.fleet;
    const peaks = [
      recent.summary('peak', '', name, from, to),
      from < recent.from('') ? older?.summary('peak', '', name, from, to) : null,
      this.past.summary('fleet', '', name, from, to)?.peak,
    ].filter((peak) => typeof peak === 'number');
    return peaks.length > 0 ? Math.max(...peaks) : null;
  }

  /** How fast a queue's backlog has grown of late, in jobs a second. */
  growth(queueId: string, now: number): number | null {
    const cellMs = 2 * slotMs.queue;
    // The present slot is still being written, and would flatten the slope.
    const trend = this.trend('queue', queueId, 'waiting', now - slotMs.queue, 8 * cellMs, 8);
    const [long, short] = [slope(trend, cellMs), slope(trend.slice(-3), cellMs)];
    // Once the direction has changed or a burst is over, the long view is out of date.
    return long !== null && short !== null && short / long < 0.2 ? short : long;
  }

  #overCells<T>(
    subject: Subject,
    key: string,
    now: number,
    spanMs: number,
    cells: number,
    read: (from: number, to: number) => T,
  ): T[] {
    const { recent } = this.#tables[subject];
    const widthMs = recent.slotMs;
    const present = Math.floor(now / widthMs);
    // The present slot may not have been written yet.
    const end = (present - (recent.lastSlot(key) ?? present) === 1 ? present : present + 1) * widthMs;
    const values: T[] = [];
    for (let left = cells; left > 0; left--)
      values.push(read(end - (left * spanMs) / cells, end - ((left - 1) * spanMs) / cells));
    return values;
  }

  #seen(subject: Subject, key: string, name: TrendName, from: number, to: number): number | null {
    const { recent, older } = this.#tables[subject];
    const coarse = from < recent.from(key) ? older?.summary('mean', key, name, from, to) : null;
    return coarse ?? recent.summary('mean', key, name, from, to);
  }

  #putWorkers(workers: MergedFleet['workers'], now: number): void {
    for (const row of workers) this.#put('worker', row.id, now, row.stale ? {} : row.metrics, null);
  }

  #put(subject: Subject, key: string, now: number, metrics: Partial<Metrics>, waiting: number | null): void {
    const { recent, older } = this.#tables[subject];
    // A new row has no earlier stretch to sum up.
    const lastAt = (recent.lastSlot(key) ?? Number.POSITIVE_INFINITY) * recent.slotMs;
    const from = Math.floor(lastAt / coarseSlotMs) * coarseSlotMs;
    if (older && now >= from + coarseSlotMs) older.record(key, from, recent.means(key, from, from + coarseSlotMs), 0);
    recent.record(key, now, figuresOf(metrics, waiting), Math.max(1, Math.floor(skippedMs / recent.slotMs)));
  }

  #forget(subject: Subject, before: number): void {
    const { recent, older } = this.#tables[subject];
    for (const key of recent.forgetBefore(before)) older?.remove(key);
  }
}
