import { closeSync, constants, mkdirSync, openSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { getOrAdd } from '../collections.ts';
import { describeError } from '../errors.ts';
import {
  type FileKind,
  fileKinds,
  fileName,
  type Part,
  partMs,
  partsInFolder,
} from '../protocols/recording-format/parts.ts';
import { firstLine, noFile, RecordIndex } from '../protocols/recording-format/records.ts';
import { formatBytes } from '../text/format.ts';
import type { PartStore } from './recorder.ts';

export type Limits = { readonly bytes: number; readonly ageMs: number };

export type DiskSpace = { readonly free: number; readonly total: number };

export type FolderOptions = {
  readonly limits: Limits;
  /** Is told why nothing can be stored, and null once something can again. */
  readonly onProblem: (problem: string | null) => void;
  readonly diskSpace?: (folder: string) => DiskSpace;
};

type DiskPart = { readonly number: number; readonly from: number; readonly sizes: Map<FileKind, number> };

const mebibyte = 1024 * 1024;
const syncMs = 5000;

function diskSpace(folder: string): DiskSpace {
  const { bavail, blocks, bsize } = statfsSync(folder);
  return { free: bavail * bsize, total: blocks * bsize };
}

function sizeOf(parts: readonly DiskPart[], kinds: readonly FileKind[] = fileKinds): number {
  let size = 0;
  // A file takes whole blocks, which counts where a recorder is restarted again and again.
  for (const { sizes } of parts) for (const kind of kinds) size += Math.ceil((sizes.get(kind) ?? 0) / 4096) * 4096;
  return size;
}

/** How long a part goes on. Its trends say so to the minute even after a KILL, and are a small file. */
function lengthOf({ from, files }: Part): number {
  try {
    return Math.max(0, (new RecordIndex(files.trends ?? noFile).chains().at(-1)?.to ?? from) - from);
  } catch {
    // An old file that cannot be read must not stop the recording, and at worst this keeps more.
    return 0;
  }
}

/** The files of a recording's folder. It keeps them to their limits, and leaves a part of the disk free. */
export class FolderStore implements PartStore {
  isOpen = false;
  #parts: DiskPart[] = [];
  /** By the name of a finished part. */
  readonly #lengths = new Map<string, number>();
  #problem: string | null = null;
  /** How much may be written before the limits and the disk are looked at again. */
  #allowance = 0;
  #syncedAt = 0;

  constructor(
    private readonly folder: string,
    private readonly options: FolderOptions,
  ) {}

  /** Whole parts are removed, so each is a small share of both limits. */
  isFull(now: number): boolean {
    const { bytes, ageMs } = this.options.limits;
    const last = this.#parts.slice(-1);
    return sizeOf(last) >= Math.min(16 * mebibyte, bytes / 8) || last.some(({ from }) => now - from >= ageMs / 8);
  }

  begin(from: number): void {
    this.#attempt(() => {
      this.isOpen = false;
      mkdirSync(this.folder, { recursive: true, mode: 0o700 });
      const found = partsInFolder(this.folder);
      this.#parts = found.map(({ number, from, files }) => {
        const sizes = new Map(fileKinds.map((kind) => [kind, files[kind]?.size() ?? 0]));
        return { number, from, sizes };
      });
      this.#remove(this.#parts.slice(0, this.#countAged(found)));
      this.#makeRoom(0, from);
      const part = { number: (this.#parts.at(-1)?.number ?? 0) + 1, from, sizes: new Map<FileKind, number>() };
      this.#parts.push(part);
      this.isOpen = true;
      for (const kind of fileKinds)
        writeFileSync(this.#path(part, kind), firstLine('recording'), { flag: 'wx', mode: 0o600 });
    });
  }

  append(kind: FileKind, record: Buffer): void {
    const part = this.#parts.at(-1);
    if (!part || !this.isOpen) return;
    this.#attempt(() => {
      if (record.length > this.#allowance) this.#makeRoom(record.length, part.from);
      this.#allowance -= record.length;
      // A file that someone has removed is not made again without its beginning.
      const descriptor = openSync(this.#path(part, kind), constants.O_WRONLY | constants.O_APPEND);
      try {
        writeFileSync(descriptor, record);
      } finally {
        closeSync(descriptor);
      }
      part.sizes.set(kind, (part.sizes.get(kind) ?? firstLine('recording').length) + record.length);
      this.#report(null);
      if (performance.now() - this.#syncedAt >= syncMs) void this.#sync(part);
    });
  }

  /** A part that a write failed in is left as it is, torn or not, and the next snapshot begins a new one. */
  #attempt(write: () => void): void {
    try {
      write();
    } catch (error) {
      const last = this.#parts.at(-1);
      if (this.isOpen && last && !last.sizes.has('fleet')) this.#attemptRemoval(last);
      this.isOpen = false;
      this.#report((error as NodeJS.ErrnoException).code === 'ENOSPC' ? 'the disk is full' : describeError(error));
    }
  }

  #attemptRemoval(part: DiskPart): void {
    try {
      this.#remove([part]);
    } catch {
      // The failure that led here is the one to report.
    }
  }

  #report(problem: string | null): void {
    if (problem !== this.#problem) this.options.onProblem(problem);
    this.#problem = problem;
  }

  /** A part's age is how much has been recorded after it. The clock may be wrong, so it has no say. */
  #countAged(parts: readonly Part[]): number {
    let count = parts.length;
    for (let ageMs = 0; count > 0 && ageMs < this.options.limits.ageMs; count--) {
      const part = parts[count - 1] as Part;
      ageMs += getOrAdd(this.#lengths, fileName(part, 'trends'), () => lengthOf(part));
    }
    return count;
  }

  /** Removes the oldest files until there is room for `bytes` and a little more, or throws. */
  #makeRoom(bytes: number, now: number): void {
    const limit = this.options.limits.bytes;
    const wanted = bytes + Math.min(mebibyte / 4, limit / 64);
    const older = (): DiskPart[] => (this.isOpen ? this.#parts.slice(0, -1) : this.#parts);
    while (sizeOf(this.#parts) + wanted + 32_768 > limit) {
      // A flood of logs must not push out the figures.
      const withLogs = sizeOf(this.#parts, ['logs']) > limit / 2 && older().find(({ sizes }) => sizes.get('logs'));
      if (withLogs) this.#remove([withLogs], ['logs']);
      else if (older().length > 0) this.#remove(older().slice(0, 1));
      else throw new Error(`one snapshot or batch of logs takes more than --max-size, ${formatBytes(limit)}`);
    }
    const { free, total } = (this.options.diskSpace ?? diskSpace)(this.folder);
    const reserve = Math.min(512 * mebibyte, total / 20);
    if (total > 0 && free - wanted < reserve) {
      // Where another program has filled the disk, giving up the whole recording would not help for long.
      const spare = older().filter((part) => Math.abs(now - part.from) > 2 * partMs);
      const count = [1, 2, 3].find((count) => free + sizeOf(spare.slice(0, count)) - wanted >= reserve);
      if (!count) throw new Error(`the disk is nearly full, and its last ${formatBytes(reserve)} are left to others`);
      this.#remove(spare.slice(0, count));
    }
    this.#allowance = wanted;
  }

  #remove(parts: readonly DiskPart[], kinds: readonly FileKind[] = fileKinds): void {
    for (const part of parts) {
      for (const kind of kinds) {
        rmSync(this.#path(part, kind), { force: true });
        part.sizes.delete(kind);
        this.#lengths.delete(fileName(part, kind));
      }
    }
    if (kinds === fileKinds) this.#parts = this.#parts.filter((part) => !parts.includes(part));
  }

  /** So that a power cut costs no more than a KILL does. It waits on another thread. */
  async #sync(part: DiskPart): Promise<void> {
    this.#syncedAt = Number.POSITIVE_INFINITY;
    for (const kind of fileKinds) {
      const file = await open(this.#path(part, kind), 'r+').catch(() => null);
      await file?.datasync().catch(() => {});
      await file?.close().catch(() => {});
    }
    this.#syncedAt = performance.now();
  }

  #path(part: DiskPart, kind: FileKind): string {
    return join(this.folder, fileName(part, kind));
  }
}
