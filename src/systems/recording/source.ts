import { setImmediate } from 'node:timers/promises';
import type { LogEntry } from '../../model/log-entry.ts';
import type { LogRequest, OpenSource } from '../../model/source.ts';
import { gapsIn } from '../../protocols/recording-format/gaps.ts';
import { logsNewestFirst } from '../../protocols/recording-format/logs.ts';
import { type ListParts, openParts, type Part } from '../../protocols/recording-format/parts.ts';
import type { TimeRange } from '../../protocols/recording-format/records.ts';
import { formatDate } from '../../text/format.ts';

const maxNotices = 20;

/** A quiet stretch in the logs must not hide that nobody was listening. */
function gapNotices(parts: readonly Part[], range: TimeRange): string[] {
  const start = parts.reduce((first, { from }) => Math.min(first, from), Infinity);
  return gapsIn(parts, { from: Math.max(start, range.from), to: range.to })
    .filter(({ from, to }) => from < to && to < Infinity)
    .slice(-maxNotices)
    .map(
      ({ from, to }) => `nothing was recorded from ${formatDate(from)} to ${formatDate(to)}, so entries may be missing`,
    );
}

async function readHistory(parts: ListParts, until: number, request: LogRequest): Promise<LogEntry[]> {
  const { history, search, notice, progress } = request;
  const limit = search?.limit ?? history;
  if (limit === 0) return [];
  // The screen is drawn first.
  await setImmediate();
  const batches: (readonly LogEntry[])[] = [];
  const notices = new Set<string>();
  let count = 0;
  for (const batch of logsNewestFirst(parts(), { from: search?.since ?? -Infinity, to: until })) {
    const entries = search?.select(batch.entries) ?? batch.entries;
    for (const text of batch.notices) notices.add(text);
    batches.push(entries);
    count += entries.length;
    if (count >= limit) break;
    progress?.();
    await setImmediate();
  }
  if (batches.length === 0 && search?.since === undefined) notice('no logs were recorded up to that time');
  for (const text of [...notices].slice(0, maxNotices).reverse()) notice(text);
  const entries = batches
    .reverse()
    .flat()
    .slice(Math.max(0, count - limit));
  const from = (count >= limit ? entries[0]?.time : search?.since) ?? -Infinity;
  for (const text of gapNotices(parts(), { from, to: until })) notice(text);
  return entries;
}

/** Only the logs come this way. The fleet is shown as it was stored, by src/recording/replay.ts. */
export const open: OpenSource = (address, { until = Number.POSITIVE_INFINITY }) => ({
  name: address.label,
  kind: 'recording',
  looksFor: 'a recording',
  async connect() {
    const parts = openParts(address.path);
    return {
      pollMs: 60_000,
      logsNeverRepeat: true,
      poll: async () => [],
      async readLogs(request) {
        const entries = await readHistory(parts, until, request);
        request.ended?.();
        return entries;
      },
      close() {},
    };
  },
});
