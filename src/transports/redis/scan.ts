import type { Redis } from 'ioredis';
import { unique } from '../../collections.ts';
import { formatCount } from '../../text/format.ts';
import { known, tryReply, Unreadable } from './replies.ts';

/** Keys in a page; 2,000 take the server about a millisecond. A later pass reads one page in each poll. */
const pageSizes = { first: 4000, later: 2000 };
const maxKeysPerPattern = 50_000;
/** The pause between two passes. */
const restMs = 3000;

/** A pattern as SCAN reads it, as the source of a regex. */
function globSource(glob: string): string {
  const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  return glob.replace(/\\(.)|\[[^\]]+\]|./gs, (token, escaped?: string) => {
    if (escaped !== undefined) return literal(escaped);
    if (token === '*') return '.*';
    if (token === '?') return '.';
    return token.length > 1 ? token : literal(token);
  });
}

/**
 * One pattern that lets through every key of all `patterns` and few others. It is made of four plain
 * characters from each: `*:meta` and `*queues:*` give `*[mu][ee][ts][a:]*`.
 */
function sieveFor(patterns: readonly string[]): string {
  const pieces = patterns.map((pattern) => /.*([\w:]{4})/s.exec(pattern.replace(/\\.|\[[^\]]+\]/gs, '?'))?.[1]);
  if (pieces.includes(undefined)) return '*';
  return `*${[0, 1, 2, 3].map((at) => `[${unique(pieces.map((piece) => piece?.[at])).join('')}]`).join('')}*`;
}

type Page = [cursor: string, keys: string[]];
type OnFound = (pattern: string, keys: readonly string[]) => void;

type Search = {
  readonly regex: RegExp;
  /** Each key, with the last pass that saw it. */
  readonly found: Map<string, number>;
  list: readonly string[] | null;
  /** There were more keys than are kept. */
  cut: boolean;
};

/**
 * Walks the key names a page at a time, for all patterns at once. SCAN takes only one pattern and visits
 * every key whatever it is, so the server sifts roughly, in one walk, and the exact matching is done here.
 */
export class KeyScanner {
  readonly #searches = new Map<string, Search>();
  readonly #sieve: string;
  #cursors = new Map<Redis, string>();
  #pass = 0;
  #visited = 0;
  #restUntil = 0;
  #refusal: string | null = null;
  #keyCount: number | null = null;

  constructor(
    private readonly nodes: () => readonly Redis[],
    patterns: readonly string[],
  ) {
    this.#sieve = sieveFor(patterns);
    for (const pattern of patterns) {
      this.#searches.set(pattern, {
        regex: new RegExp(`^${globSource(pattern)}$`, 's'),
        found: new Map(),
        list: null,
        cut: false,
      });
    }
  }

  /** Every key has been looked at once, or none can be. */
  get complete(): boolean {
    return this.#pass > 0 || this.#searches.size === 0;
  }

  /** The very same array for as long as nothing changes. */
  keys(pattern: string): readonly string[] {
    const search = this.#searches.get(pattern);
    if (!search) return [];
    search.list ??= [...search.found.keys()].sort();
    return search.list;
  }

  /** Why something may not have been found. */
  get notices(): string[] {
    if (this.#refusal) return [`Cannot search for queues and prefixes: ${this.#refusal}. Name a prefix with ?prefix=.`];
    const notices = [...this.#searches]
      .filter(([, { cut }]) => cut)
      .map(([pattern]) => `Only the first ${formatCount(maxKeysPerPattern)} keys like ${pattern} are used.`);
    if (this.complete) return notices;
    const share = `${formatCount(this.#visited)}${this.#keyCount ? ` of ${formatCount(this.#keyCount)}` : ''}`;
    return [...notices, `Searched about ${share} keys so far; queues and prefixes among the rest are not shown.`];
  }

  /**
   * Goes on with the first pass for up to `budgetMs`, or with a later one for a page.
   * `onFound` hears of new keys while the server is at work on the next page.
   */
  async advance(budgetMs: number, onFound?: OnFound): Promise<void> {
    const began = performance.now();
    if (began < this.#restUntil || this.#searches.size === 0) return;
    if (this.#cursors.size === 0) this.#cursors = new Map(this.nodes().map((node) => [node, '0']));
    const deadline = this.complete ? 0 : began + budgetMs;
    await Promise.all([...this.#cursors.keys()].map((node) => this.#walk(node, deadline, onFound)));
    if (this.#cursors.size === 0) this.#endPass();
    else if (!this.complete) {
      const sizes = await Promise.all(this.nodes().map((node) => tryReply(node.dbsize())));
      this.#keyCount = sizes.reduce<number>((sum, size) => sum + (known(size) ?? 0), 0);
    }
  }

  async #walk(node: Redis, deadline: number, onFound?: OnFound): Promise<void> {
    const count = this.complete ? pageSizes.later : pageSizes.first;
    const ask = (cursor: string): Promise<Page | Unreadable> =>
      tryReply(node.scan(cursor, 'MATCH', this.#sieve, 'COUNT', count));
    let asked: ReturnType<typeof ask> | null = ask(this.#cursors.get(node) ?? '0');
    while (asked) {
      const page: Page | Unreadable = await asked;
      const [next, keys]: Page = known(page) ?? ['0', []];
      asked = next !== '0' && performance.now() < deadline ? ask(next) : null;
      // Not held back to the end of the tick, so that the server does not wait while the keys are dealt with.
      if (asked) node.stream.uncork();
      this.#refusal = page instanceof Unreadable ? page.reason : null;
      if (next === '0') this.#cursors.delete(node);
      else this.#cursors.set(node, next);
      this.#visited += count;
      for (const [pattern, search] of this.#searches) {
        const fresh = this.#take(search, keys);
        if (fresh.length > 0) onFound?.(pattern, fresh);
      }
    }
  }

  /** Gives those that are new. */
  #take(search: Search, keys: readonly string[]): string[] {
    const fresh: string[] = [];
    for (const key of keys) {
      if (!search.regex.test(key)) continue;
      if (!search.found.has(key)) {
        search.cut ||= search.found.size >= maxKeysPerPattern;
        if (search.found.size >= maxKeysPerPattern) continue;
        search.list = null;
        fresh.push(key);
      }
      search.found.set(key, this.#pass);
    }
    return fresh;
  }

  #endPass(): void {
    for (const search of this.#searches.values()) {
      for (const [key, pass] of search.found) {
        if (pass === this.#pass) continue;
        search.found.delete(key);
        search.list = null;
        search.cut = false;
      }
    }
    this.#pass++;
    this.#restUntil = performance.now() + restMs;
  }
}
