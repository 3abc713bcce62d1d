import type { LogEntry } from '../model/log-entry.ts';

/** How long a live copy of an entry may lag behind the history that held it. */
const overlapMs = 30_000;
/** Bounds what is remembered while a history never comes. */
const maxRemembered = 2_000_000;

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
class FingerprintCounts {
  readonly #counts = new Map<number, number>();

  add(print: number): void {
    this.#counts.set(print, (this.#counts.get(print) ?? 0) + 1);
  }

  take(print: number): boolean {
    const count = this.#counts.get(print);
    if (count) this.#counts.set(print, count - 1);
    return Boolean(count);
  }
}

/**
 * Keeps entries from showing twice. A history overlaps the live stream, what earlier links showed,
 * and, where one log keeper serves several brokers, what other sources show.
 */
export class LogDeduplicator {
  readonly #memory: number;
  /** By source, so that a flood from one does not push out what a quiet one has shown. */
  readonly #shown = new Map<string, number[]>();
  #awaited = 0;
  #overlap: FingerprintCounts | null = null;
  #overlapUntil = 0;

  /** `memory` is the longest history that will be asked for. */
  constructor(memory: number) {
    this.#memory = memory;
  }

  /** While a history is on its way, nothing that it may hold is forgotten. */
  async whileReading<T>(reading: () => T): Promise<Awaited<T>> {
    this.#awaited++;
    try {
      return await reading();
    } finally {
      this.#awaited--;
    }
  }

  /** Whether a live entry is new. */
  admit(source: string, entry: LogEntry): boolean {
    const print = fingerprint(entry);
    if (this.#overlap && performance.now() > this.#overlapUntil) this.#overlap = null;
    if (this.#overlap?.take(print)) return false;
    this.#remember(source, print);
    return true;
  }

  /** The entries of a history that are new. With `refill`, those older than all that was shown are not. */
  admitHistory(source: string, history: readonly LogEntry[], refill: boolean): LogEntry[] {
    const prints = history.map(fingerprint);
    const stored = new Set(prints);
    const shown = new FingerprintCounts();
    for (const list of this.#shown.values()) for (const print of list) if (stored.has(print)) shown.add(print);
    const known = prints.map((print) => shown.take(print));
    const start = refill ? known.indexOf(true) : 0;
    const isNew = (_: unknown, index: number): boolean => index >= start && !known[index];
    this.#overlap ??= new FingerprintCounts();
    this.#overlapUntil = performance.now() + overlapMs;
    for (const print of prints.filter(isNew)) {
      this.#overlap.add(print);
      this.#remember(source, print);
    }
    return history.filter(isNew);
  }

  #remember(source: string, print: number): void {
    const list = this.#shown.get(source);
    const limit = 3 * this.#memory + (this.#awaited > 0 ? maxRemembered : 0);
    if (!list) this.#shown.set(source, [print]);
    else if (list.push(print) > limit) list.splice(0, list.length - limit + this.#memory);
  }
}
