import type { LogEntry } from './entry.ts';

/** How long a live copy of an entry may lag behind the history that held it. */
const overlapMs = 30_000;
/** Bounds what is remembered while a history never comes. */
const maxEarly = 500_000;

/**
 * Tells entries apart, in 8 bytes: 21 bits of the time and a hash of the rest.
 * The service is left out: an adapter may learn a better name for it later.
 */
function fingerprint({ time, level, host, pid, message }: LogEntry): number {
  let hash = Math.imul(pid ?? 0, 31) + level;
  for (const text of [host ?? '', message]) {
    for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  }
  return (time % 2 ** 21) * 2 ** 32 + (hash >>> 0);
}

/** Counts, so that a line which really was logged twice is shown twice. */
class Tally {
  readonly #counts = new Map<number, number>();

  constructor(prints: readonly number[]) {
    for (const print of prints) this.#counts.set(print, (this.#counts.get(print) ?? 0) + 1);
  }

  has(print: number): boolean {
    return this.#counts.has(print);
  }

  take(print: number): boolean {
    const count = this.#counts.get(print);
    if (count) this.#counts.set(print, count - 1);
    return Boolean(count);
  }
}

/** Keeps one source's entries from showing twice, where a history overlaps the live stream or an earlier link. */
export class Seam {
  readonly #memory: number;
  #shown: number[] = [];
  /** What earlier links showed, until this link's history comes. */
  #shownBefore: readonly number[] = [];
  /** Live entries that this link showed ahead of its history. Null once that has come. */
  #early: number[] | null = null;
  #overlap: { readonly tally: Tally; readonly until: number } | null = null;
  #hadHistory = false;

  /** `memory` is the longest history that will be asked for. */
  constructor(memory: number) {
    this.#memory = memory;
  }

  get hadHistory(): boolean {
    return this.#hadHistory;
  }

  beginLink(): void {
    this.#shownBefore = this.#shown.slice();
    this.#early = [];
    this.#overlap = null;
  }

  /** Whether a live entry is new. */
  admit(entry: LogEntry): boolean {
    const print = fingerprint(entry);
    if (this.#overlap && performance.now() > this.#overlap.until) this.#overlap = null;
    if (this.#overlap?.tally.take(print)) return false;
    if (this.#early && this.#early.length < maxEarly) this.#early.push(print);
    if (this.#shown.push(print) > 3 * this.#memory) this.#shown = this.#shown.slice(-2 * this.#memory);
    return true;
  }

  /** The entries of this link's history that are new. */
  admitHistory(history: readonly LogEntry[]): LogEntry[] {
    const prints = history.map(fingerprint);
    const [before, early] = [new Tally(this.#shownBefore), new Tally(this.#early ?? [])];
    // A second history may reach further back than the first did. That part was not wanted then, and is no news now.
    const start = this.#hadHistory ? prints.findIndex((print) => before.has(print)) : 0;
    const fresh: number[] = [];
    const entries = history.filter((_, index) => {
      const print = prints[index] as number;
      return index >= start && !before.take(print) && !early.take(print) && fresh.push(print);
    });
    this.#shown = this.#shown.concat(fresh).slice(-2 * this.#memory);
    this.#overlap = { tally: new Tally(fresh), until: performance.now() + overlapMs };
    this.#shownBefore = [];
    this.#early = null;
    this.#hadHistory = true;
    return entries;
  }
}
