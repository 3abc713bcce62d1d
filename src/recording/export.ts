import { UsageError } from '../errors.ts';
import type { LogEntry } from '../model/log-entry.ts';
import { formatDate } from '../text/format.ts';
import { type Excerpt, exportedFile, saveNewFile } from './export-file.ts';
import { markdownOf } from './markdown.ts';
import type { RecordingReader } from './reader.ts';
import type { ExportFormat, TimeRange } from './timeline-types.ts';

/** Logs that a live dashboard holds itself. From `from` on they take the place of the recording's. */
export type LiveLogs = { readonly from: number; within(range: TimeRange, limit: number): LogEntry[] };

/** Cuts a range to what is stored. Throws a UsageError where that leaves nothing. */
export function excerptOf(reader: RecordingReader, asked: TimeRange, live?: LiveLogs): Excerpt {
  const stored = reader.range();
  if (!stored) throw new UsageError('nothing has been recorded yet');
  const first = reader.snapshotAt(asked.from);
  if (!first || first.place.time > asked.to || (first.gap && (reader.step(asked.from, 1) ?? Infinity) > asked.to)) {
    const [from, to] = [stored.from, stored.to].map(formatDate);
    throw new UsageError(`nothing was recorded in that span; the recording goes from ${from} to ${to}`);
  }
  const latest = Math.max(
    ...reader.frames
      .partsNear(asked)
      .slice(-8)
      .map((part) => reader.frames.endOf(part)),
  );
  const range = { from: Math.max(asked.from, stored.from), to: Math.min(asked.to, Math.max(stored.to, latest)) };
  const liveFrom = live?.from ?? Number.POSITIVE_INFINITY;
  return {
    reader,
    range,
    eventRange: { from: asked.from, to: range.to },
    logRange: { from: asked.from, to: Math.min(asked.to, liveFrom - 1) },
    laterLogs: live?.within({ from: Math.max(asked.from, liveFrom), to: asked.to }, Number.POSITIVE_INFINITY) ?? [],
  };
}

export function saveExcerpt(excerpt: Excerpt, path: string, format: ExportFormat): Promise<void> {
  return saveNewFile(path, format === 'markdown' ? [markdownOf(excerpt)] : exportedFile(excerpt));
}
