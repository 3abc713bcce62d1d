import type { Pager } from './pager.ts';

/** A list or sorted set that can be read by position, while its items come and go. */
export type MovingSet<Item> = {
  /** `last` is included. */
  fetch(first: number, last: number): Promise<readonly Item[]>;
  /** The same for an item wherever it has moved. */
  keyOf(item: Item): string;
  /** Where new items join only at the far end: how many it holds now. The read ends there, however fast it grows. */
  length?(): Promise<number>;
  /** The caller is likely to stop after this many. */
  readonly wanted?: number;
};

/** `first` is about where the first of them stood. */
export type MovingPage<Item> = { readonly items: readonly Item[]; readonly first: number };

const leastOverlap = 16;
/** How many of the items last given are remembered, to find the place again. */
const remembered = 5000;
const rememberedChars = 8 << 20;

/** What has been given so far: the latest items, and the last item of every page with its number. */
class Trail {
  count = 0;
  #recent: string[] = [];
  readonly #earlier = new Set<string>();
  readonly #landmarks = new Map<string, number>();

  add(keys: readonly string[]): void {
    const last = keys.at(-1);
    if (last === undefined) return;
    this.count += keys.length;
    this.#landmarks.set(landmarkOf(last), this.count);
    const kept = Math.max(keys.length, Math.min(remembered, Math.ceil(rememberedChars / (last.length + 1))));
    this.#recent = this.#recent.concat(keys).slice(-kept);
  }

  /** Starts again at the front. */
  restart(): void {
    this.#cutAfter(-1, this.#times());
    this.#landmarks.clear();
  }

  wasGivenEarlier(key: string): boolean {
    return this.#earlier.size > 0 && this.#earlier.has(landmarkOf(key));
  }

  /** Whether the first `count` keys are the last ones given. */
  endsWith(keys: readonly string[], count: number): boolean {
    const from = this.#recent.length - count;
    return (
      from >= 0 && keys.length >= count && keys.slice(0, count).every((key, at) => key === this.#recent[from + at])
    );
  }

  /** How many of `keys` lie before the first item that is yet to be given. Null when none was given lately. */
  passed(keys: readonly string[]): number | null {
    const times = this.#times();
    const present = new Set(keys);
    const anchor = this.#recent.findLastIndex((key) => times.get(key) === 1 && present.has(key));
    let at = anchor < 0 ? 0 : keys.indexOf(this.#recent[anchor] as string);
    while (times.has(keys[at] as string)) at++;
    if (anchor >= 0) this.#cutAfter(anchor, times);
    return at === 0 ? null : at;
  }

  /** Jobs can be identical, and a key that comes several times does not tell where it stood. */
  #times(): Map<string, number> {
    const times = new Map<string, number>();
    for (const key of this.#recent) times.set(key, (times.get(key) ?? 0) + 1);
    return times;
  }

  /** The items after this one may have gone, or may only have been pushed far back, to be met again. */
  #cutAfter(last: number, times: ReadonlyMap<string, number>): void {
    if (this.#earlier.size > 10 * remembered) this.#earlier.clear();
    for (const key of this.#recent.splice(last + 1)) if (times.get(key) === 1) this.#earlier.add(landmarkOf(key));
  }

  /** The last landmark among `keys`: how many keys end with it, and how many items were given after it. */
  landmarkIn(keys: readonly string[]): { passed: number; since: number } | null {
    const at = keys.findLastIndex((key) => this.#landmarks.has(landmarkOf(key)));
    const number = at < 0 ? undefined : this.#landmarks.get(landmarkOf(keys[at] as string));
    return number === undefined ? null : { passed: at + 1, since: this.count - number };
  }
}

/** A large item is not kept whole. */
function landmarkOf(key: string): string {
  return key.length < 2000 ? key : structuredClone(`${key.length} ${key.slice(0, 500)}${key.slice(-500)}`);
}

/**
 * Gives each item that stays in the set exactly once, in order. Positions shift whenever an item ahead comes or
 * goes, so each page overlaps the one before, and goes on from the last item that it has in common with it.
 */
export async function* readMoving<Item>(pager: Pager<Item>, set: MovingSet<Item>): AsyncGenerator<MovingPage<Item>> {
  const trail = new Trail();
  let [next, drift, left] = [0, 0, Number.POSITIVE_INFINITY];

  async function readWindow(first: number, extra: number): Promise<{ items: readonly Item[]; isLast: boolean }> {
    let asked = 0;
    const most = set.wanted !== undefined && trail.count < set.wanted ? set.wanted - trail.count : undefined;
    const { items } = await pager.read((count) => {
      asked = count + extra;
      return set.fetch(first, first + asked - 1);
    }, most);
    return { items, isLast: items.length < asked };
  }

  async function readPage(): Promise<MovingPage<Item> & { isLast: boolean }> {
    const overlap = Math.min(next, pager.size, 2 * drift + Math.min(leastOverlap, Math.ceil(pager.size / 8)));
    let hasJumped = false;
    for (let first = next - overlap, extra = overlap; ; ) {
      const { items, isLast } = await readWindow(first, extra);
      const keys = items.map(set.keyOf);
      const isInPlace = first + overlap === next && trail.endsWith(keys, overlap) && (overlap > 0 || trail.count === 0);
      let passed = isInPlace ? overlap : trail.passed(keys);
      const landmark = passed === null ? trail.landmarkIn(keys) : null;
      if (landmark && !hasJumped) {
        // Many items have come in ahead.
        [first, hasJumped] = [Math.max(0, first + landmark.passed + landmark.since - 1), true];
        continue;
      }
      passed ??= landmark?.passed ?? null;
      if (passed === null && first > 0) {
        // Many items ahead have gone.
        extra = Math.min(first, pager.size);
        first -= extra;
        continue;
      }
      if (passed === null) trail.restart();
      // Measured after the page, since items may have come in at the front just before it.
      if ((passed === null || trail.count === 0) && set.length) left = items.length + (isLast ? 0 : await set.length());
      passed ??= 0;
      drift = Math.max(0, next - first - passed);
      next = first + items.length;
      trail.add(keys.slice(passed));
      const unseen = items.slice(passed).filter((item) => !trail.wasGivenEarlier(set.keyOf(item)));
      const fresh = unseen.slice(0, left);
      left -= fresh.length;
      return { items: fresh, first: first + passed, isLast: isLast || left <= 0 };
    }
  }

  for (let coming: ReturnType<typeof readPage> | null = readPage(); coming; ) {
    const page: MovingPage<Item> & { isLast: boolean } = await coming;
    // The next page is on its way while this one is worked on, unless this one may be enough.
    const mayBeEnough = trail.count >= (set.wanted ?? Number.POSITIVE_INFINITY);
    coming = page.isLast || mayBeEnough ? null : readPage();
    // It may fail after the caller has stopped reading.
    coming?.catch(() => {});
    yield page;
    if (!page.isLast) coming ??= readPage();
  }
}
