import type { LogEntry } from '../model/log-entry.ts';
import { bisect } from './bisect.ts';
import { Chunk, type Writer } from './chunk.ts';

type StoreLimits = { readonly entries: number; readonly bytes: number };

const defaultLimits: StoreLimits = { entries: 1_000_000, bytes: 256 * 1024 * 1024 };

/** Processes come and go for days, so the table of them starts afresh at this size. */
const maxWriters = 100_000;
const writerOverheadBytes = 160;

/**
 * The newest log entries. Each has a sequence number, counted from 0, which it keeps while older ones are dropped:
 * those from `first` up to but not including `end` are kept.
 */
export class LogStore {
  readonly #limits: StoreLimits;
  readonly #chunks: Chunk[] = [];
  readonly #writers = new Map<string, Writer>();
  #lastWriter: Writer | undefined;
  #first = 0;
  #end = 0;
  #bytes = 0;

  constructor(limits: StoreLimits = defaultLimits) {
    this.#limits = limits;
  }

  /** Also how many entries were dropped to make room. */
  get first(): number {
    return this.#first;
  }

  get end(): number {
    return this.#end;
  }

  get size(): number {
    return this.#end - this.#first;
  }

  append(entry: LogEntry): void {
    let chunk = this.#chunks.at(-1);
    if (!chunk || chunk.full) {
      chunk = new Chunk(this.#end);
      this.#chunks.push(chunk);
    }
    const { service, host, pool, pid } = entry;
    let writer = this.#lastWriter;
    let writerBytes = 0;
    if (writer?.pid !== pid || writer.service !== service || writer.host !== host || writer.pool !== pool) {
      // No name holds a line feed or a tab.
      const key = `${pid}\n${service}\n${host ?? '\t'}\n${pool ?? '\t'}`;
      writer = this.#writers.get(key);
      if (!writer) {
        if (this.#writers.size === maxWriters) this.#writers.clear();
        // A name may be a slice of a whole packet, which the copy lets go.
        writer = structuredClone({ service, host, pool, pid });
        this.#writers.set(key, writer);
        writerBytes = writerOverheadBytes + 2 * key.length;
      }
      this.#lastWriter = writer;
    }
    this.#bytes += chunk.add(entry, writer, writerBytes);
    this.#end++;
    this.#makeRoom();
  }

  /** Undefined once it has been dropped. */
  get(sequence: number): LogEntry | undefined {
    if (sequence < this.#first || sequence >= this.#end) return undefined;
    const chunk = this.chunkOf(sequence);
    return chunk.entry(sequence - chunk.start);
  }

  /** For scanning. `sequence` must be kept. */
  chunkOf(sequence: number): Chunk {
    const chunks = this.#chunks;
    return chunks[bisect(chunks.length, (index) => (chunks[index] as Chunk).end <= sequence)] as Chunk;
  }

  #makeRoom(): void {
    this.#first = Math.max(this.#first, this.#end - this.#limits.entries);
    while (this.#chunks.length > 1) {
      const oldest = this.#chunks[0] as Chunk;
      if (oldest.end > this.#first && this.#bytes <= this.#limits.bytes) return;
      this.#chunks.shift();
      this.#bytes -= oldest.bytes;
      this.#first = Math.max(this.#first, oldest.end);
    }
  }
}
