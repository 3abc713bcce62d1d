import { fairShare, markBytes, noBytes, tooFast } from '../../../../process/output/chunk.ts';
import type { Client } from '../client.ts';
import { readSizes } from '../log-sizes.ts';
import { type Chunk, cursorAfter, type LogFile, type Wanted } from './files.ts';
import { badByte, Range, readRanges } from './ranges.ts';

/** The most that one read takes, over all files. */
export const rpcBytes = 4 * 2 ** 20;

/** On a thin link a read takes only what comes through in this time, so that the figures stay live. */
const readSec = 3;
const leastBytes = 2 ** 16;

type Attempt = { readonly wanted: Wanted; readonly size: number; readonly gap: string | null };

function firstOffset({ wanted: { cursor, limit }, size }: Attempt): number {
  return Math.max(cursor?.offset ?? 0, size - limit);
}

function withinLimit(client: Client, attempts: readonly Attempt[]): Attempt[] {
  const share = fairShare(
    attempts.map((attempt) => attempt.size - firstOffset(attempt)),
    Math.floor(Math.min(rpcBytes, Math.max(leastBytes, client.bytesPerSec * readSec))),
  );
  return attempts.map((attempt) => ({
    ...attempt,
    wanted: { ...attempt.wanted, limit: Math.min(attempt.wanted.limit, share) },
  }));
}

/** Reads each file's new bytes, with those of its mark. Gives the attempts whose file turned out to be another. */
async function readNew(client: Client, attempts: readonly Attempt[], chunks: Map<LogFile, Chunk>): Promise<Attempt[]> {
  const ranges = attempts.map((attempt) => {
    const { file, cursor } = attempt.wanted;
    const from = firstOffset(attempt);
    return new Range(
      file,
      from - (from === cursor?.offset ? cursor.mark.length : Math.min(from, markBytes)),
      attempt.size,
    );
  });
  await readRanges(client, ranges);
  return attempts.filter((attempt, at) => {
    const { file, cursor } = attempt.wanted;
    const range = ranges[at] as Range;
    const from = firstOffset(attempt);
    const skipped = cursor ? from - cursor.offset : 0;
    if (range.broken) return false;
    const mark = range.bytes.subarray(0, from - range.from);
    if (from === cursor?.offset && !range.garbled && !mark.equals(cursor.mark)) return true;
    const missed = skipped > 0 ? tooFast(skipped) : attempt.gap;
    // The file may end in the middle of a character, which is left for the next read.
    let end = range.bytes.length;
    while (end > Math.max(mark.length, range.bytes.length - 3) && range.bytes[end - 1] === badByte) end--;
    const whole = range.bytes.subarray(0, end);
    chunks.set(file, {
      bytes: whole.subarray(mark.length),
      cursor: cursorAfter(range.garbled ? noBytes : whole.subarray(whole.lastIndexOf(badByte) + 1), range.from + end),
      midLine: from > 0 && from !== cursor?.offset,
      gap: range.garbled ? 'it holds so much that is not UTF-8 that parts were skipped' : missed,
      skipped,
      writtenAt: null,
    });
    return false;
  });
}

function fromStart({ wanted, size }: Attempt): Attempt {
  const gap = 'it was rotated or emptied, and Supervisord does not serve the last lines of the old file';
  return { wanted: { ...wanted, cursor: cursorAfter(noBytes, 0) }, size, gap };
}

/** Reads logs through Supervisord, by byte offsets. A file with nothing new is left out. */
export async function readOverRpc(client: Client, files: readonly Wanted[]): Promise<Map<LogFile, Chunk>> {
  if (files.length === 0) return new Map();
  const sizes = await readSizes(client, files);
  const attempts = files.flatMap((wanted, at): Attempt[] => {
    const size = sizes[at] ?? null;
    if (size === null || size === wanted.cursor?.offset) return [];
    const attempt = { wanted, size, gap: null };
    return [size < (wanted.cursor?.offset ?? 0) ? fromStart(attempt) : attempt];
  });
  const chunks = new Map<LogFile, Chunk>();
  const rotated = await readNew(client, withinLimit(client, attempts), chunks);
  await readNew(client, withinLimit(client, rotated.map(fromStart)), chunks);
  return chunks;
}
