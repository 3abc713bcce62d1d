import { getOrAdd } from '../../collections.ts';
import { type LogEntry, levels } from '../../model/log-entry.ts';
import { LiveAssembler, type OutputEntry } from '../../process/output/entries.ts';
import { readWriterPrefix } from '../../process/output/header.ts';
import type { OutputMatcher } from '../../process/output/patterns.ts';
import type { LogClock } from '../../process/output/stamps.ts';

/** What is known of a file's entries before any is read. */
export type FileSettings = {
  readonly service: string;
  readonly host: string;
  readonly matcher: OutputMatcher;
  /** How far the clock of its machine, which its stamps and its time of writing are on, is ahead of ours. */
  aheadMs(): number;
};

/** Longer than two polls. */
const traceWaitMs = 1000;
const maxWriters = 1000;

/** Turns the lines of one file into entries. Where each line names its writer, the writers are kept apart. */
export class FileEntries {
  readonly #writers = new Map<string, LiveAssembler>();
  /** Their `readAt` is the number of their first line. */
  #finished: OutputEntry[] = [];
  #lineNumber = 0;

  /** `onLate` is called when a pause has ended an entry. Without it, the caller ends them with `flush`. */
  constructor(
    private readonly settings: FileSettings,
    private readonly onLate?: () => void,
  ) {}

  add(lines: readonly string[], marks: Uint8Array | null = this.settings.matcher.match(lines)): void {
    const used = new Set<LiveAssembler>();
    const makeAssembler = (): LiveAssembler =>
      new LiveAssembler((entry) => this.#finished.push(entry), traceWaitMs, this.onLate);
    for (const [at, line] of lines.entries()) {
      const prefix = readWriterPrefix(line);
      const assembler = getOrAdd(this.#writers, prefix?.writer ?? '', makeAssembler);
      const text = prefix ? line.slice(prefix.text.length) : line;
      assembler.add(text, marks?.[at] ?? 0, this.#lineNumber++, prefix);
      used.add(assembler);
    }
    if (this.onLate) for (const assembler of used) assembler.flushAfterPause();
    if (this.#writers.size <= maxWriters) return;
    this.flush();
    this.#writers.clear();
  }

  flush(): void {
    for (const assembler of this.#writers.values()) assembler.flush();
  }

  get finishedCount(): number {
    return this.#finished.length;
  }

  /** The entries that have been finished since the last call. With `liveAt`, those that print no time get that. */
  take(clock: LogClock, liveAt?: number): LogEntry[] {
    const finished = this.#finished.sort((a, b) => a.readAt - b.readAt);
    const times = clock.timesOf(finished);
    const { service, host: ownHost } = this.settings;
    const aheadMs = this.settings.aheadMs();
    this.#finished = [];
    return finished.map(({ stamp, level, host, pid, message }, at) => ({
      time: (stamp || liveAt === undefined ? (times[at] as number) : liveAt) - aheadMs,
      level: level ?? levels.info,
      service,
      host: host ?? ownHost,
      pool: null,
      pid,
      message,
    }));
  }
}
