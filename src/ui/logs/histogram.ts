import { getOrAdd } from '../../collections.ts';
import { levels } from '../../model/log-entry.ts';
import { formatClock, formatDate, formatRate } from '../../text/format.ts';
import { muted, type Style, styled } from '../../text/styled.ts';
import { bars } from '../text/graph.ts';
import { type Line, spaces } from '../text/line.ts';

/** Past this many buckets, each pair becomes one. */
const mostBuckets = 2000;
const labelWidth = 10;

export const histogramRows = 4;

type Bucket = { entries: number; errors: number };

/** How many log entries and errors there were over time. */
export class Histogram {
  #bucketMs = 250;
  #buckets = new Map<number, Bucket>();

  add(time: number, level: number): void {
    this.#count(Math.floor(time / this.#bucketMs), 1, Number(level <= levels.error));
    while (this.#buckets.size > mostBuckets) {
      const finer = this.#buckets;
      [this.#buckets, this.#bucketMs] = [new Map(), this.#bucketMs * 2];
      for (const [at, { entries, errors }] of finer) this.#count(Math.floor(at / 2), entries, errors);
    }
  }

  /** For entries that the store has dropped. */
  forgetBefore(time: number): void {
    for (const at of this.#buckets.keys()) if ((at + 1) * this.#bucketMs <= time) this.#buckets.delete(at);
  }

  /** Two rows of volume, labelled with their peak, one of errors, and the time axis, with a mark at `cursorTime`. */
  lines(width: number, cursorTime: number | undefined): Line[] {
    const cells = width - labelWidth;
    const [first, last] = [Math.min(...this.#buckets.keys()), Math.max(...this.#buckets.keys())];
    if (this.#buckets.size === 0) return [];
    // Every cell has the same number of buckets, or a steady rate would look uneven.
    const perCell = Math.ceil((last - first + 1) / cells);
    const cellOf = (bucket: number): number => Math.floor((bucket - first) / perCell);
    const used = cellOf(last) + 1;
    const sums = (name: keyof Bucket): number[] => {
      const counts = new Array<number>(used).fill(0);
      for (const [at, bucket] of this.#buckets) (counts[cellOf(at)] as number) += bucket[name];
      return counts;
    };
    const stretch = Math.floor(cells / used);
    const graph = (name: keyof Bucket, rows: number, style: Style): Line[] => {
      const counts = sums(name).flatMap((count) => new Array<number>(stretch).fill(count));
      const peak = Math.max(...counts);
      return bars(counts, rows, 0, peak).map((row, at) => [
        muted(
          (at === rows - 1 ? name : `${formatRate((1000 * peak) / (perCell * this.#bucketMs))}/s`).padEnd(labelWidth),
        ),
        styled(peak > 0 ? style : 'muted', row),
      ]);
    };
    const [from, to] = [first * this.#bucketMs, last * this.#bucketMs];
    const stamp = to - from < 86_400_000 ? formatClock : formatDate;
    const cursor = cursorTime === undefined ? -1 : cellOf(Math.floor(cursorTime / this.#bucketMs)) * stretch;
    return [
      ...graph('entries', 2, 'accent'),
      ...graph('errors', 1, 'bad'),
      axis(stamp(from), stamp(to), used * stretch, cursor),
    ];
  }

  #count(at: number, entries: number, errors: number): void {
    const bucket = getOrAdd(this.#buckets, at, () => ({ entries: 0, errors: 0 }));
    bucket.entries += entries;
    bucket.errors += errors;
  }
}

/** The times at both ends. One that the mark would cover is left out. */
function axis(from: string, to: string, cells: number, mark: number): Line {
  const start = mark >= 0 && mark <= from.length ? '' : from;
  const end = mark >= cells - to.length - 1 ? '' : to;
  const text = start + end.padStart(cells - start.length);
  const row =
    mark < 0 ? [muted(text)] : [muted(text.slice(0, mark)), styled('title', '▲'), muted(text.slice(mark + 1))];
  return [spaces(labelWidth), ...row];
}
