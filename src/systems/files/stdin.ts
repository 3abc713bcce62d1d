import type { Readable } from 'node:stream';
import { describeError } from '../../errors.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import type { Observation } from '../../model/observation.ts';
import type { Connection, LogRequest } from '../../model/source.ts';
import { LineSplitter } from '../../process/output/lines.ts';
import { LogClock } from '../../process/output/stamps.ts';
import { FileEntries, type FileSettings } from './entries.ts';
import { searchOf, selectFrom } from './history.ts';
import { FileServices } from './services.ts';

/** Entries are given their times this many at once, as the last of them tells their zone. */
const batchEntries = 20_000;
/** A piece this large comes from a backlog, so its lines were not printed just now. */
const backlogBytes = 16_384;
/** How long input may go on before the user is told why nothing is printed. */
const patienceMs = 3000;

/** Reads standard input: to its end for a history, or as a live stream. */
export class StdinConnection implements Connection {
  readonly logsNeverRepeat = true;
  readonly #splitter = new LineSplitter();
  readonly #entries: FileEntries;
  readonly #services: FileServices;
  #ended: Promise<void> | undefined;
  #hasEnded = false;
  #wasPolled = false;
  /** Called when entries are finished. Until someone asks for logs, only a batch of them is kept. */
  #onEntries = (_isFresh: boolean): void => {
    if (this.#entries.finishedCount > batchEntries) this.#entries.take(new LogClock(Date.now()));
  };

  constructor(
    private readonly input: Readable,
    private readonly settings: FileSettings,
  ) {
    this.#entries = new FileEntries(settings, () => this.#onEntries(true));
    this.#services = new FileServices(settings.matcher);
  }

  get notices(): readonly string[] {
    return this.#hasEnded ? ['the input has ended'] : [];
  }

  async ping(): Promise<void> {}

  async poll(): Promise<readonly Observation[]> {
    // The first poll leaves the input alone, so that a caller who wants logs misses none.
    if (this.#wasPolled) this.#read().catch(() => {});
    this.#wasPolled = true;
    const observations = this.#services.observe([this.settings.service]);
    // With no more lines to come, a rate of zero would be false.
    return this.#hasEnded ? new FileServices(this.settings.matcher).observe([this.settings.service]) : observations;
  }

  async readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    const { live } = request;
    if (!live) return this.#readToEnd(request);
    this.#onEntries = (isFresh) => {
      const now = Date.now();
      for (const entry of this.#entries.take(new LogClock(now, isFresh), now)) live(entry);
    };
    void this.#read()
      .catch((error) => request.notice(`the input cannot be read: ${describeError(error)}`))
      .then(request.ended);
    return [];
  }

  close(): void {
    this.input.destroy();
  }

  async #readToEnd(request: LogRequest): Promise<LogEntry[]> {
    const search = searchOf(request);
    let kept: LogEntry[] = [];
    let isWhole = true;
    const keep = (): void => {
      for (const entry of selectFrom(this.#entries.take(new LogClock(Date.now(), isWhole)), search)) kept.push(entry);
      if (kept.length > search.limit + batchEntries) kept = kept.slice(kept.length - search.limit);
    };
    this.#onEntries = () => {
      if (this.#entries.finishedCount < batchEntries) return;
      isWhole = false;
      keep();
    };
    const hint = setTimeout(request.notice, patienceMs, 'reading the input to its end; -f prints entries as they come');
    const alive = setInterval(() => request.progress?.(), patienceMs);
    try {
      await this.#read();
    } finally {
      clearTimeout(hint);
      clearInterval(alive);
    }
    keep();
    return kept.slice(Math.max(0, kept.length - search.limit));
  }

  #read(): Promise<void> {
    this.#ended ??= this.#readAll();
    return this.#ended;
  }

  async #readAll(): Promise<void> {
    const add = (lines: readonly string[]): void => this.#entries.add(lines, this.#services.add(this.settings, lines));
    try {
      for await (const piece of this.input) {
        add(this.#splitter.push(piece));
        this.#onEntries(piece.length < backlogBytes);
      }
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ERR_STREAM_PREMATURE_CLOSE') throw error;
    } finally {
      this.#hasEnded = true;
    }
    add(this.#splitter.end());
    this.#entries.flush();
    this.#onEntries(true);
  }
}
