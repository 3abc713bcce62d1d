import { getOrAdd } from '../../collections.ts';
import { type LogEntry, levelNames } from '../../model/log-entry.ts';
import { maskSecrets } from '../../text/mask-values.ts';
import { longestPartMs, type Part } from './parts.ts';
import { type Chain, ChainEncoder, RecordIndex, type TimeRange } from './records.ts';

type Writer = readonly [service: string, host: string | null, pool: string | null, pid: number | null];

/** One record's entries, in columns. Each time is counted from the one before, and the first from 0. */
type LogColumns = {
  readonly writers: readonly Writer[];
  readonly writer: readonly number[];
  readonly time: readonly number[];
  readonly level: readonly number[];
  readonly message: readonly string[];
  readonly notices?: readonly string[];
};

export type LogBatch = { readonly entries: readonly LogEntry[]; readonly notices: readonly string[] };

/** To read any entry is to decode its whole chain. */
const chainLimits = { bytes: 512 * 1024, records: 256 };
const batchCharacters = 256 * 1024;

/** Gathers entries into the records of one file. Passwords in them are masked. */
export class LogEncoder {
  #entries: LogEntry[] = [];
  #notices: string[] = [];
  #characters = 0;
  #chain = new ChainEncoder('L');

  /** True when it is time to `take`. */
  add(entry: LogEntry): boolean {
    this.#entries.push(entry);
    this.#characters += entry.message.length + 20;
    return this.#characters >= batchCharacters;
  }

  /** Something that a reader of these entries should know, such as that some were missed. */
  addNotice(text: string): void {
    this.#notices.push(text);
  }

  /** The next record will not depend on any before it. */
  beginFile(): void {
    this.#chain = new ChainEncoder('L');
  }

  /** The record of what has been added, if anything was. */
  take(now: number): Buffer | null {
    const [entries, notices] = [this.#entries, this.#notices];
    if (entries.length + notices.length === 0) return null;
    [this.#entries, this.#notices, this.#characters] = [[], [], 0];
    const writers: Writer[] = [];
    const indexes = new Map<string, number>();
    const times = entries.map(({ time }) => Math.round(time));
    const columns: LogColumns = {
      writers,
      writer: entries.map(({ service, host, pool, pid }) => {
        const key = `${pid}\n${service}\n${host ?? '\0'}\n${pool ?? '\0'}`;
        if (!indexes.has(key)) indexes.set(key, writers.push([service, host, pool, pid]) - 1);
        return indexes.get(key) as number;
      }),
      time: times.map((time, at) => time - (times[at - 1] ?? 0)),
      level: entries.map(({ level }) => level),
      message: entries.map(({ message }) => maskSecrets(message, 'prose')),
      notices: notices.length > 0 ? notices.map((text) => maskSecrets(text, 'prose')) : undefined,
    };
    if (this.#chain.textBytes >= chainLimits.bytes || this.#chain.records >= chainLimits.records) this.beginFile();
    const range = times.length > 0 ? { from: Math.min(...times), to: Math.max(...times) } : { from: now, to: now };
    return this.#chain.encode(range, columns);
  }
}

function textOrNull(value: unknown): string | null {
  return typeof value === 'string' ? value : null;
}

function readColumns(value: unknown): LogBatch {
  const columns = value as LogColumns;
  const writers = columns.writers.map(([service, host, pool, pid]) => ({
    service: String(service),
    host: textOrNull(host),
    pool: textOrNull(pool),
    pid: typeof pid === 'number' ? pid : null,
  }));
  let time = 0;
  const entries = columns.message.map((message, at): LogEntry => {
    const [writer, level = 0] = [writers[columns.writer[at] as number], columns.level[at]];
    time += columns.time[at] as number;
    if (!writer || typeof message !== 'string' || !Number.isSafeInteger(time) || !levelNames[level - 1])
      throw new TypeError('not a log entry');
    return { time, level, service: writer.service, host: writer.host, pool: writer.pool, pid: writer.pid, message };
  });
  return { entries, notices: columns.notices?.map(String) ?? [] };
}

function within(batches: readonly LogBatch[], chain: Chain, { from, to }: TimeRange): LogBatch {
  const [entries, notices]: [LogEntry[], string[]] = [[], []];
  for (const [at, batch] of batches.entries()) {
    const record = chain.records[at] as TimeRange;
    if (record.from > to || record.to < from) continue;
    for (const text of batch.notices) notices.push(text);
    for (const entry of batch.entries) if (entry.time >= from && entry.time <= to) entries.push(entry);
  }
  if (batches.length < chain.records.length) notices.push('some entries are left out, as their file is damaged');
  return { entries, notices };
}

/** The entries and notices of one chain that lie in a range. */
export function decodeLogs(index: RecordIndex, chain: Chain, range: TimeRange): LogBatch {
  return within([...index.values(chain, readColumns)], chain, range);
}

/** Keeps what one reading decoded for the next, since a step in time needs nearly the same again. */
export class LogCache {
  #earlier = new Map<object, unknown>();
  #used = new Map<object, unknown>();

  beginReading(): void {
    [this.#earlier, this.#used] = [this.#used, new Map()];
  }

  get<T>(key: object, make: () => T): T {
    return getOrAdd(this.#used, key, () => this.#earlier.get(key) ?? make()) as T;
  }
}

/** An entry's time may be this far from that of its arrival. */
const skewMs = 600_000;

/** The parts that may hold entries of a range. The first one after it counts, as a recorder begins with what it missed. */
export function partsWithLogs(parts: readonly Part[], range: TimeRange): Part[] {
  return parts.filter(
    ({ from }, at) =>
      from + longestPartMs + skewMs >= range.from && Math.min(from, parts[at - 1]?.from ?? 0) <= range.to + skewMs,
  );
}

/** The logs of a range, a batch at a time. The newest batch comes first, and within a batch the oldest entry. */
export function* logsNewestFirst(parts: readonly Part[], range: TimeRange, cache?: LogCache): Generator<LogBatch> {
  const kept = <T>(key: object, make: () => T): T => cache?.get(key, make) ?? make();
  cache?.beginReading();
  for (const { from, files } of partsWithLogs(parts, range).reverse()) {
    const file = files.logs;
    if (!file?.size()) {
      if (files.fleet && from >= range.from && from <= range.to) yield { entries: [], notices: [removedNotice] };
      continue;
    }
    const index = kept(file, () => new RecordIndex(file));
    for (const chain of index.chains().toReversed()) {
      if (chain.from > range.to || chain.to < range.from) continue;
      // A chain may grow, so it is known by its last record.
      const batches = kept(chain.records.at(-1) as object, () => [...index.values(chain, readColumns)]);
      yield within(batches, chain, range);
    }
  }
}

const removedNotice = 'older logs were removed, to keep the recording to its size';
