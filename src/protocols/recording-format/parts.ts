import { closeSync, existsSync, openSync, readdirSync, readSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { unescape as percentDecode } from 'node:querystring';
import { getOrAdd } from '../../collections.ts';
import { describeError, HivetopError, RefusedError } from '../../errors.ts';
import { cleanName } from '../../text/clean.ts';
import { firstLine, hasFirstLine, type StoredFile, type TimeRange } from './records.ts';

export const fileKinds = ['fleet', 'trends', 'events', 'logs'] as const;
export type FileKind = (typeof fileKinds)[number];

/** A part ends after this long, so that a time is found by the names of the files alone. */
export const partMs = 3_600_000;

/** It runs a little over its hour, until its next snapshot. */
export const longestPartMs = partMs + 60_000;

/** An unbroken stretch of a recording. Parts are numbered as they are written, whatever the clock says. */
export type Part = {
  readonly number: number;
  readonly from: number;
  readonly files: Partial<Record<FileKind, StoredFile>>;
};

/** Gives the parts that there are now, in the order written. A part stays the same object. */
export type ListParts = () => readonly Part[];

/** The parts that may hold a snapshot of that range. */
export function partsNear(parts: readonly Part[], { from, to }: TimeRange): Part[] {
  return parts.filter((part) => part.from <= to && part.from + longestPartMs >= from);
}

const namePattern = /^(\d{8})-(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d\.\d{3})Z\.(fleet|trends|events|logs)$/;

export function fileName({ number, from }: Pick<Part, 'number' | 'from'>, kind: FileKind): string {
  return `${String(number).padStart(8, '0')}-${new Date(from).toJSON().replace(/[-:]/g, '')}.${kind}`;
}

/** The line that stands before each file inside an exported one. */
export function sectionLine(name: string, size: number): Buffer {
  return Buffer.from(`${name} ${size}\n`);
}

/** Other names are passed over. `known` parts are used again, so that what was read of them is kept. */
function groupParts(files: Iterable<[string, StoredFile]>, known: readonly Part[] = []): Part[] {
  const keyOf = (part: Pick<Part, 'number' | 'from'>): string => `${part.number} ${part.from}`;
  const earlier = new Map(known.map((part) => [keyOf(part), part]));
  const parts = new Map<string, Part>();
  for (const [name, file] of files) {
    const [, number, year, month, day, hours, minutes, seconds, kind] = namePattern.exec(name) ?? [];
    const part = {
      number: Number(number),
      from: Date.parse(`${year}-${month}-${day}T${hours}:${minutes}:${seconds}Z`),
    };
    if (Number.isNaN(part.from)) continue;
    const { files } = getOrAdd(parts, keyOf(part), (): Part => earlier.get(keyOf(part)) ?? { ...part, files: {} });
    files[kind as FileKind] ??= file;
  }
  return [...parts.values()].sort((a, b) => a.number - b.number);
}

function unreadable(path: string, error: unknown): HivetopError {
  if (error instanceof HivetopError) return error;
  return new RefusedError(`cannot read the recording ${cleanName(path)}: ${describeError(error)}`);
}

function diskFile(path: string, start = 0, size?: number): StoredFile {
  return {
    size: () => size ?? statSync(path, { throwIfNoEntry: false })?.size ?? 0,
    read(offset, length) {
      let descriptor: number | undefined;
      try {
        descriptor = openSync(path, 'r');
        const bytes = Buffer.allocUnsafe(length);
        return bytes.subarray(0, readSync(descriptor, bytes, 0, length, start + offset));
      } catch (error) {
        // The recorder removes its oldest files while they are read.
        if ((error as NodeJS.ErrnoException).code === 'ENOENT') return Buffer.alloc(0);
        throw unreadable(path, error);
      } finally {
        if (descriptor !== undefined) closeSync(descriptor);
      }
    },
  };
}

function* sections(path: string): Generator<[string, StoredFile]> {
  const file = diskFile(path);
  if (!hasFirstLine(file, 'export')) {
    const hint = hasFirstLine(file, 'recording') ? 'it is one file of a recording; give its folder' : '';
    throw new Error(hint || 'it is not a file that hivetop export saved');
  }
  for (let at = firstLine('export').length; ; ) {
    const [line, name = '', size] = /^(\S+) (\d{1,15})\n/.exec(file.read(at, 80).toString('latin1')) ?? [];
    if (!line) return;
    at += line.length;
    yield [name, diskFile(path, at, Math.min(Number(size), file.size() - at))];
    at += Number(size);
  }
}

export function partsInFolder(folder: string, known?: readonly Part[]): Part[] {
  return groupParts(
    readdirSync(folder).map((name) => [name, diskFile(join(folder, name))]),
    known,
  );
}

/** Opens a folder or an exported file. Throws a RefusedError that names the cause. */
export function openParts(path: string): ListParts {
  try {
    const isFolder = statSync(path).isDirectory();
    let parts = isFolder ? partsInFolder(path) : groupParts(sections(path));
    let listedAt = performance.now();
    return () => {
      if (isFolder && performance.now() - listedAt > 500) {
        parts = existsSync(path) ? partsInFolder(path, parts) : [];
        listedAt = performance.now();
      }
      return parts;
    };
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** Takes a path or a recording:// URL. The path in a URL may be relative, and need not be percent-encoded. */
export function recordingPath(typed: string): string {
  const text = typed.trim().replace(/^recording:\/\//i, '');
  const path = resolve(text.replace(/^~(?=\/|$)/, homedir));
  return text === typed || existsSync(path) ? path : percentDecode(path);
}
