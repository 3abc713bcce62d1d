import { unique } from '../../collections.ts';
import { formatCount } from '../../text/format.ts';
import { waitAtMost } from '../kit/wait-at-most.ts';
import { combineGlobs, escapeGlob, globRegex } from './glob.ts';
import type { RedisLink } from './reader.ts';
import { ScanPass } from './scan-pass.ts';

const maxKeysPerPattern = 50_000;
/** The pause between two passes, in polls. */
const restPolls = 5;

type Matches = {
  readonly regex: RegExp;
  /** Each key, with the last pass that saw it. */
  readonly found: Map<string, number>;
  list: readonly string[] | null;
  /** There were more keys than are kept. */
  cut: boolean;
};

/**
 * Finds the keys of all patterns at once. SCAN takes only one pattern and visits every key whatever it is, so the
 * server filters roughly, in one walk, and the exact matching is done here.
 */
export class KeySearch {
  readonly #matches = new Map<string, Matches>();
  readonly #glob: string;
  #firstPass: Promise<void> | undefined;
  #passes: readonly ScanPass[] = [];
  #passesDone = 0;
  #pollsToRest = 0;

  constructor(
    private readonly link: Pick<RedisLink, 'nodes' | 'bulk' | 'prefix'>,
    patterns: readonly string[],
    /** Keys that count as found whether they exist or not. */
    private readonly named: readonly string[] = [],
  ) {
    this.#glob = escapeGlob(link.prefix?.replace(/:$/, '') ?? '') + combineGlobs(patterns);
    for (const pattern of patterns)
      this.#matches.set(pattern, { regex: globRegex(pattern), found: new Map(), list: null, cut: false });
  }

  /** Every key has been looked at once, or none can be. */
  get isComplete(): boolean {
    return this.#passesDone > 0;
  }

  /** How far the first pass has come, from 0 to 1, if the number of keys is known. */
  get progress(): number | undefined {
    const total = this.#sum('total');
    return total > 0 ? Math.min(0.99, this.#sum('visited') / total) : undefined;
  }

  /** Why SCAN cannot be used. */
  get refusal(): string | null {
    return this.#passes.find(({ refusal }) => refusal)?.refusal ?? null;
  }

  /** The very same array for as long as nothing changes. */
  keys(pattern: string): readonly string[] {
    const matches = this.#matches.get(pattern);
    if (!matches) return [];
    matches.list ??= unique([
      ...this.named.filter((key) => matches.regex.test(key)),
      ...[...matches.found.keys()].sort(),
    ]);
    return matches.list;
  }

  /** Why something will not be found, however long the search goes on. */
  get gaps(): string[] {
    const { prefix } = this.link;
    const advice = prefix === null ? 'Name them with ?prefix= and ?queues=a,b' : 'Name them with &queues=a,b';
    if (this.refusal) return [`Cannot search for queues: ${this.refusal}. ${advice}.`];
    return [...this.#matches]
      .filter(([, { cut }]) => cut)
      .map(([pattern]) => `Only ${formatCount(maxKeysPerPattern)} of the keys like ${pattern} are used. ${advice}.`);
  }

  /** Call it in each poll. The first pass then runs by itself; later ones read a page. */
  async advance(): Promise<void> {
    if (!this.isComplete) {
      this.#firstPass ??= Promise.all(this.#beginPass().map((pass) => pass.finish())).then(() => this.#endPass());
      // Its failure is met by whoever waits for it next.
      this.#firstPass.catch(() => {});
    } else if (!this.refusal && this.#pollsToRest-- <= 0) {
      const unfinished = this.#passes.filter(({ isDone }) => !isDone);
      await Promise.all((unfinished.length > 0 ? unfinished : this.#beginPass()).map((pass) => pass.step()));
      if (this.#passes.every(({ isDone }) => isDone)) this.#endPass();
    }
  }

  async waitForFirstPass(ms: number): Promise<void> {
    if (this.#firstPass && !this.isComplete) await waitAtMost(ms, this.#firstPass);
  }

  #sum(figure: 'visited' | 'total'): number {
    return this.#passes.reduce((sum, pass) => sum + (pass[figure] ?? 0), 0);
  }

  #beginPass(): readonly ScanPass[] {
    const { nodes, bulk } = this.link;
    this.#passes = nodes().map((node) => new ScanPass(node, bulk, this.#glob, (keys) => this.#take(keys)));
    return this.#passes;
  }

  #take(keys: readonly string[]): void {
    for (const matches of this.#matches.values()) {
      for (const key of keys) {
        if (!matches.regex.test(key)) continue;
        if (!matches.found.has(key)) {
          matches.cut ||= matches.found.size >= maxKeysPerPattern;
          if (matches.found.size >= maxKeysPerPattern) continue;
          matches.list = null;
        }
        matches.found.set(key, this.#passesDone);
      }
    }
  }

  #endPass(): void {
    for (const matches of this.#matches.values()) {
      for (const [key, pass] of matches.found) {
        if (pass === this.#passesDone) continue;
        matches.found.delete(key);
        matches.list = null;
      }
      matches.cut &&= matches.found.size > maxKeysPerPattern / 2;
    }
    this.#passesDone++;
    this.#pollsToRest = restPolls;
  }
}
