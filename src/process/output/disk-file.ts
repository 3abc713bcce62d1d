import {
  closeSync,
  constants,
  existsSync,
  fstatSync,
  openSync,
  readdirSync,
  readSync,
  type Stats,
  statSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { type Chunk, markBytes, noBytes, tooFast } from './chunk.ts';

export type FileStat = Pick<Stats, 'dev' | 'ino' | 'size' | 'mtimeMs' | 'nlink'>;

export const gaps = {
  rotatedAway: 'it was deleted or rotated away, so lines may be missing',
  emptied: 'it was emptied, so lines may be missing',
} as const;

/** An open file that has, or once had, the followed name. */
type Segment = {
  readonly fd: number;
  stat: Stats;
  offset: number;
  mark: Buffer;
  grewAt: number;
  /** While it is empty and so has no mark: the rotated copies that there were, and when. */
  whenEmpty?: { readonly copies: ReadonlySet<string>; readonly at: number };
};

/** A rotated file is let go once its successor is in use and it has been quiet for this long. */
export const quietMs = 60_000;
const maxSegments = 64;
/** File times are coarse, so a change within this long of the last may leave the same time. */
const timeStepMs = 2000;

function readRange(fd: number, from: number, to: number): Buffer {
  if (to <= from) return noBytes;
  const bytes = Buffer.allocUnsafe(to - from);
  return bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, from));
}

/** Whether `name` is what rotation makes of `original`: app.log.1, app.log-20270102. */
export function isRotatedName(name: string, original: string): boolean {
  return name.startsWith(original) && /^[.-]\d[\d_.-]*$/.test(name.slice(original.length));
}

/** Null for what is missing, unreadable or not a regular file. */
function openSegment(path: string): Segment | null {
  try {
    if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return null;
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    return { fd, stat: fstatSync(fd), offset: 0, mark: noBytes, grewAt: performance.now() };
  } catch {
    return null;
  }
}

function holds(fd: number, { offset, mark }: Segment): boolean {
  return readRange(fd, offset - mark.length, offset).equals(mark);
}

/** Whether the file still holds what was copied from it. */
function holdsCopy(fd: number, copy: Segment): boolean {
  const [from, to] = [Math.max(0, copy.stat.size - markBytes), copy.stat.size];
  return readRange(fd, from, to).equals(readRange(copy.fd, from, to));
}

/** A new file may have been given the inode of a deleted one. */
function copyId({ stat }: Segment): string {
  return `${stat.ino} ${stat.birthtimeMs}`;
}

const maxRemembered = 10_000;

/** The files that a follower has had open, so that one which moves to another followed name is not read twice. */
export class SeenFiles {
  readonly #files = new Map<string, { readonly segment: Segment; isOpen: boolean }>();

  /** False if it is being read under another name. If it once was, it goes on from there. */
  claim(segment: Segment): boolean {
    const key = `${segment.stat.dev} ${segment.stat.ino}`;
    const before = this.#files.get(key);
    if (before?.isOpen) return false;
    // A new file may have been given the inode of a deleted one.
    const isSame = before?.segment.stat.birthtimeMs === segment.stat.birthtimeMs && holds(segment.fd, before.segment);
    if (isSame) Object.assign(segment, { offset: before.segment.offset, mark: before.segment.mark });
    this.#files.set(key, { segment, isOpen: true });
    return true;
  }

  release(segment: Segment): void {
    closeSync(segment.fd);
    this.#files.set(`${segment.stat.dev} ${segment.stat.ino}`, { segment, isOpen: false });
    if (this.#files.size <= maxRemembered) return;
    for (const [key, { isOpen }] of this.#files)
      if (!isOpen && this.#files.size > maxRemembered / 2) this.#files.delete(key);
  }
}

/**
 * Follows one path on this machine. It holds the file open, so it goes on reading one that was renamed or deleted,
 * for as long as a writer that has not reopened its log writes there.
 */
export class DiskFile {
  /** Oldest first. */
  #segments: Segment[] = [];
  #gap: string | null = null;

  /** In a shared file each writer rotates by itself, and the others go on writing to what is then a copy. */
  constructor(
    private readonly path: string,
    private readonly isShared: boolean,
    private readonly seen = new SeenFiles(),
  ) {}

  /** The file that has the name now, and how far it has been read. */
  get position(): { readonly fd: number; readonly offset: number; readonly stat: Stats } | undefined {
    return this.#segments.at(-1);
  }

  /** Whether it is following this file, under whatever name. */
  has({ dev, ino }: FileStat): boolean {
    return this.#segments.some(({ stat }) => stat.ino === ino && stat.dev === dev);
  }

  /** The newest `limit` bytes of what has not been read. With `isPast`, that reaches into the rotated copies. */
  read(limit: number, isPast: boolean): Chunk | null {
    const named = statSync(this.path, { throwIfNoEntry: false });
    if (named && !this.has(named)) this.#openNew(isPast ? limit : 0);
    if (isPast && this.#segments.length < 2 && !named?.size) this.#openLastRotated();
    for (const segment of [...this.#segments]) this.#refresh(segment);
    let excess = this.#segments.reduce((sum, { stat, offset }) => sum + stat.size - offset, -limit);
    const skipped = Math.max(0, excess);
    const parts: Buffer[] = [];
    let midLine = false;
    let writtenAt = 0;
    for (const segment of this.#segments) {
      const { fd, stat, offset } = segment;
      if (stat.size === offset) continue;
      const from = Math.min(stat.size, offset + Math.max(0, excess));
      excess -= from - offset;
      midLine ||= from > offset && from < stat.size;
      const bytes = readRange(fd, from, stat.size);
      const end = from + bytes.length;
      parts.push(bytes);
      writtenAt = Math.max(writtenAt, Math.round(stat.mtimeMs));
      Object.assign(segment, { offset: end, mark: readRange(fd, Math.max(0, end - markBytes), end) });
      segment.grewAt = performance.now();
    }
    this.#closeFinished();
    const gap = skipped > 0 && !isPast ? tooFast(skipped) : this.#gap;
    this.#gap = null;
    if (parts.length === 0 && !gap) return null;
    return { bytes: Buffer.concat(parts), midLine, gap, skipped, writtenAt: writtenAt || null };
  }

  close(): void {
    for (const segment of this.#segments.splice(0)) this.seen.release(segment);
  }

  /** Opens the file of that name, and the numbered copies that came since the last read or fill `pastBytes`. */
  #openNew(pastBytes: number): void {
    const last = this.#segments.at(-1);
    const found: Segment[] = [];
    let size = 0;
    let isJoined = false;
    // While copies are being renamed, one number is missing.
    for (let number = 0, missing = 0; missing < 2 && !isJoined; number++) {
      if (!last && number > 0 && (pastBytes === 0 || (size >= pastBytes && !this.isShared))) break;
      const segment = openSegment(number === 0 ? this.path : `${this.path}.${number}`);
      missing = segment ? 0 : missing + 1;
      if (!segment) continue;
      isJoined = this.has(segment.stat);
      const isOlder = last && number > 0 && segment.stat.mtimeMs < last.stat.mtimeMs;
      if (isJoined || isOlder || !this.seen.claim(segment)) closeSync(segment.fd);
      else found.unshift(segment);
      size += segment.stat.size;
    }
    if (last && !isJoined && found.length > 0 && fstatSync(last.fd).nlink === 0) {
      this.#gap = gaps.rotatedAway;
    }
    this.#segments.push(...found);
  }

  /** Nothing has been written since the last rotation, so the writer may still have the old file open. */
  #openLastRotated(): void {
    const [newest, ...older] = this.#openRotated().reverse();
    for (const { fd } of older) closeSync(fd);
    if (newest && this.seen.claim(newest)) this.#segments.unshift(newest);
    else if (newest) closeSync(newest.fd);
  }

  /** Oldest first. */
  #openRotated(): Segment[] {
    const [folder, name] = [dirname(this.path), basename(this.path)];
    const names = existsSync(folder) ? readdirSync(folder) : [];
    return names
      .filter((other) => isRotatedName(other, name))
      .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
      .flatMap((other) => openSegment(join(folder, other)) ?? [])
      .sort((a, b) => a.stat.mtimeMs - b.stat.mtimeMs);
  }

  /** After a truncation it starts over, and takes what it had not read from logrotate's copies. */
  #refresh(segment: Segment): void {
    const { fd, offset, whenEmpty, stat: before } = segment;
    segment.stat = fstatSync(fd);
    const { size, mtimeMs } = segment.stat;
    const isUntouched = size === before.size && mtimeMs === before.mtimeMs;
    const isCut = size < offset || (!isUntouched && !holds(fd, segment));
    const isNamed = segment === this.#segments.at(-1);
    const mayBeCopied = whenEmpty ? !isUntouched || whenEmpty.at - mtimeMs < timeStepMs : size === 0;
    if (!isCut && !(isNamed && mayBeCopied)) return;
    const [at, rotated] = [Date.now(), this.#openRotated()];
    const copies = this.#findCopies(segment, rotated, before.mtimeMs);
    for (const other of rotated) if (!copies.includes(other)) closeSync(other.fd);
    segment.whenEmpty = size === 0 ? { copies: new Set(rotated.map(copyId)), at } : undefined;
    if (!isCut && copies.length === 0) return;
    if (copies.length === 0) this.#gap = gaps.emptied;
    this.#segments.splice(this.#segments.indexOf(segment), 0, ...copies);
    const [first, ...later] = copies;
    if (first) Object.assign(first, { offset, mark: segment.mark });
    let end = first?.stat.size ?? offset;
    for (const next of [...later, segment]) {
      // A writer that does not append goes on at its old offset, and leaves zeros ahead of it.
      const hasHole = next.stat.size > end && readRange(next.fd, 0, 1)[0] === 0;
      Object.assign(next, { offset: hasHole ? end : 0, mark: noBytes });
      end = next.stat.size || end;
    }
  }

  /** The copies that hold what the file no longer does: the one in which reading goes on, and those made after it. */
  #findCopies(segment: Segment, rotated: readonly Segment[], since: number): Segment[] {
    const { fd, stat, offset, whenEmpty } = segment;
    const unread = rotated.filter((copy) => !this.has(copy.stat) && copy.stat.mtimeMs >= stat.birthtimeMs);
    if (offset === 0)
      return unread.filter((copy) => whenEmpty?.copies.has(copyId(copy)) === false && !holdsCopy(fd, copy));
    const first = unread.findLastIndex((copy) => holds(copy.fd, segment));
    return first < 0
      ? []
      : unread.slice(first).filter((copy, at) => at === 0 || (copy.stat.mtimeMs >= since && !holdsCopy(fd, copy)));
  }

  #closeFinished(): void {
    const segments = this.#segments;
    if (segments.length < 2) return;
    const lastUsed = segments.findLastIndex(({ offset }) => offset > 0);
    this.#segments = segments.filter((segment, at) => {
      const { stat, grewAt } = segment;
      const isLeft = at < lastUsed && performance.now() - grewAt > quietMs && (!this.isShared || stat.nlink === 0);
      if (!isLeft && at >= segments.length - maxSegments) return true;
      this.seen.release(segment);
      return false;
    });
  }
}
