import { dirname } from 'node:path';
import { type Chunk, markBytes, noBytes, tooFast } from '../output/chunk.ts';
import { type FileStat, gaps, isRotatedName, quietMs } from '../output/disk-file.ts';
import type { Listing, RemoteDisk, RemoteStat } from './disk.ts';

/** A file that has, or once had, the followed name. */
type Segment = {
  stat: RemoteStat;
  offset: number;
  /** The bytes just before the offset. A file without them there has been emptied. */
  mark: Buffer;
  grewAt: number;
  /** It was written since the last read, so its mark is checked even if its size is the same. */
  isTouched?: boolean;
  /** A copy has no writer, so it is read once. */
  readonly isCopy?: true;
};

/** What one read has found. Nothing of it is kept until the read is taken. */
type Reading = { segments: Segment[]; copies: readonly RemoteStat[]; gap: string | null };

/** A read starts over when a file is rotated under it. */
const maxTries = 4;

function newSegment(stat: RemoteStat): Segment {
  return { stat, offset: 0, mark: noBytes, grewAt: performance.now() };
}

/**
 * Follows one path on another machine. Nothing stays open there, so a file that was renamed is found again by its
 * inode, and read on for as long as a writer that has not reopened its log writes there.
 */
export class RemoteFile {
  /** Oldest first. */
  #segments: readonly Segment[] = [];
  /** The ids of the rotated copies at the last read. */
  #copies: ReadonlySet<string> = new Set();

  /** `all` are the files of one follower, so that one which moves to another followed name is not read twice. */
  constructor(
    private readonly path: string,
    private readonly disk: RemoteDisk,
    private readonly all: () => Iterable<{ has(stat: FileStat): boolean }>,
  ) {}

  /** The file that has the name now, and how far it has been read. */
  get position(): { readonly offset: number; readonly stat: RemoteStat } | undefined {
    return this.#segments.at(-1);
  }

  has({ dev, ino }: FileStat): boolean {
    return this.#segments.some(({ stat }) => stat.ino === ino && stat.dev === dev);
  }

  close(): void {}

  /** Reads the newest `limit` bytes of what is unread. The position moves only when the result is called. */
  async read(limit: number, isPast: boolean): Promise<() => Chunk | null> {
    const emptied = new Set<string>();
    for (let tries = 0; tries < maxTries; tries++) {
      const reading = await this.#find(isPast ? limit : 0, emptied);
      const chunk = await this.#fetch(reading, limit, isPast, emptied);
      if (!chunk) continue;
      return () => {
        const { segments, copies } = reading;
        const lastUsed = segments.findLastIndex(({ offset }) => offset > 0);
        this.#segments = segments.filter(
          ({ grewAt, isCopy }, at) => !isCopy && (at >= lastUsed || performance.now() - grewAt < quietMs),
        );
        this.#copies = new Set(copies.map(({ id }) => id));
        return chunk.bytes.length > 0 || chunk.gap ? chunk : null;
      };
    }
    return () => null;
  }

  #locate({ stat }: Segment, listing: Listing): RemoteStat | undefined {
    const same = listing.get(stat.path);
    if (same?.id === stat.id) return same;
    // Rotation never gives a copy the name back, so that is a new file with an old inode.
    return [...listing.values()].find(({ id, path }) => id === stat.id && path !== this.path);
  }

  async #find(pastBytes: number, emptied: ReadonlySet<string>): Promise<Reading> {
    const { path, disk } = this;
    const known = this.#segments;
    let listing = await disk.statWithCopies(
      path,
      known.map(({ stat }) => stat.path),
    );
    if (known.some((segment) => !this.#locate(segment, listing))) listing = await disk.statFolder(dirname(path));
    const copies = [...listing.values()]
      .filter((stat) => stat.kind === 'file' && isRotatedName(stat.path, path))
      .sort((a, b) => b.mtimeMs - a.mtimeMs || a.path.localeCompare(b.path, 'en', { numeric: true }));
    const reading: Reading = { segments: [], copies, gap: null };
    const isUnread = ({ id }: RemoteStat): boolean => !reading.segments.some(({ stat }) => stat.id === id);
    for (const segment of known) {
      const stat = this.#locate(segment, listing);
      if (!stat && segment === known.at(-1)) reading.gap = gaps.rotatedAway;
      if (!stat) continue;
      const recent = copies.filter((copy) => copy.mtimeMs >= segment.stat.mtimeMs && isUnread(copy));
      const fresh = recent.filter(({ id }) => !this.#copies.has(id)).reverse();
      const wasCopied = segment.offset === 0 && stat.path === path && (await this.#hasLost(stat, fresh));
      if (stat.size >= segment.offset && !emptied.has(stat.id) && !wasCopied) {
        reading.segments.push({ ...segment, stat, isTouched: stat.mtimeMs !== segment.stat.mtimeMs });
        continue;
      }
      // What had not been read is in logrotate's copies.
      const [copy = recent[0], ...later] = fresh;
      if (copy && copy.size >= segment.offset && !emptied.has(copy.id))
        reading.segments.push({ ...segment, stat: copy, isTouched: true, isCopy: true });
      else reading.gap = gaps.emptied;
      reading.segments.push(...later.map((one) => ({ ...newSegment(one), isCopy: true as const })), newSegment(stat));
    }
    const named = listing.get(path);
    if (named?.kind !== 'file' || !isUnread(named)) return reading;
    if ([...this.all()].some((other) => other !== this && other.has(named))) return reading;
    const last = known.at(-1)?.stat;
    let size = named.size;
    const earlier = copies.filter((copy) => {
      if (last) return isUnread(copy) && !this.#copies.has(copy.id) && copy.mtimeMs >= last.mtimeMs;
      size += copy.size;
      return size - copy.size < pastBytes;
    });
    reading.segments.push(...[named, ...earlier].reverse().map(newSegment));
    return reading;
  }

  /** Of a file that was empty there is no mark. It has been filled and emptied since if a new copy begins otherwise. */
  async #hasLost(stat: RemoteStat, fresh: readonly RemoteStat[]): Promise<boolean> {
    const copy = fresh.find(({ size }) => size > 0);
    if (!copy) return false;
    const to = Math.min(copy.size, markBytes);
    const [own, copied] = await Promise.all([stat, copy].map((one) => this.disk.read({ stat: one, from: 0, to })));
    return Boolean(own && copied && !own.equals(copied));
  }

  /** Null if a file was renamed or emptied since it was listed. */
  async #fetch(
    { segments, gap }: Reading,
    limit: number,
    isPast: boolean,
    emptied: Set<string>,
  ): Promise<Chunk | null> {
    let excess = segments.reduce((sum, { stat, offset }) => sum + stat.size - offset, -limit);
    const skipped = Math.max(0, excess);
    let [midLine, writtenAt] = [false, 0];
    const parts = await Promise.all(
      segments.map(async (segment) => {
        const { stat, offset } = segment;
        if (stat.size === offset && !segment.isTouched) return noBytes;
        const from = Math.min(stat.size, offset + Math.max(0, excess));
        excess -= from - offset;
        midLine ||= from > offset && from < stat.size;
        writtenAt = Math.max(writtenAt, stat.mtimeMs);
        const start = from > offset ? Math.max(0, from - markBytes) : offset - segment.mark.length;
        const bytes = await this.disk.read({ stat, from: start, to: stat.size });
        if (!bytes) return null;
        if (bytes.length < from - start || (from === offset && !bytes.subarray(0, from - start).equals(segment.mark))) {
          emptied.add(stat.id);
          return null;
        }
        const mark = Buffer.from(bytes.subarray(-markBytes));
        Object.assign(segment, { offset: start + bytes.length, mark, grewAt: performance.now() });
        return bytes.subarray(from - start);
      }),
    );
    if (!parts.every((part) => part !== null)) return null;
    return {
      bytes: Buffer.concat(parts),
      midLine,
      gap: skipped > 0 && !isPast ? tooFast(skipped) : gap,
      skipped,
      writtenAt: writtenAt ? this.disk.machine.clock.toLocal(writtenAt) : null,
    };
  }
}
