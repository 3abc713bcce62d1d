import type { LogEntry } from '../../model/log-entry.ts';
import { anyOf, closingLine, frameLine, traceLine } from '../../process/output/formats.ts';
import { readWriterPrefix } from '../../process/output/header.ts';
import { LineSplitter } from '../../process/output/lines.ts';
import { parseLine } from '../../process/output/parse.ts';
import { LogClock } from '../../process/output/stamps.ts';
import { cleanText } from '../../text/clean.ts';
import type { StoredPart } from './disks.ts';
import { FileEntries, type FileSettings } from './entries.ts';

/** As text, a larger block would get memory of its own, which is slower. */
const blockBytes = 96_000;
/** One read goes on until it has this many entries or blocks. */
const batch = { entries: 500, blocks: 32 } as const;
/** Of a longer line, the rest is left out. */
const maxLineBytes = 2 ** 24;
/** How many lines are looked through for the start of an entry. */
const maxEntryLines = 300;
/** With more matches than this, it is quicker to parse a whole block. */
const maxHits = 200;
/** The commonest starts of an entry, which need no parsing. */
const plainStart = /\[?\d{4}-\d\d-\d\d[T ]\d[\d:.,]+[\] Z]\s*[A-Z[|-]|\{"/y;
const continuation = anyOf(/^\s|^$/, frameLine, traceLine, closingLine);

/** The line that begins at `start`, without its writer's prefix. `text` has one character for each byte. */
function lineAt(text: string, start: number): string {
  const end = text.indexOf('\n', start);
  const line = cleanText(text.slice(start, end < 0 ? undefined : end)).trimEnd();
  return line.slice(readWriterPrefix(line)?.text.length);
}

/** Where an entry begins, at the line `from` or the nearest in that direction. A line that a logger printed is surest. */
function entryStart(text: string, from: number, direction: 1 | -1): number | null {
  let likely: number | null = null;
  for (let [at, lines] = [from, 0]; lines < maxEntryLines && at < text.length; lines++) {
    plainStart.lastIndex = at;
    if (plainStart.test(text)) return at;
    const line = lineAt(text, at);
    const { stamp, isLogged } = parseLine(line);
    const goesOn = continuation.test(line);
    if ((stamp && !frameLine.test(line)) || (isLogged && !goesOn) || (at === 0 && direction < 0)) return at;
    if (!goesOn && lines > 2) likely ??= at;
    at = direction > 0 ? text.indexOf('\n', at) + 1 || text.length : at < 2 ? 0 : text.lastIndexOf('\n', at - 2) + 1;
  }
  return likely;
}

/** The stretches of a block that hold its first entry and those that `wanted` matches. */
function stretchesAround(text: string, wanted: RegExp): [from: number, to: number][] {
  const endOfEntry = (at: number): number =>
    entryStart(text, text.indexOf('\n', at) + 1 || text.length, 1) ?? text.length;
  const stretches: [number, number][] = [[0, endOfEntry(0)]];
  const hits = new RegExp(wanted, 'gi');
  for (let last = stretches[0] as [number, number]; stretches.length <= maxHits; last = stretches.at(-1) ?? last) {
    hits.lastIndex = last[1];
    const hit = hits.exec(text)?.index;
    if (hit === undefined) return stretches;
    const from = entryStart(text, text.lastIndexOf('\n', hit) + 1, -1) ?? last[1];
    stretches.push([Math.max(from, last[1]), endOfEntry(hit)]);
  }
  return [[0, text.length]];
}

/** Reads a file's entries from its end towards its start, so that only as much is read as is needed. */
export class BackwardReader {
  readonly clock: LogClock;
  /** The time of the earliest entry read. */
  reached = Number.POSITIVE_INFINITY;
  readonly #entries: FileEntries;
  /** Where the last block began. */
  #offset: number;
  /** Where the entries that have been read begin. */
  #end: number;

  /** With `leavesUnfinished`, a last line that has no line feed yet is left to the follower. */
  constructor(
    private readonly part: StoredPart,
    settings: FileSettings,
    private readonly leavesUnfinished: boolean,
  ) {
    this.clock = new LogClock(part.writtenAt);
    this.#entries = new FileEntries(settings);
    this.#offset = part.end;
    this.#end = part.end;
  }

  get done(): boolean {
    return this.#offset === 0;
  }

  /** Gets the next block from another machine. Several readers can do that in one round trip. */
  async fetch(): Promise<void> {
    await this.part.fetch?.(this.#nextOffset(), this.#end);
  }

  /** The next entries, oldest first. Most of those that a `required` regex rules out are left out. */
  async read(required: readonly RegExp[]): Promise<LogEntry[]> {
    let entries: LogEntry[] = [];
    for (let blocks = 0; !this.done && blocks < batch.blocks && entries.length < batch.entries; blocks++) {
      await this.fetch();
      entries = this.#readBlock(required).concat(entries);
    }
    this.reached = entries[0]?.time ?? this.reached;
    return entries;
  }

  #readBlock(required: readonly RegExp[]): LogEntry[] {
    const isLast = this.#end === this.part.end;
    this.#offset = this.#nextOffset();
    const block = this.part.read(this.#offset, this.#end);
    const text = block.toString('latin1');
    const secondLine = text.indexOf('\n') + 1 || text.length;
    const from = this.done ? 0 : (entryStart(text, secondLine, 1) ?? secondLine);
    const to = isLast && this.leavesUnfinished ? text.lastIndexOf('\n') + 1 : text.length;
    this.#end = this.#offset + Math.min(from, maxLineBytes);
    const own = text.slice(from, to);
    // The last entries of a file tell its zone, so they are always read.
    const wanted = isLast ? undefined : (required.slice(0, -1).find((regex) => !regex.test(own)) ?? required.at(-1));
    const splitter = new LineSplitter();
    const stretches = wanted ? stretchesAround(own, wanted) : [[0, own.length] as const];
    const lines = stretches.flatMap(([first, last]) => splitter.push(block.subarray(from + first, from + last)));
    this.#entries.add(lines.concat(splitter.end()));
    this.#entries.flush();
    return this.#entries.take(this.clock);
  }

  /** A block reaches further back the longer the line that it is in. */
  #nextOffset(): number {
    return Math.max(0, this.#offset - Math.max(blockBytes, this.#end - this.#offset));
  }
}
