import type { LogEntry } from '../../model/log-entry.ts';
import { mergeByTime } from './stamps.ts';

/** The entries at the end of one file, oldest first. With `isCut`, it holds earlier ones that were not read. */
export type StoredFile = { readonly entries: readonly LogEntry[]; readonly isCut: boolean };

/**
 * Merges the files of a keeper by time. A service may print its jobs to one file and its failures to another, so its
 * entries count as jobs only as far back as all of its files were read.
 */
export function mergeStoredFiles(files: readonly StoredFile[]): LogEntry[] {
  const wholeFrom = new Map<string, number>();
  for (const { entries, isCut } of files) {
    const first = isCut ? entries.find(({ job }) => job) : undefined;
    if (first) wholeFrom.set(first.service, Math.max(first.time, wholeFrom.get(first.service) ?? 0));
  }
  return mergeByTime(files.map(({ entries }) => entries)).map((entry) =>
    entry.job && entry.time < (wholeFrom.get(entry.service) ?? 0) ? { ...entry, job: undefined } : entry,
  );
}
