import { setImmediate } from 'node:timers/promises';
import type { LogEntry } from '../../model/log-entry.ts';
import type { LogRequest, OpenSource } from '../../model/source.ts';
import { logsNewestFirst } from '../../protocols/recording-format/logs.ts';
import { type ListParts, openParts } from '../../protocols/recording-format/parts.ts';

async function readHistory(parts: ListParts, until: number, request: LogRequest): Promise<LogEntry[]> {
  const { history, search, notice, progress } = request;
  const limit = search?.limit ?? history;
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
  for (const text of [...notices].slice(0, 20).reverse()) notice(text);
  return batches
    .reverse()
    .flat()
    .slice(Math.max(0, count - limit));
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
