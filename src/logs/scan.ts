import { bisect } from './bisect.ts';
import { LogFilter, type LogQuery } from './filter.ts';
import type { LogStore } from './store.ts';

/** The matches of one query. It starts at the newest entry, and grows back into the past and forward with appends. */
export class Scan {
  readonly query: LogQuery;
  readonly filter: LogFilter;
  readonly #store: LogStore;
  /** Matches from before the start, newest first. */
  readonly #older: number[] = [];
  /** Matches since, oldest first. The first `#gone` of them have left the store. */
  readonly #newer: number[] = [];
  #gone = 0;
  #from: number;
  #to: number;

  constructor(store: LogStore, query: LogQuery) {
    this.query = query;
    this.filter = new LogFilter(query);
    this.#store = store;
    this.#from = store.end;
    this.#to = store.end;
  }

  get done(): boolean {
    return this.#from <= this.#store.first && this.#to === this.#store.end;
  }

  get count(): number {
    this.#forgetDropped();
    return this.#older.length + this.#newer.length - this.#gone;
  }

  /** Looks through chunks for about `ms`: the new entries if there are any, else older ones. */
  advance(ms: number): void {
    const store = this.#store;
    const forward = this.#to < store.end;
    this.#forgetDropped();
    const { found, edge } = this.filter.guard(() => {
      const deadline = performance.now() + ms;
      const found: number[][] = [];
      let edge = forward ? Math.max(this.#to, store.first) : this.#from;
      do {
        const chunk = store.chunkOf(forward ? edge : edge - 1);
        const [from, to] = forward ? [edge, chunk.end] : [Math.max(chunk.start, store.first), edge];
        found.push(this.filter.scan(chunk, from, to));
        edge = forward ? to : from;
      } while (edge > store.first && edge < store.end && performance.now() < deadline);
      return { found, edge };
    });
    if (forward) this.#to = edge;
    else this.#from = edge;
    for (const matches of found) {
      if (forward) this.#newer.push(...matches);
      else this.#older.push(...matches.reverse());
    }
  }

  /** How many matches come before this sequence number. */
  rank(sequence: number): number {
    return bisect(this.count, (index) => this.#at(index) < sequence);
  }

  /** The sequence numbers of the matches ranked from `from` up to but not including `to`. */
  slice(from: number, to: number): number[] {
    const start = Math.max(0, from);
    return Array.from({ length: Math.min(to, this.count) - start }, (_, index) => this.#at(start + index));
  }

  #at(rank: number): number {
    const { length } = this.#older;
    return (rank < length ? this.#older[length - 1 - rank] : this.#newer[rank - length + this.#gone]) as number;
  }

  #forgetDropped(): void {
    const { first } = this.#store;
    while ((this.#older.at(-1) ?? first) < first) this.#older.pop();
    while ((this.#newer[this.#gone] ?? first) < first) this.#gone++;
    if (this.#gone > this.#newer.length / 2) {
      this.#newer.splice(0, this.#gone);
      this.#gone = 0;
    }
  }
}
