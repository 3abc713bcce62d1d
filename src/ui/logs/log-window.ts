import type { LogSearch } from '../../logs/search.ts';
import type { Line } from '../text/line.ts';

/**
 * Which matches are in view. It is anchored to sequence numbers, so that neither new entries
 * nor the dropping of old ones can move what is being read.
 */
export class LogWindow {
  /** Null while it follows the newest entry. */
  cursor: number | null = null;
  /** The last entry in view. */
  last: number | undefined;
  #top = 0;

  constructor(private readonly search: LogSearch) {}

  /** Entries from `end` on are not shown. Going down from the last entry follows again. */
  move(by: number, end: number): void {
    const from = this.cursor ?? this.last;
    if (from === undefined) return;
    if (by === Number.NEGATIVE_INFINITY) this.cursor = this.search.from(0, 1)[0] ?? null;
    else if (by === Number.POSITIVE_INFINITY) this.cursor = null;
    else if (by < 0) this.cursor = this.search.before(from, this.cursor === null ? -by - 1 : -by)[0] ?? from;
    else if (this.cursor !== null) this.cursor = this.search.from(from + 1, by).findLast((next) => next < end) ?? null;
  }

  /** Holds the view with this entry near the top. */
  jumpTo(sequence: number): void {
    [this.cursor, this.#top] = [sequence, this.search.before(sequence, 2)[0] ?? sequence];
  }

  /** `layOut` gives the rows of each entry. */
  lines(height: number, end: number, layOut: (sequences: readonly number[]) => Line[][]): Line[] {
    if (this.cursor === null) return this.#upTo(end, height, layOut);
    // The entry at the cursor may have been dropped.
    const cursor = this.search.from(this.cursor, 1)[0];
    if (cursor === undefined) return this.#upTo(end, height, layOut);
    this.cursor = cursor;
    this.#top = Math.min(this.#top, cursor);
    const sequences = this.search.from(this.#top, height).filter((sequence) => sequence < end);
    const rows = layOut(sequences);
    const at = sequences.indexOf(cursor);
    if (at < 0 || rows.slice(0, at + 1).flat().length > height) return this.#upTo(cursor + 1, height, layOut);
    this.last = sequences.at(-1);
    return rows.flat().slice(0, height);
  }

  #upTo(end: number, height: number, layOut: (sequences: readonly number[]) => Line[][]): Line[] {
    const sequences = this.search.before(end, height);
    const rows = layOut(sequences);
    let first = rows.length;
    for (let room = height; first > 0 && (rows[first - 1]?.length ?? 0) <= room; ) room -= rows[--first]?.length ?? 0;
    this.#top = sequences[first] ?? 0;
    this.last = sequences.at(-1);
    return this.cursor === null ? rows.flat().slice(-height) : rows.slice(first).flat();
  }
}
