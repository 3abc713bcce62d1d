import type { Redis } from 'ioredis';
import { unique } from '../../collections.ts';
import { formatCount } from '../../text/format.ts';
import { known, tryReply, Unreadable } from './replies.ts';

/** About a millisecond of the server's time. */
const pageSize = 1000;
const maxKeysPerPattern = 50_000;
/** The pause between two passes, and the pages that a later pass reads in each poll. */
const restMs = 3000;
const laterPages = 2;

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

type Search = {
  readonly regex: RegExp;
  /** Each key, with the last pass that saw it. */
  readonly found: Map<string, number>;
  list: readonly string[] | null;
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
      this.#searches.set(pattern, { regex: new RegExp(`^${globSource(pattern)}$`, 's'), found: new Map(), list: null });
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
      .filter(([, { found }]) => found.size >= maxKeysPerPattern)
      .map(([pattern]) => `Only the first ${formatCount(maxKeysPerPattern)} keys like ${pattern} are used.`);
    if (this.complete) return notices;
    const share = `${formatCount(this.#visited)}${this.#keyCount ? ` of ${formatCount(this.#keyCount)}` : ''}`;
    return [...notices, `Searched about ${share} keys so far; queues and prefixes among the rest are not shown.`];
  }

  /** Goes on with the first pass for up to `budgetMs`, or with a later one for a few pages. */
  async advance(budgetMs: number): Promise<void> {
    const began = performance.now();
    if (began < this.#restUntil || this.#searches.size === 0) return;
    if (this.#cursors.size === 0) this.#cursors = new Map(this.nodes().map((node) => [node, '0']));
    for (let pages = 1; this.#cursors.size > 0; pages++) {
      await Promise.all([...this.#cursors].map(([node, cursor]) => this.#readPage(node, cursor)));
      if (this.complete ? pages >= laterPages : performance.now() - began >= budgetMs) break;
    }
    if (this.#cursors.size === 0) this.#endPass();
    else if (!this.complete) {
      const sizes = await Promise.all(this.nodes().map((node) => tryReply(node.dbsize())));
      this.#keyCount = sizes.reduce<number>((sum, size) => sum + (known(size) ?? 0), 0);
    }
  }

  async #readPage(node: Redis, cursor: string): Promise<void> {
    const page = await tryReply(node.scan(cursor, 'MATCH', this.#sieve, 'COUNT', pageSize));
    this.#refusal = page instanceof Unreadable ? page.reason : null;
    const [next, keys] = known(page) ?? ['0', []];
    if (next === '0') this.#cursors.delete(node);
    else this.#cursors.set(node, next);
    this.#visited += pageSize;
    for (const search of this.#searches.values()) {
      for (const key of keys) {
        if (!search.regex.test(key)) continue;
        if (!search.found.has(key)) {
          if (search.found.size >= maxKeysPerPattern) continue;
          search.list = null;
        }
        search.found.set(key, this.#pass);
      }
    }
  }

  #endPass(): void {
    for (const search of this.#searches.values()) {
      for (const [key, pass] of search.found) {
        if (pass === this.#pass) continue;
        search.found.delete(key);
        search.list = null;
      }
    }
    this.#pass++;
    this.#restUntil = performance.now() + restMs;
  }
}
