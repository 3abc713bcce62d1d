import { closeSync, fstatSync, openSync, readSync, type Stats, statSync } from 'node:fs';
import { type Chunk, type Cursor, cursorAfter, markBytes, noBytes, tooFast, type Wanted } from './files.ts';

type Part = { readonly path: string; readonly stat: Stats; readonly from: number };

/** Thrown when a file is rotated while it is being read. */
class Moved extends Error {}

function readRange({ path, stat }: Part, from: number, to: number): Buffer {
  if (to <= from) return noBytes;
  const handle = openSync(path, 'r');
  try {
    const bytes = Buffer.allocUnsafe(to - from);
    if (fstatSync(handle).ino !== stat.ino || readSync(handle, bytes, 0, to - from, from) < to - from)
      throw new Moved();
    return bytes;
  } finally {
    closeSync(handle);
  }
}

function holds(part: Part, { offset, mark, inode }: Cursor): boolean {
  if (part.stat.size < offset || inode !== part.stat.ino) return false;
  return readRange(part, offset - mark.length, offset).equals(mark);
}

/** The file and its rotated copies, newest first, back to the one that holds the cursor or fills the limit. */
function findParts(
  { file, cursor, limit }: Wanted,
  stat: Stats,
): { parts: Part[]; gap: string | null; skipped?: number } {
  const parts: Part[] = [];
  let size = 0;
  for (let part: Part | undefined = { path: file.path, stat, from: 0 }; part; ) {
    const found = cursor !== null && holds(part, cursor);
    const from = found ? cursor.offset : 0;
    size += part.stat.size - from;
    parts.push({ ...part, from: from + Math.max(0, size - limit) });
    if (size > limit && (found || !cursor)) {
      return { parts, gap: cursor && tooFast(size - limit), skipped: size - limit };
    }
    if (found) return { parts, gap: null };
    const path: string = `${file.path}.${parts.length}`;
    const older = statSync(path, { throwIfNoEntry: false });
    part = older?.isFile() ? { path, stat: older, from: 0 } : undefined;
  }
  if (!cursor) return { parts, gap: null };
  // The rotated copies may be older than the cursor, so only the present file is sure to be new.
  const gap = cursor.inode === undefined ? null : 'it was emptied or rotated away, so lines may be missing';
  return { parts: parts.slice(0, 1), gap };
}

/**
 * Each slot rotates a shared file by itself, and the others go on writing to what is then a copy.
 * Gives what has been added to the copies outside `parts`, and the sizes of all of them.
 */
function readCopies(
  { file, cursor, limit }: Wanted,
  parts: readonly Part[],
): { late: Buffer[]; copies: Map<number, number> } {
  const copies = new Map(parts.slice(1).map(({ stat }) => [stat.ino, stat.size]));
  const late: Buffer[] = [];
  for (let number = parts.length; file.slots.length > 1; number++) {
    const path = `${file.path}.${number}`;
    const stat = statSync(path, { throwIfNoEntry: false });
    if (!stat?.isFile()) break;
    const from = Math.max(cursor?.copies?.get(stat.ino) ?? stat.size, stat.size - limit);
    late.push(readRange({ path, stat, from }, from, stat.size));
    copies.set(stat.ino, stat.size);
  }
  return { late, copies };
}

function read(wanted: Wanted, stat: Stats): Chunk {
  const { parts, gap, skipped = 0 } = findParts(wanted, stat);
  const kept = parts.filter((part, at) => at === 0 || part.from < part.stat.size);
  const bytes = Buffer.concat(kept.map((part) => readRange(part, part.from, part.stat.size)).reverse());
  const { late, copies } = readCopies(wanted, parts);
  // A rotation in the meantime has shifted the copies' names.
  if (copies.size > 0 && statSync(wanted.file.path).ino !== stat.ino) throw new Moved();
  const newest = parts[0] as Part;
  const end = bytes.length >= markBytes ? bytes : readRange(newest, Math.max(0, stat.size - markBytes), stat.size);
  return {
    bytes: late.length > 0 ? Buffer.concat([...late, bytes]) : bytes,
    cursor: { ...cursorAfter(end, stat.size), inode: stat.ino, changedAt: stat.mtimeMs, copies },
    midLine: (gap !== null || !wanted.cursor) && (kept.at(-1) as Part).from > 0,
    gap,
    skipped,
    writtenAt: Math.round(stat.mtimeMs),
  };
}

/**
 * Reads a log on this machine. Unlike Supervisord's calls, this reaches the lines that a rotation has just
 * moved away. Null when there is nothing new, or nothing can be read just now.
 */
export function readFromDisk(wanted: Wanted): Chunk | null {
  const { file, cursor } = wanted;
  // Each try is a race with the next rotation.
  for (let tries = 0; tries < 3; tries++) {
    try {
      const stat = statSync(file.path);
      if (!stat.isFile()) return null;
      const isSame = stat.ino === cursor?.inode && stat.size === cursor.offset && stat.mtimeMs === cursor.changedAt;
      if (isSame && !(file.slots.length > 1 && cursor.copies?.size)) return null;
      const chunk = read(wanted, stat);
      return isSame && chunk.bytes.length === 0 ? null : chunk;
    } catch (error) {
      if (!(error instanceof Moved) && (error as NodeJS.ErrnoException).code === undefined) throw error;
    }
  }
  return null;
}
