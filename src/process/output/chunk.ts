import { formatBytes } from '../../text/format.ts';

/** What one read of a growing file gave. */
export type Chunk = {
  readonly bytes: Buffer;
  /** The bytes may begin in the middle of a line. */
  readonly midLine: boolean;
  /** What was missed before them, as a phrase. */
  readonly gap: string | null;
  /** How many bytes of that are known to have been passed over. */
  readonly skipped: number;
  /** When the file was last written, where that is known. */
  readonly writtenAt: number | null;
};

/** A reader keeps this many of the bytes before its offset. A file without them there was emptied or replaced. */
export const markBytes = 48;
export const noBytes: Buffer = Buffer.alloc(0);

export function tooFast(bytes: number): string {
  return `${formatBytes(bytes)} came too fast and were skipped`;
}

/** The most that each may have so that all fit in `total`. What a small one leaves goes to the large ones. */
export function fairShare(sizes: readonly number[], total: number): number {
  let left = total;
  for (const [at, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (sizes.length - at));
    if (size > share) return share;
    left -= size;
  }
  return Number.POSITIVE_INFINITY;
}

/** Goes back over at most `limit` line feeds. Gives how many there were, and where the earliest is. */
function lastLineFeeds(bytes: Buffer, limit: number): { count: number; at: number } {
  let count = 0;
  let at = bytes.length;
  for (let next = bytes.lastIndexOf(10); next >= 0 && count < limit; count++) {
    at = next;
    next = at > 0 ? bytes.lastIndexOf(10, at - 1) : -1;
  }
  return { count, at };
}

/** A line costs memory however short it is, so the chunks lose their oldest lines until all fit in `total`. */
export function limitLines<Key>(chunks: Map<Key, Chunk>, total: number, isPast: boolean): void {
  const all = [...chunks];
  if (all.reduce((sum, [, { bytes }]) => sum + bytes.length, 0) <= total) return;
  const counts = all.map(([, { bytes }]) => lastLineFeeds(bytes, total + 1).count);
  const share = fairShare(counts, total);
  for (const [index, [key, chunk]] of all.entries()) {
    if ((counts[index] as number) <= share) continue;
    const bytes = chunk.bytes.subarray(lastLineFeeds(chunk.bytes, share + 1).at);
    const gap = isPast ? chunk.gap : tooFast(chunk.bytes.length - bytes.length + chunk.skipped);
    chunks.set(key, { ...chunk, bytes, midLine: true, gap });
  }
}
