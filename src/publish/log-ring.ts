import type { LogEntry } from '../model/log-entry.ts';

const maxEntries = 50_000;
const maxCharacters = 8_000_000;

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

  /** Up to `count` of the kept entries, beginning at number `from`. */
  slice(from: number, count: number): LogEntry[] {
    const start = Math.max(from, this.first);
    const length = Math.min(count, this.next - start);
    return Array.from({ length }, (_, index) => this.#entries[(start + index) % maxEntries] as LogEntry);
  }

  newest(count: number): LogEntry[] {
    return this.slice(this.next - count, count);
  }
}
