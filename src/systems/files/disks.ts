import { accessSync, closeSync, constants, type Dirent, openSync, readSync, statSync } from 'node:fs';
import { glob, globSync } from 'tinyglobby';
import { describeError, SourceError } from '../../errors.ts';
import type { Machine } from '../../model/machine.ts';
import type { FileStat } from '../../process/output/disk-file.ts';
import { RemoteDisk, type RemoteStat } from '../../process/remote/disk.ts';
import { cleanName } from '../../text/clean.ts';

/** What is at a path. `problem` says why it cannot be read. */
export type Found = { readonly stat: FileStat; readonly kind: RemoteStat['kind'] } | { readonly problem: string };

/** The part of a file that was there before following began. */
export type StoredPart = {
  readonly end: number;
  readonly writtenAt: number;
  /** Comes before a `read` of those bytes. */
  fetch?(from: number, to: number): Promise<void>;
  /** The bytes are good until the next read of any part. */
  read(from: number, to: number): Buffer;
  close?(): void;
};

/** A file that is being followed or was found, and where its stored part ends. */
export type Position = { readonly stat: FileStat; readonly offset: number; readonly fd?: number };

/** The files of this machine or of another. */
export type Disk = {
  /** Shortest pauses between two reads of followed files, and between two searches for new ones. */
  readonly followMs: number;
  readonly rescanMs: number;
  glob(pattern: string): Promise<string[]>;
  look(path: string): Promise<Found>;
  open(path: string, position: Position): StoredPart;
};

const globOptions = { cwd: '/', absolute: true, expandDirectories: false } as const;
const sharedBuffer = Buffer.allocUnsafe(200_000);

const localDisk: Disk = {
  followMs: 200,
  rescanMs: 1000,
  glob: async (pattern) => globSync(pattern, globOptions),
  async look(path) {
    try {
      const stat = statSync(path);
      if (stat.isFile()) accessSync(path, constants.R_OK);
      return { stat, kind: stat.isFile() ? 'file' : stat.isDirectory() ? 'folder' : 'other' };
    } catch (error) {
      return { problem: describeError(error) };
    }
  },
  open(path, { stat, offset, fd: followed }) {
    const fd = followed ?? openSync(path, 'r');
    return {
      end: offset,
      writtenAt: Math.round(stat.mtimeMs),
      read(from, to) {
        const buffer = to - from <= sharedBuffer.length ? sharedBuffer : Buffer.allocUnsafe(to - from);
        return buffer.subarray(0, readSync(fd, buffer, 0, to - from, from));
      },
      close: () => followed === undefined && closeSync(fd),
    };
  },
};

/** Each fetch of a stored part goes twice as far back as the last, up to this. */
const largestFetchBytes = 2 ** 22;
/** Links to folders are followed, and may lead in a circle. */
const deepestGlob = 16;

function remotePart(disk: RemoteDisk, opened: RemoteStat, end: number): StoredPart {
  let stat = opened;
  let held: { readonly from: number; readonly bytes: Buffer } = { from: end, bytes: Buffer.alloc(0) };
  return {
    end,
    writtenAt: Math.round(stat.mtimeMs),
    async fetch(wanted, to) {
      if (wanted >= held.from) return;
      const from = Math.max(0, Math.min(wanted, held.from - Math.min(largestFetchBytes, end - held.from)));
      let bytes = await disk.read({ stat, from, to });
      if (!bytes) {
        const copies = await disk.statWithCopies(opened.path, []);
        stat = [...copies.values()].find(({ id }) => id === opened.id) ?? stat;
        bytes = await disk.read({ stat, from, to });
      }
      if (!bytes) throw new SourceError(`${cleanName(opened.path)} was rotated away while it was being read`);
      held = { from, bytes };
    },
    read: (from, to) => held.bytes.subarray(from - held.from, to - held.from),
  };
}

function remoteDisk(disk: RemoteDisk): Disk {
  const entry = (name: string): Pick<Dirent, 'name' | 'isFile' | 'isDirectory' | 'isSymbolicLink'> => ({
    name: name.replace(/\/$/, ''),
    isFile: () => !name.endsWith('/'),
    isDirectory: () => name.endsWith('/'),
    isSymbolicLink: () => false,
  });
  return {
    followMs: 500,
    rescanMs: 2000,
    // The same library matches there as here, so that a glob means the same, and no shell sees it.
    glob: (pattern) =>
      new Promise((resolve, reject) => {
        const readdir = (folder: string, _: unknown, done: (error: null, entries: unknown[]) => void): void =>
          void disk.names(folder).then((names) => done(null, names.map(entry)), reject);
        glob(pattern, { ...globOptions, deep: deepestGlob, fs: { readdir: readdir as never } }).then(resolve, reject);
      }),
    async look(path) {
      const [listing, isReadable] = await Promise.all([disk.stat([path]), disk.isReadable(path)]);
      const stat = listing.get(path);
      if (!stat) return { problem: 'no such file, or its folder is closed to that account' };
      return isReadable || stat.kind !== 'file' ? { stat, kind: stat.kind } : { problem: 'permission denied' };
    },
    open: (_, { stat, offset }) => remotePart(disk, stat as RemoteStat, offset),
  };
}

export function diskOf(machine: Machine): Disk {
  return machine.isLocal ? localDisk : remoteDisk(new RemoteDisk(machine));
}
