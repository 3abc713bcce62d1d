import { inBatches } from '../../collections.ts';

/** One update starts no further batch after `updateMs`, so that its poll ends in time. */
const batchSize = 500;
const updateMs = 500;
/** A candidate that was turned down is examined again, ever more rarely, and the more rarely the more there are. */
const recheckMs = { first: 2000, longest: 60_000, perCandidate: 100 };

export type DiscoveryOptions<T> = {
  /** What a key would belong to, such as a queue's prefix and name. Null for a key that is of no interest. */
  readonly idOf: (key: string) => string | null;
  /** Asks the server whether it really is one of ours, and gives what is to be kept for it. */
  readonly examine: (id: string) => Promise<T | null>;
  /** The most that are kept. */
  readonly limit: number;
};

/** Turns key names that look like a system's into the queues or namespaces that really are. */
export class KeyDiscovery<T> {
  /** By id. */
  readonly found = new Map<string, T>();
  /** Some candidates have never been examined, and are left to the next update. */
  isSearching = false;
  /** There are more than `limit`. */
  isCut = false;
  #keyLists: readonly (readonly string[])[] = [];
  /** Those that are not among `found`. `waitMs` is 0 until one has been examined. */
  #candidates = new Map<string, { dueAt: number; waitMs: number }>();

  constructor(private readonly options: DiscoveryOptions<T>) {}

  /** Call it in each poll, with the likeliest keys first. It gives what is new. The very same lists cost little. */
  async update(...keyLists: readonly (readonly string[])[]): Promise<T[]> {
    const began = performance.now();
    if (keyLists.some((keys, at) => keys !== this.#keyLists[at])) this.#listCandidates(keyLists);
    const [fresh, due]: [string[], string[]] = [[], []];
    for (const [id, { dueAt, waitMs }] of this.#candidates) if (dueAt <= began) (waitMs ? due : fresh).push(id);
    const added: T[] = [];
    let examined = 0;
    for (const batch of inBatches([...fresh, ...due.slice(0, batchSize)], batchSize)) {
      if (this.isCut || performance.now() - began > updateMs) break;
      for (const one of await Promise.all(batch.map((id) => this.#examine(id)))) if (one !== null) added.push(one);
      examined += batch.length;
    }
    this.isSearching = examined < fresh.length && !this.isCut;
    return added;
  }

  /** Forgets one that has gone, or was turned down. It is examined again while a key names it. */
  drop(id: string): void {
    this.found.delete(id);
    this.#candidates.delete(id);
    this.isCut = false;
    this.#keyLists = [];
  }

  #listCandidates(keyLists: readonly (readonly string[])[]): void {
    const before = this.#candidates;
    this.#candidates = new Map();
    this.#keyLists = keyLists;
    for (const key of keyLists.flat()) {
      const id = this.options.idOf(key);
      if (id !== null && !this.found.has(id)) this.#candidates.set(id, before.get(id) ?? { dueAt: 0, waitMs: 0 });
    }
  }

  async #examine(id: string): Promise<T | null> {
    const one = await this.options.examine(id);
    if (one === null) {
      const doubledMs = 2 * (this.#candidates.get(id)?.waitMs ?? 0) || recheckMs.first;
      const waitMs = Math.max(Math.min(doubledMs, recheckMs.longest), this.#candidates.size * recheckMs.perCandidate);
      this.#candidates.set(id, { dueAt: performance.now() + waitMs, waitMs });
      return null;
    }
    this.isCut = this.found.size >= this.options.limit;
    if (this.isCut) return null;
    this.#candidates.delete(id);
    this.found.set(id, one);
    return one;
  }
}
