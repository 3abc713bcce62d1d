import type { LogSearch } from '../../logs/search.ts';
import type { LogStore } from '../../logs/store.ts';
import { levels } from '../../model/log-entry.ts';
import type { Line } from '../text/line.ts';
import { Histogram, histogramRows } from './histogram.ts';
import { MatchReader } from './match-reader.ts';

const batchSize = 4096;

/** The matches of a search in time: their histogram, and where an error or a time is among them. */
export class Timeline {
  readonly #histogram = new Histogram();
  readonly #reader: MatchReader;

  constructor(
    private readonly store: LogStore,
    private readonly search: LogSearch,
    onProgress: () => void,
  ) {
    this.#reader = new MatchReader(
      search,
      (sequence) => this.#histogram.add(this.#read(sequence, 'times'), this.#read(sequence, 'levels')),
      onProgress,
    );
  }

  /** Counts the matches before `end` that are new, and gives the histogram's rows. */
  lines(width: number, end: number, cursor: number | null): Line[] {
    const { store } = this;
    this.#reader.read(end);
    if (store.first > 0) this.#histogram.forgetBefore(this.#read(store.first, 'times'));
    const lines = this.#histogram.lines(width, store.get(cursor ?? -1)?.time);
    return Array.from({ length: histogramRows }, (_, row) => lines[row] ?? []);
  }

  /** The nearest match that is an error or worse, after `sequence` or before it. */
  nearestError(sequence: number, direction: 1 | -1): number | undefined {
    return this.#find(sequence, direction, (match) => this.#read(match, 'levels') <= levels.error);
  }

  firstFrom(time: number): number | undefined {
    return this.#find(-1, 1, (match) => this.#read(match, 'times') >= time);
  }

  close(): void {
    this.#reader.close();
  }

  #find(start: number, direction: 1 | -1, isWanted: (sequence: number) => boolean): number | undefined {
    for (let edge: number | undefined = start; edge !== undefined; ) {
      const batch: number[] =
        direction > 0 ? this.search.from(edge + 1, batchSize) : this.search.before(edge, batchSize).reverse();
      const found = batch.find(isWanted);
      if (found !== undefined) return found;
      edge = batch.at(-1);
    }
    return undefined;
  }

  /** Straight from the store's column, without building the entry. */
  #read(sequence: number, column: 'times' | 'levels'): number {
    const chunk = this.store.chunkOf(sequence);
    return chunk[column][sequence - chunk.start] as number;
  }
}
