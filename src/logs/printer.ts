import type { Writable } from 'node:stream';
import { inBatches } from '../collections.ts';
import type { LogEntry } from '../model/log-entry.ts';
import { plural } from '../text/format.ts';
import type { LogFilter } from './filter.ts';
import { jsonLine, type LineStyle, textLines } from './line.ts';
import { PatternIds } from './pattern-ids.ts';

type PrinterOptions = LineStyle & {
  readonly output: Writable;
  readonly filter: LogFilter;
  readonly json: boolean;
  /** How many of a history's matches to print. */
  readonly number: number;
  readonly notice: (text: string) => void;
  /** A regex ran away. */
  readonly onError: (error: unknown) => void;
};

/** Entries are filtered and written in batches: each write and each guarded regex has a fixed cost. */
const batchMs = 10;
const batchCharacters = 131_072;
/** What a line takes besides its message, roughly. */
const lineCharacters = 100;
const writeEntries = 256;
/** How far a reader may fall behind before live entries are counted instead of kept. */
const maxBacklogBytes = 16 * 1024 * 1024;

/** Filters entries and writes them to a stream, in bounded memory however slowly that is read. */
export class LogPrinter {
  readonly #options: PrinterOptions;
  readonly #textLine: ReturnType<typeof textLines>;
  readonly #patternIds: PatternIds | null;
  readonly #pending: LogEntry[] = [];
  #pendingCharacters = 0;
  #timer: NodeJS.Timeout | undefined;
  #missed = 0;
  /** A history is never cut, and what waits of it is not held against the reader. */
  #historyBytes = 0;

  constructor(options: PrinterOptions) {
    this.#options = options;
    this.#textLine = textLines(options);
    this.#patternIds = options.json && options.verbose ? new PatternIds() : null;
    options.output.on('drain', () => {
      this.#historyBytes = 0;
      this.#reportMissed();
    });
  }

  history(entries: readonly LogEntry[]): void {
    this.flush();
    this.#attempt(() => {
      const { filter, number, output } = this.#options;
      const matches = filter.select(entries);
      this.#write(matches.slice(Math.max(0, matches.length - number)));
      this.#historyBytes = output.writableLength;
    });
  }

  entry(entry: LogEntry): void {
    this.#pending.push(entry);
    this.#pendingCharacters += lineCharacters + entry.message.length;
    if (this.#pendingCharacters >= batchCharacters) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), batchMs);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const entries = this.#pending.splice(0);
    this.#pendingCharacters = 0;
    this.#attempt(() => {
      const { filter, output } = this.#options;
      const matches = filter.select(entries);
      // Once behind, it skips until the reader has caught up: one gap is easier to read than many.
      if (this.#missed > 0 || output.writableLength > maxBacklogBytes + this.#historyBytes)
        this.#missed += matches.length;
      else this.#write(matches);
    });
  }

  close(): void {
    this.flush();
    this.#reportMissed();
  }

  #reportMissed(): void {
    const missed = this.#missed;
    this.#missed = 0;
    if (missed > 0)
      this.#options.notice(`missed ${plural(missed, 'entry', 'entries')}: the output was not read fast enough`);
  }

  #attempt(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.#options.onError(error);
    }
  }

  #write(entries: readonly LogEntry[]): void {
    const { output, filter, json, colour } = this.#options;
    const ids = this.#patternIds?.of(entries);
    for (const [number, batch] of inBatches(entries, writeEntries).entries()) {
      const ranges = colour && !json ? filter.ranges(batch.map((entry) => entry.message)) : [];
      const lines = batch.map((entry, index) =>
        json ? jsonLine(entry, ids?.[number * writeEntries + index]) : this.#textLine(entry, ranges[index]),
      );
      output.write(Buffer.from(lines.join('')));
    }
  }
}
