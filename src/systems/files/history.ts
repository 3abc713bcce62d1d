import { setImmediate as nextTurn } from 'node:timers/promises';
import type { LogEntry } from '../../model/log-entry.ts';
import type { LogRequest, LogSearchRequest } from '../../model/source.ts';
import { mergeByTime } from '../../process/output/stamps.ts';
import type { BackwardReader } from './backward-reader.ts';

/** How long reading may keep the event loop waiting. */
const sliceMs = 10;

export function searchOf({ search, history }: LogRequest): LogSearchRequest {
  return search ?? { limit: history, required: [], select: (entries) => [...entries] };
}

/** The entries that the search keeps. A few of many are copied, since each is a slice that keeps its whole block alive. */
export function selectFrom(entries: readonly LogEntry[], search: LogSearchRequest): LogEntry[] {
  const selected = search.select(entries);
  return selected.length < entries.length / 2 || search.required.length > 0 ? structuredClone(selected) : selected;
}

/** The last entries of several files that a request wants. It always reads on in the file that has got least far back. */
export async function readHistory(
  readers: readonly BackwardReader[],
  request: LogRequest,
  signal: AbortSignal,
): Promise<LogEntry[]> {
  const search = searchOf(request);
  const { limit, required, since = Number.NEGATIVE_INFINITY } = search;
  const files = readers.map((reader) => ({ reader, blocks: [] as LogEntry[][], count: 0, isPastSince: false }));
  const merged = (): LogEntry[] => mergeByTime(files.map(({ blocks }) => blocks.toReversed().flat())).slice(-limit);
  /** Entries from before this time are not among the last `limit`. */
  let cutoff = Number.NEGATIVE_INFINITY;
  let [count, countAtNextCutoff] = [0, limit];
  if (limit > 0) await Promise.all(readers.map((reader) => reader.fetch()));
  let sliceEnd = performance.now() + sliceMs;
  for (;;) {
    const open = files.filter(
      ({ reader, count, isPastSince }) => !reader.done && !isPastSince && count < limit && reader.reached >= cutoff,
    );
    if (open.length === 0) return limit > 0 ? merged() : [];
    const file = open.reduce((best, next) => (next.reader.reached > best.reader.reached ? next : best));
    const wasPastSince = file.reader.reached < since;
    const entries = await file.reader.read(required);
    // One early time may be a stray.
    file.isPastSince = wasPastSince && entries.every(({ time }) => time < since);
    const selected = selectFrom(entries, search);
    file.blocks.push(selected);
    file.count += selected.length;
    count += selected.length;
    if (count >= countAtNextCutoff && files.length > 1) {
      cutoff = merged()[0]?.time ?? cutoff;
      countAtNextCutoff = 2 * count;
    }
    if (performance.now() < sliceEnd) continue;
    request.progress?.();
    await nextTurn();
    signal.throwIfAborted();
    sliceEnd = performance.now() + sliceMs;
  }
}
