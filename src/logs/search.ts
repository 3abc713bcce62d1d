import { isDeepStrictEqual } from 'node:util';
import { PatternError, type Range } from '../text/pattern.ts';
import type { LogQuery } from './filter.ts';
import { Scan } from './scan.ts';
import type { LogStore } from './store.ts';
import type { LogField, Term } from './terms.ts';

/** How long a search may keep the keys waiting. */
const sliceMs = 4;
/** How often a long search reports what it has found so far. */
const reportMs = 30;

/**
 * The entries of a store that match a query, kept up to date. Results are sequence numbers, oldest first.
 * No method throws: a bad regex sets `error` and leaves the last good terms in force.
 */
export class LogSearch {
  readonly #store: LogStore;
  readonly #onProgress: () => void;
  #asked: LogQuery = { terms: [] };
  #scan: Scan;
  #previousTerms: readonly Term[] = [];
  #error: PatternError | null = null;
  #runaway: PatternError | null = null;
  #pending: NodeJS.Immediate | undefined;
  #reportedAt = 0;

  /** `onProgress` is called when work in the background has changed the result. */
  constructor(store: LogStore, onProgress: () => void) {
    this.#store = store;
    this.#onProgress = onProgress;
    this.#scan = new Scan(store, this.#asked);
  }

  /** Why the terms asked for are not in force. */
  get error(): string | null {
    return this.#error?.message ?? null;
  }

  /** Whether all that is kept has been looked through. */
  get done(): boolean {
    return this.#scan.done;
  }

  get count(): number {
    return this.#scan.count;
  }

  /** Call it before each frame. It takes in a changed query and new entries, and goes on in the background. */
  update(query: LogQuery): void {
    if (!isDeepStrictEqual(query, this.#asked)) {
      this.#asked = query;
      this.#tryQuery(query);
    }
    this.#work();
  }

  /** The last `limit` matches before `sequence`. Infinity gives the newest. */
  before(sequence: number, limit: number): number[] {
    const rank = this.#scan.rank(sequence);
    return this.#scan.slice(rank - limit, rank);
  }

  /** The first `limit` matches from `sequence` on. */
  from(sequence: number, limit: number): number[] {
    const rank = this.#scan.rank(sequence);
    return this.#scan.slice(rank, rank + limit);
  }

  countFrom(sequence: number): number {
    return this.count - this.#scan.rank(sequence);
  }

  /** For each of `texts`, the parts to highlight. */
  ranges(texts: readonly string[], field?: LogField): Range[][] {
    try {
      return this.#scan.filter.ranges(texts, field);
    } catch (error) {
      this.#revertTerms(error);
      return texts.map(() => []);
    }
  }

  close(): void {
    clearImmediate(this.#pending);
  }

  #tryQuery(query: LogQuery): void {
    const { terms } = this.#scan.query;
    try {
      if (query.terms.some((term) => term.regex === this.#runaway?.source)) throw this.#runaway;
      this.#use(query);
      this.#error = null;
      this.#runaway = null;
      if (!isDeepStrictEqual(terms, query.terms)) this.#previousTerms = terms;
    } catch (error) {
      if (!(error instanceof PatternError)) throw error;
      this.#error = error;
      this.#use({ ...query, terms });
    }
  }

  #use(query: LogQuery): void {
    if (!isDeepStrictEqual(query, this.#scan.query)) this.#scan = new Scan(this.#store, query);
  }

  /** Goes back to the terms from before a runaway, and to none if those run away too. */
  #revertTerms(error: unknown): void {
    if (!(error instanceof PatternError)) throw error;
    this.#error = error;
    this.#runaway = error;
    this.#use({ ...this.#asked, terms: this.#previousTerms });
    this.#previousTerms = [];
    this.#continueLater();
  }

  #work(): void {
    const deadline = performance.now() + sliceMs;
    try {
      while (!this.done) {
        this.#scan.advance(deadline - performance.now());
        if (performance.now() > deadline) break;
      }
    } catch (error) {
      this.#revertTerms(error);
    }
    if (!this.done) this.#continueLater();
  }

  #continueLater(): void {
    this.#pending ??= setImmediate(() => {
      this.#pending = undefined;
      this.#work();
      if (!this.done && performance.now() - this.#reportedAt < reportMs) return;
      this.#reportedAt = performance.now();
      this.#onProgress();
    });
  }
}
