import { getOrAdd } from '../../collections.ts';
import { describeError } from '../../errors.ts';
import type { Machine } from '../../model/machine.ts';
import { RemoteDisk } from '../remote/disk.ts';
import { RemoteFile } from '../remote/file.ts';
import { type Chunk, limitLines, noBytes } from './chunk.ts';
import { DiskFile, SeenFiles } from './disk-file.ts';
import { LineSplitter } from './lines.ts';

export type FollowedFile = {
  readonly path: string;
  /** Several processes write to it and rotate it, each by itself. */
  readonly isShared?: boolean;
};

export type Batch<File> = Pick<Chunk, 'gap' | 'writtenAt'> & {
  readonly file: File;
  readonly lines: readonly string[];
  /** The file goes further back than they do. */
  readonly cut: boolean;
  /** They were there before following began. */
  readonly isPast: boolean;
};

/** Reads the files that cannot be read from disk, through their keeper. */
export type RemoteReader<File> = {
  readonly files: ReadonlySet<File>;
  /** `pastBytes` is given for the first read: how much of what each file holds to take, at most. */
  read(pastBytes: number | null): Promise<ReadonlyMap<File, Chunk>>;
};

/** How many bytes of what is already there the first read takes, at most. */
export type PastLimits = { readonly perFile: number; readonly total: number };

type Position = { readonly splitter: LineSplitter; readAt: number; midLine: boolean };

/** The most that one read takes from disk, over all files. */
const diskBytes = 64 * 2 ** 20;
/** The most that one read takes of a file on another machine. */
const remoteBytes = 8 * 2 ** 20;
const maxLines = { past: 1_000_000, live: 500_000 } as const;
const leastBytesPerFile = 4096;
/** A line that has lacked its line feed for this long is taken as it is. */
const unfinishedMs = 3000;

/** Turns growing log files into lines, each line once. All of a file that turns up after the first read is new. */
export class FileFollower<File extends FollowedFile> {
  /** By path. */
  readonly diskFiles = new Map<string, DiskFile | RemoteFile>();
  readonly #positions = new Map<string, Position>();
  readonly #seen = new SeenFiles();
  readonly #remoteDisk: RemoteDisk | undefined;
  #started = false;

  constructor(
    private readonly past: PastLimits,
    machine?: Machine,
  ) {
    this.#remoteDisk = machine?.isLocal === false ? new RemoteDisk(machine) : undefined;
  }

  /** Gives the files that have news. If the remote read fails, no position has moved. */
  async read(files: readonly File[], remote?: RemoteReader<File>): Promise<Batch<File>[]> {
    const isPast = !this.#started;
    const pastBytes = Math.min(this.past.perFile, Math.min(this.past.total, diskBytes) / files.length);
    const atLeast = (bytes: number): number => Math.max(leastBytesPerFile, Math.floor(bytes));
    let diskLeft = diskBytes;
    // Few files are busy at once, but all of them have a past.
    const limit = (): number => atLeast(isPast ? pastBytes : diskLeft / Math.min(16, files.length));
    const onDisk = files.filter((file) => !remote?.files.has(file));
    const fetched = await this.#fetch(onDisk, Math.min(limit(), isPast ? diskBytes : remoteBytes), isPast);
    const chunks = new Map(remote && (await remote.read(isPast ? atLeast(pastBytes) : null)));
    for (const [at, file] of onDisk.entries()) {
      const chunk = fetched ? fetched[at]?.() : this.#readDisk(file, limit(), isPast);
      if (chunk) chunks.set(file, chunk);
      diskLeft -= chunk?.bytes.length ?? 0;
    }
    limitLines(chunks, isPast ? maxLines.past : maxLines.live, isPast);

    this.#started = true;
    this.#forgetAllBut(files);
    return files.flatMap((file) => {
      const chunk = chunks.get(file);
      const lines = chunk ? this.#split(file, chunk) : this.#flush(file, unfinishedMs);
      if (lines.length === 0 && !chunk) return [];
      const { midLine = false, gap = null, writtenAt = null } = chunk ?? {};
      return [{ file, lines, cut: midLine, gap, writtenAt, isPast }];
    });
  }

  /** The last line of a file that does not end with a line feed. */
  unfinished(file: File): string[] {
    return this.#flush(file, 0);
  }

  forget(path: string): void {
    this.diskFiles.get(path)?.close();
    this.diskFiles.delete(path);
    this.#positions.delete(path);
  }

  close(): void {
    for (const file of this.diskFiles.values()) file.close();
  }

  /** Undefined on this machine. */
  async #fetch(files: readonly File[], limit: number, isPast: boolean): Promise<(() => Chunk | null)[] | undefined> {
    const disk = this.#remoteDisk;
    const open = (path: string, from: RemoteDisk): RemoteFile =>
      getOrAdd(this.diskFiles, path, () => new RemoteFile(path, from, () => this.diskFiles.values())) as RemoteFile;
    return disk && Promise.all(files.map(({ path }) => open(path, disk).read(limit, isPast)));
  }

  #readDisk({ path, isShared = false }: File, limit: number, isPast: boolean): Chunk | null {
    try {
      const file = getOrAdd(this.diskFiles, path, () => new DiskFile(path, isShared, this.#seen)) as DiskFile;
      return file.read(limit, isPast);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === undefined) throw error;
      const gap = `it cannot be read: ${describeError(error)}`;
      return { bytes: noBytes, midLine: false, gap, skipped: 0, writtenAt: null };
    }
  }

  #flush(file: File, afterMs: number): string[] {
    const position = this.#positions.get(file.path);
    if (!position || performance.now() - position.readAt < afterMs) return [];
    position.readAt = Number.POSITIVE_INFINITY;
    return position.splitter.end();
  }

  #split(file: File, { bytes, midLine, gap }: Chunk): string[] {
    const position = getOrAdd(this.#positions, file.path, () => ({ splitter: new LineSplitter(), readAt: 0, midLine }));
    const before = gap ? position.splitter.end() : [];
    const from = midLine || position.midLine ? bytes.indexOf('\n') : 0;
    Object.assign(position, { readAt: performance.now(), midLine: from < 0 });
    return from < 0 ? before : before.concat(position.splitter.push(bytes.subarray(from)));
  }

  /** A file that is missing from one list may well be in the next, so positions are kept until there are many. */
  #forgetAllBut(files: readonly File[]): void {
    if (Math.max(this.#positions.size, this.diskFiles.size) <= 2 * files.length + 100) return;
    const paths = new Set(files.map((file) => file.path));
    for (const path of [...this.#positions.keys(), ...this.diskFiles.keys()]) if (!paths.has(path)) this.forget(path);
  }
}

const gapNoticeMs = 10_000;

/** A file that keeps losing lines says so only now and then. */
export class GapNotices {
  #lastAt = new Map<string, number>();

  isDue(path: string): boolean {
    const now = performance.now();
    this.#lastAt = new Map([...this.#lastAt].filter(([, at]) => now - at < gapNoticeMs));
    if (this.#lastAt.has(path)) return false;
    this.#lastAt.set(path, now);
    return true;
  }
}
