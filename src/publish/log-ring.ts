import type { LogEntry } from '../model/log-entry.ts';

const maxEntries = 50_000;
const maxCharacters = 8_000_000;
/** About what an entry takes on the wire besides its message. */
const entryCharacters = 100;

/** The newest entries of a pool: its history, and what waits for a slow broker. Entries are numbered from 0. */
export class LogRing {
  /** The number of the oldest entry kept. */
  first = 0;
  /** The number that the next entry will get. */
  next = 0;
  readonly #entries: (LogEntry | undefined)[] = [];
  #characters = 0;
  readonly listeners = new Set<(entry: LogEntry) => void>();

  add(entry: LogEntry): void {
    this.#characters += entry.message.length;
    while (this.next - this.first === maxEntries || this.#characters > maxCharacters) {
      const place = this.first++ % maxEntries;
      this.#characters -= this.#entries[place]?.message.length ?? 0;
      this.#entries[place] = undefined;
    }
    this.#entries[this.next++ % maxEntries] = entry;
    for (const listener of this.listeners) listener(entry);
  }

  /** Up to `count` of the kept entries, beginning at number `from`. The last may go past `characters`. */
  slice(from: number, count: number, characters = Number.POSITIVE_INFINITY): LogEntry[] {
    const start = Math.max(from, this.first);
    const entries: LogEntry[] = [];
    for (let at = start, left = characters; at < Math.min(this.next, start + count) && left > 0; at++) {
      const entry = this.#entries[at % maxEntries] as LogEntry;
      entries.push(entry);
      left -= entry.message.length + entryCharacters;
    }
    return entries;
  }

  newest(count: number): LogEntry[] {
    return this.slice(this.next - count, count);
  }
}
