import { getOrAdd } from '../../../../collections.ts';
import { type Chunk as FileChunk, markBytes } from '../../../../process/output/chunk.ts';
import type { Slot } from '../slots.ts';

type Channel = 'stdout' | 'stderr';

/** A log file. Several slots often share one, and then its lines cannot be told apart. */
export type LogFile = {
  readonly path: string;
  readonly channel: Channel;
  readonly slots: readonly [Slot, ...Slot[]];
  readonly isShared?: boolean;
};

/** How far a file has been read. */
export type Cursor = {
  readonly offset: number;
  /** The bytes just before the offset. A file without them there has been rotated or emptied. */
  readonly mark: Buffer;
};

export type Chunk = FileChunk & { readonly cursor: Cursor };

/** From `cursor` on, or else the file's last `limit` bytes. A reader further behind than `limit` skips ahead. */
export type Wanted = { readonly file: LogFile; readonly cursor: Cursor | null; readonly limit: number };

/** The cursor after `bytes`, which end at `offset`. */
export function cursorAfter(bytes: Buffer, offset: number): Cursor {
  let from = Math.max(0, bytes.length - Math.min(markBytes, offset));
  // Supervisord refuses to read from the middle of a UTF-8 character.
  while (((bytes[from] ?? 0) & 0xc0) === 0x80) from++;
  return { offset, mark: Buffer.from(bytes.subarray(from)) };
}

/** False for /dev/stdout and its kin, which cannot be read back. */
export function isKept(path: string): boolean {
  return path !== '' && !/^\/(?:dev\/(?!shm\/)|proc\/)/.test(path);
}

export function logFiles(slots: readonly Slot[]): LogFile[] {
  const files = new Map<string, LogFile & { slots: [Slot, ...Slot[]] }>();
  for (const slot of slots) {
    for (const channel of ['stdout', 'stderr'] as const) {
      const path = slot.logFiles[channel];
      if (!isKept(path)) continue;
      const file = getOrAdd(files, path, () => ({ path, channel, slots: [slot] as [Slot] }));
      if (file.slots.at(-1) !== slot) file.slots.push(slot);
    }
  }
  return [...files.values()].map((file) => ({ ...file, isShared: file.slots.length > 1 }));
}

/** The one service that writes to it. Null when several do. */
export function ownerOf({ slots }: LogFile): string | null {
  return slots.every((slot) => slot.group === slots[0].group) ? slots[0].group : null;
}
