import { type MetricName, type Metrics, metricNames } from '../model/metrics.ts';

export type TrendName = MetricName | 'waiting';

export const trendNames: readonly TrendName[] = [...metricNames, 'waiting'];

/** In the order of `trendNames`. */
export type TrendValues = readonly (number | null)[];

export function figuresOf(metrics: Partial<Metrics>, waiting: number | null): TrendValues {
  // Spelled out, as this runs for every row each second.
  const { jobsPerSec = null, notificationsPerSec = null, errorsPerSec = null } = metrics;
  const { loadPercent = null, cpuPercent = null, memoryBytes = null } = metrics;
  return [jobsPerSec, notificationsPerSec, errorsPerSec, loadPercent, cpuPercent, memoryBytes, waiting];
}

/** Rows share their arrays, as a typed array for each would take several times the memory of its figures. */
const rowsPerPage = 32;

/** The figures of many rows over the last `spanMs`, in slots of `slotMs`. */
export class SeriesTable {
  readonly #slots: number;
  readonly #places = new Map<string, number>();
  readonly #freePlaces: number[] = [];
  /** A trend asks for one row many times in a row. */
  readonly #last: { key: string | null; place: number | undefined } = { key: null, place: undefined };
  /** By place. A free one has no key. */
  readonly #keys: (string | null)[] = [];
  readonly #lastSlots: number[] = [];
  /** For each figure, pages that are made once it is known there. A page is a ring of slots, each with a value for each place. NaN marks a gap. */
  readonly #pages: (Float32Array | undefined)[][] = trendNames.map(() => []);

  constructor(
    readonly slotMs: number,
    spanMs: number,
  ) {
    this.#slots = spanMs / slotMs;
  }

  lastSlot(key: string): number | undefined {
    const place = this.#placeOf(key);
    return place === undefined ? undefined : this.#lastSlots[place];
  }

  /** The start of the oldest slot that a row can hold. */
  from(key: string): number {
    return ((this.lastSlot(key) ?? Number.NEGATIVE_INFINITY) + 1 - this.#slots) * this.slotMs;
  }

  /** Updates drift against the slots, so up to `bridged` skipped slots take these values and are no gap. */
  record(key: string, time: number, figures: TrendValues, bridged: number): void {
    const place = this.#placeOf(key) ?? this.#add(key);
    const slots = this.#slots;
    const slot = Math.floor(time / this.slotMs);
    const skipped = slot - (this.#lastSlots[place] as number) - 1;
    const first = slot - Math.max(0, Math.min(skipped, slots - 1));
    const page = Math.floor(place / rowsPerPage);
    const start = place % rowsPerPage;
    for (let column = 0; column < trendNames.length; column++) {
      const value = figures[column] ?? Number.NaN;
      const pages = this.#pages[column] as (Float32Array | undefined)[];
      if (!pages[page] && Number.isNaN(value)) continue;
      pages[page] ??= new Float32Array(rowsPerPage * slots).fill(Number.NaN);
      const rings = pages[page];
      for (let at = first; at <= slot; at++)
        rings[start + (at % slots) * rowsPerPage] = at < slot && skipped > bridged ? Number.NaN : value;
    }
    this.#lastSlots[place] = slot;
  }

  /** Of the slots that end between two times, or else of the one that holds `from`. Null where all are gaps. */
  summary(kind: 'mean' | 'peak', key: string, name: TrendName, from: number, to: number): number | null {
    const place = this.#placeOf(key);
    if (place === undefined) return null;
    const rings = this.#pages[trendNames.indexOf(name)]?.[Math.floor(place / rowsPerPage)];
    if (!rings) return null;
    const slots = this.#slots;
    const lastSlot = this.#lastSlots[place] as number;
    const first = Math.floor(from / this.slotMs);
    const last = Math.min(lastSlot, Math.max(first, Math.floor(to / this.slotMs) - 1));
    const start = place % rowsPerPage;
    let total = 0;
    let count = 0;
    let peak = 0;
    for (let at = Math.max(first, lastSlot - slots + 1); at <= last; at++) {
      const value = rings[start + (at % slots) * rowsPerPage] as number;
      if (Number.isNaN(value)) continue;
      total += value;
      count++;
      peak = Math.max(peak, value);
    }
    return count === 0 ? null : kind === 'mean' ? total / count : peak;
  }

  /** Each figure's mean, as `summary` gives it. */
  means(key: string, from: number, to: number): TrendValues {
    const means: (number | null)[] = [];
    for (const name of trendNames) means.push(this.summary('mean', key, name, from, to));
    return means;
  }

  /** Removes the rows that have had nothing recorded since `time`, and gives their keys. */
  forgetBefore(time: number): string[] {
    const keys: string[] = [];
    for (let place = 0; place < this.#keys.length; place++) {
      const key = this.#keys[place] ?? null;
      if (key !== null && ((this.#lastSlots[place] as number) + 1) * this.slotMs < time) keys.push(key);
    }
    for (const key of keys) this.remove(key);
    return keys;
  }

  remove(key: string): void {
    const place = this.#placeOf(key);
    if (place === undefined) return;
    this.#places.delete(key);
    this.#keys[place] = null;
    this.#last.place = undefined;
    this.#freePlaces.push(place);
  }

  #placeOf(key: string): number | undefined {
    const last = this.#last;
    if (key === last.key) return last.place;
    last.key = key;
    last.place = this.#places.get(key);
    return last.place;
  }

  /** A row's first record skips every slot before it, which clears what an earlier row left in the place. */
  #add(key: string): number {
    const place = this.#freePlaces.pop() ?? this.#lastSlots.length;
    this.#places.set(key, place);
    this.#keys[place] = key;
    this.#last.place = place;
    this.#lastSlots[place] = Number.NEGATIVE_INFINITY;
    return place;
  }
}
