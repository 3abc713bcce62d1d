import { jobMarks, type LogEntry, levelNames, levels } from '../../model/log-entry.ts';
import { asPid } from '../../process/pid.ts';
import { cleanText } from '../../text/clean.ts';
import { asAmount, asName, type Fields } from '../../text/wire.ts';
import { asTime } from './decode.ts';

/** Entries of one pool, as one item of the Redis stream or one part of a history. */
export type LogBatch = {
  readonly id: string | null;
  /** The number of the first entry among all of that pool. */
  readonly first: number | null;
  /** When it was sent, on the clock that stamped the entries. */
  readonly time: number | null;
  readonly entries: readonly LogEntry[];
};

const batchCharacters = 16_000;
/** What an entry takes besides its message. */
const entryCharacters = 50;

/** Packs entries, which share their host and pool, into JSON texts of a bounded size. */
export function encodeBatches(id: string, first: number, entries: readonly LogEntry[]): string[] {
  const batches: string[] = [];
  for (let start = 0, end = 0; start < entries.length; start = end) {
    for (let size = 0; end < entries.length && size < batchCharacters; end++) {
      size += entryCharacters + (entries[end]?.message.length ?? 0);
    }
    const { host, pool } = entries[start] as LogEntry;
    const rows = entries
      .slice(start, end)
      .map(({ time, level, service, pid, message, job }) => [
        time,
        level,
        service,
        pid,
        message,
        ...(job ? [job] : []),
      ]);
    batches.push(JSON.stringify({ id, host, pool, first: first + start, time: Date.now(), entries: rows }));
  }
  return batches;
}

/** Null when any part of it is malformed. */
export function decodeBatch(fields: Fields | null): LogBatch | null {
  if (!fields || !Array.isArray(fields.entries)) return null;
  const [host, pool] = [asName(fields.host), asName(fields.pool)];
  const entries: LogEntry[] = [];
  for (const row of fields.entries) {
    if (!Array.isArray(row)) return null;
    const [time, service, message] = [asTime(row[0]), asName(row[2]), row[4]];
    if (time === null || service === null || typeof message !== 'string') return null;
    const level = typeof row[1] === 'number' && levelNames[row[1] - 1] ? row[1] : levels.info;
    const job = jobMarks.find((mark) => mark === row[5]);
    entries.push({ time, level, service, host, pool, pid: asPid(row[3]), message: cleanText(message), job });
  }
  return { id: asName(fields.id), first: asAmount(fields.first), time: asTime(fields.time), entries };
}
