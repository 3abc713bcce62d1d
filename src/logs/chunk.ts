import type { LogEntry } from '../model/log-entry.ts';

/** Who wrote an entry. The entries of one process share one of these. */
export type Writer = Pick<LogEntry, 'service' | 'host' | 'pool' | 'pid'>;

/** A chunk is also what a regex is given in one go, so it is small in entries and in text. */
export const chunkEntries = 1024;
export const chunkCharacters = 131_072;

/** Time, level, writer and end of message. */
const columnBytes = 8 + 1 + 8 + 4;

/** A run of entries in columns. Once sealed, its messages are one string, which the garbage collector need not walk. */
export class Chunk {
  /** The sequence number of its first entry. */
  readonly start: number;
  readonly writers: Writer[] = [];
  times = new Float64Array(chunkEntries);
  levels = new Uint8Array(chunkEntries);
  /** At most this much is held: one wide character makes all its text take two bytes a character. */
  bytes = 0;
  #ends = new Uint32Array(chunkEntries);
  #characters = 0;
  #messages: string[] | string = [];

  constructor(start: number) {
    this.start = start;
  }

  get end(): number {
    return this.start + this.writers.length;
  }

  get full(): boolean {
    return typeof this.#messages === 'string';
  }

  /** Gives the bytes added. */
  add({ time, level, message }: LogEntry, writer: Writer, writerBytes: number): number {
    const messages = this.#messages as string[];
    const index = messages.push(message) - 1;
    this.writers.push(writer);
    this.times[index] = time;
    this.levels[index] = level;
    this.#characters += message.length;
    this.#ends[index] = this.#characters;
    const bytes = columnBytes + 2 * message.length + writerBytes;
    this.bytes += bytes;
    if (messages.length === chunkEntries || this.bytes >= 2 * chunkCharacters) this.#seal(messages);
    return bytes;
  }

  message(index: number): string {
    const messages = this.#messages;
    if (typeof messages !== 'string') return messages[index] as string;
    return messages.slice(index === 0 ? 0 : this.#ends[index - 1], this.#ends[index]);
  }

  entry(index: number): LogEntry {
    const { service, host, pool, pid } = this.writers[index] as Writer;
    const [time, level] = [this.times[index] as number, this.levels[index] as number];
    return { time, level, service, host, pool, pid, message: this.message(index) };
  }

  #seal(messages: readonly string[]): void {
    this.#messages = messages.join('');
    if (messages.length === chunkEntries) return;
    this.times = this.times.slice(0, messages.length);
    this.levels = this.levels.slice(0, messages.length);
    this.#ends = this.#ends.slice(0, messages.length);
  }
}
