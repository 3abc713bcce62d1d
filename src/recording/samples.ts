import { getOrAdd } from '../collections.ts';
import type { Subject, TrendName } from '../fleet/history.ts';
import { figuresOf, type TrendValues, trendNames } from '../fleet/series.ts';
import type { MergedFleet, Scope } from '../fleet/snapshot.ts';
import type { TimeRange } from '../protocols/recording-format/records.ts';
import type { Trends } from './timeline-types.ts';

/** By subject and key, as in "service mail". */
export type Rows = ReadonlyMap<string, TrendValues>;

/** The figures that held, or their means, over a stretch of time. */
export type Sample = TimeRange & { readonly rows: Rows };

/** A record of a `.trends` file. */
export type StoredMeans = { readonly scope: Scope; readonly rows: readonly (readonly [string, TrendValues])[] };

/** The kinds of those records, and how long a stretch each is of. */
export const meansMs = { M: 60_000, Q: 900_000 } as const;

/** Stale rows are left out, and so leave gaps. */
export function rowsOf({ totals, services, queues, workers }: MergedFleet, withWorkers: boolean): Rows {
  const rows = new Map([['fleet ', figuresOf(totals.metrics, totals.queued)]]);
  for (const row of services) if (!row.stale) rows.set(`service ${row.name}`, figuresOf(row.metrics, row.queued));
  for (const row of queues) if (!row.origin.stale) rows.set(`queue ${row.id}`, figuresOf(row, row.waiting));
  if (withWorkers)
    for (const row of workers) if (!row.stale) rows.set(`worker ${row.id}`, figuresOf(row.metrics, null));
  return rows;
}

const makeSums = (): Float64Array => new Float64Array(2 * trendNames.length);

/** Adds up samples, each weighted by its length. */
export class Means {
  range: TimeRange | null = null;
  /** For each figure its sum, and then for each its weight. */
  readonly #sums = new Map<string, Float64Array>();
  /** The last rows, and how long they have held. They are added once others come. */
  #held: { readonly rows: Rows; ms: number } = { rows: new Map(), ms: 0 };

  add({ from, to, rows }: Sample): void {
    this.range = { from: this.range?.from ?? from, to };
    if (rows !== this.#held.rows) this.#addHeld(rows);
    this.#held.ms += to - from;
  }

  #addHeld(next: Rows): void {
    const { rows, ms } = this.#held;
    this.#held = { rows: next, ms: 0 };
    for (const [key, values] of rows) {
      const sums = getOrAdd(this.#sums, key, makeSums);
      for (let at = 0; at < values.length; at++) {
        const value = values[at];
        if (typeof value !== 'number') continue;
        (sums[at] as number) += value * ms;
        (sums[at + trendNames.length] as number) += ms;
      }
    }
  }

  rows(): Rows {
    this.#addHeld(new Map());
    const meansOf = (sums: Float64Array): TrendValues =>
      trendNames.map((_, at) => {
        const weight = sums[at + trendNames.length];
        return weight ? (sums[at] as number) / weight : null;
      });
    return new Map([...this.#sums].map(([key, sums]) => [key, meansOf(sums)]));
  }
}

/** Trends over samples in any order. Time that no sample covers is a gap. */
export class SampleTrends implements Trends {
  /** `fleetKey` is the row that stands for the whole fleet. */
  constructor(
    readonly startedAt: number,
    private readonly samples: readonly Sample[],
    private readonly fleetKey = 'fleet ',
  ) {}

  trend(subject: Subject, key: string, name: TrendName, now: number, spanMs: number, cells: number): (number | null)[] {
    const [row, column] = [subject === 'fleet' ? this.fleetKey : `${subject} ${key}`, trendNames.indexOf(name)];
    const [start, cellMs] = [now - spanMs, spanMs / cells];
    const [sums, weights] = [new Float64Array(cells), new Float64Array(cells)];
    for (const { from, to, rows } of this.samples) {
      const value = rows.get(row)?.[column];
      if (typeof value !== 'number') continue;
      for (let cell = Math.max(0, Math.floor((from - start) / cellMs)); cell < cells; cell++) {
        const overlap = Math.min(to, start + (cell + 1) * cellMs) - Math.max(from, start + cell * cellMs);
        if (start + cell * cellMs >= to) break;
        if (overlap <= 0) continue;
        (sums[cell] as number) += value * overlap;
        (weights[cell] as number) += overlap;
      }
    }
    return Array.from(weights, (weight, cell) => (weight > 0 ? (sums[cell] as number) / weight : null));
  }

  peak(name: TrendName, now: number, spanMs: number): number | null {
    let peak: number | null = null;
    for (const { from, to, rows } of this.samples) {
      const value = rows.get(this.fleetKey)?.[trendNames.indexOf(name)];
      if (typeof value === 'number' && to > now - spanMs && from <= now) peak = Math.max(peak ?? value, value);
    }
    return peak;
  }
}
