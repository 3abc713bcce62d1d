import { accessSync, constants } from 'node:fs';
import { isAbsolute } from 'node:path';
import { getOrAdd } from '../../../../collections.ts';
import { LineSplitter } from '../../../../process/output/lines.ts';
import type { Client } from '../client.ts';
import { readFromDisk } from './disk.ts';
import { type Chunk, type Cursor, fileStart, type LogFile, type Wanted } from './files.ts';
import { readOverRpc, rpcBytes } from './rpc.ts';
import { limitLines } from './shares.ts';

type Access = { readonly client: Client; readonly local: boolean };

export type Batch = {
  readonly file: LogFile;
  readonly lines: readonly string[];
  /** The file goes further back than they do. */
  readonly cut: boolean;
  readonly gap: string | null;
  readonly writtenAt: number | null;
};

type Position = { cursor: Cursor; splitter: LineSplitter; readAt: number; midLine: boolean };

/** The most that one read takes, over all files. */
const diskBytes = 64 * 2 ** 20;
const maxLines = { past: 1_000_000, live: 500_000 } as const;
const leastBytesPerFile = 4096;
/** A line that has lacked its line feed for this long is taken as it is. */
const unfinishedMs = 3000;

/** Supervisord often keeps its files to itself, and a relative path starts at its own folder. */
function isReadable(path: string): boolean {
  try {
    accessSync(path, constants.R_OK);
    return isAbsolute(path);
  } catch {
    return false;
  }
}

/** Turns growing log files into lines, each line once. It may outlive a connection. */
export class Follower {
  readonly #positions = new Map<string, Position>();
  readonly #onDisk = new Set<string>();
  #started = false;

  /** `past` is how many bytes of what is already there the first read takes, at most. */
  constructor(private readonly past: { readonly perFile: number; readonly total: number }) {}

  /** Gives the files that have news. Positions move only when the whole read has succeeded. */
  async read({ client, local }: Access, files: readonly LogFile[]): Promise<Batch[]> {
    const chunks = new Map<LogFile, Chunk>();
    const remote: Wanted[] = [];
    let diskLeft = diskBytes;
    for (const file of files) {
      // A file that turns up later belongs to a new program, so all of it is news.
      const cursor = this.#positions.get(file.path)?.cursor ?? (this.#started ? fileStart : null);
      if (local && !this.#onDisk.has(file.path) && !cursor?.offset && isReadable(file.path))
        this.#onDisk.add(file.path);
      const onDisk = local && this.#onDisk.has(file.path);
      const total = onDisk ? diskBytes : rpcBytes;
      // Few files are busy at once, but all of them have a past.
      const news = onDisk ? diskLeft / Math.min(16, files.length) : rpcBytes;
      const share = cursor ? news : Math.min(this.past.perFile, Math.min(this.past.total, total) / files.length);
      const wanted = { file, cursor, limit: Math.max(leastBytesPerFile, Math.floor(share)) };
      const chunk = onDisk ? readFromDisk(wanted) : null;
      if (chunk) chunks.set(file, chunk);
      diskLeft -= chunk?.bytes.length ?? 0;
      if (!onDisk) remote.push(wanted);
    }
    for (const [file, chunk] of await readOverRpc(client, remote)) chunks.set(file, chunk);
    limitLines(chunks, this.#started ? maxLines.live : maxLines.past, !this.#started);

    this.#started = true;
    this.#forgetAllBut(files);
    return files.flatMap((file) => {
      const chunk = chunks.get(file);
      const lines = chunk ? this.#split(file, chunk) : this.#flush(file, unfinishedMs);
      if (lines.length === 0 && !chunk) return [];
      return [
        { file, lines, cut: chunk?.midLine ?? false, gap: chunk?.gap ?? null, writtenAt: chunk?.writtenAt ?? null },
      ];
    });
  }

  isOnDisk(file: LogFile): boolean {
    return this.#onDisk.has(file.path);
  }

  /** The last line of a file that does not end with a line feed. */
  unfinished(file: LogFile): string[] {
    return this.#flush(file, 0);
  }

  #flush(file: LogFile, afterMs: number): string[] {
    const position = this.#positions.get(file.path);
    if (!position || performance.now() - position.readAt < afterMs) return [];
    position.readAt = Number.POSITIVE_INFINITY;
    return position.splitter.end();
  }

  #split(file: LogFile, { bytes, cursor, midLine, gap }: Chunk): string[] {
    const position = getOrAdd(this.#positions, file.path, () => ({
      cursor,
      splitter: new LineSplitter(),
      readAt: 0,
      midLine,
    }));
    const before = gap ? position.splitter.end() : [];
    const from = midLine || position.midLine ? bytes.indexOf('\n') : 0;
    Object.assign(position, { cursor, readAt: performance.now(), midLine: from < 0 });
    return from < 0 ? before : before.concat(position.splitter.push(bytes.subarray(from)));
  }

  #forgetAllBut(files: readonly LogFile[]): void {
    if (Math.max(this.#positions.size, this.#onDisk.size) <= 2 * files.length + 100) return;
    const paths = new Set(files.map((file) => file.path));
    for (const known of [this.#positions, this.#onDisk])
      for (const path of known.keys()) if (!paths.has(path)) known.delete(path);
  }
}
