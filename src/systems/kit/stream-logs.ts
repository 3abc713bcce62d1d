import { getOrAdd, groupBy } from '../../collections.ts';
import { type LogEntry, levels } from '../../model/log-entry.ts';
import { EntryAssembler, LiveAssembler, type OutputEntry } from '../../process/output/entries.ts';
import { mergeByTime } from '../../process/output/stamps.ts';
import type { Matchers } from './output-matchers.ts';
import type { Writer } from './stream-counts.ts';

export type LogWriter = Writer & Pick<LogEntry, 'host' | 'pool' | 'pid'>;

/** A cleaned line, as a LineSplitter gives it, with the time that its keeper gave it, on our clock. */
export type TimedLine = {
  readonly writer: LogWriter;
  readonly text: string;
  readonly time: number;
  /** For an entry that names no level itself: `levels.warning` on stderr. Info unless given. */
  readonly level?: number;
};

/** The lines of a stack trace are printed together, but may cross the link apart. */
const traceWaitMs = 400;
/** Streams that have been silent are let go of once there are this many. */
const mostStreams = 2000;

function streamOf({ writer, level }: TimedLine): string {
  return `${writer.id} ${writer.pid} ${level}`;
}

function entryMaker({ writer, level: usual = levels.info }: TimedLine): (entry: OutputEntry) => LogEntry {
  const { service, host, pool, pid } = writer;
  return ({ readAt, level, message, job }) => ({
    time: readAt,
    level: level ?? usual,
    service,
    host,
    pool,
    pid,
    message,
    job,
  });
}

function addTo(assembler: EntryAssembler, matchers: Matchers, lines: readonly TimedLine[]): void {
  const marks = matchers.for(lines[0]?.writer.command)?.match(lines.map(({ text }) => text));
  for (const [at, { text, time }] of lines.entries()) assembler.add(text, marks?.[at] ?? 0, time);
}

/** The entries of lines that a keeper has stored, oldest first. The lines may be of many writers. */
export function storedEntries(matchers: Matchers, lines: readonly TimedLine[]): LogEntry[] {
  const lists = Array.from(groupBy(lines, streamOf).values(), (own) => {
    const entries: LogEntry[] = [];
    const toEntry = entryMaker(own[0] as TimedLine);
    const assembler = new EntryAssembler((entry) => entries.push(toEntry(entry)));
    addTo(assembler, matchers, own);
    assembler.flush();
    return entries;
  });
  return mergeByTime(lists);
}

/** Joins the lines of many writers into entries as they are printed. */
export class LiveEntries {
  readonly #assemblers = new Map<string, LiveAssembler>();

  constructor(
    private readonly matchers: Matchers,
    private readonly emit: (entry: LogEntry) => void,
  ) {}

  add(lines: readonly TimedLine[]): void {
    if (this.#assemblers.size > mostStreams) this.flush();
    for (const [stream, own] of groupBy(lines, streamOf)) {
      const assembler = getOrAdd(this.#assemblers, stream, () => {
        const toEntry = entryMaker(own[0] as TimedLine);
        return new LiveAssembler((entry) => this.emit(toEntry(entry)), traceWaitMs);
      });
      addTo(assembler, this.matchers, own);
      assembler.flushAfterPause();
    }
  }

  /** Gives the entries that are waiting for further lines. */
  flush(): void {
    for (const assembler of this.#assemblers.values()) assembler.flush();
    this.#assemblers.clear();
  }
}
