import { type FileKind, fileKinds, type Part } from '../protocols/recording-format/parts.ts';
import { firstLine, type StoredFile } from '../protocols/recording-format/records.ts';
import type { PartStore } from './recorder.ts';

class MemoryFile implements StoredFile {
  #bytes = firstLine('recording');
  #size = this.#bytes.length;

  size(): number {
    return this.#size;
  }

  read(offset: number, length: number): Buffer {
    return this.#bytes.subarray(offset, Math.min(this.#size, offset + length));
  }

  append(record: Buffer): void {
    const size = this.#size + record.length;
    if (size > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], Math.ceil(size * 1.25));
    this.#size += record.copy(this.#bytes, this.#size);
  }
}

type MemoryPart = Part & { readonly files: Record<FileKind, MemoryFile> };

function sizeOf({ files }: MemoryPart): number {
  // Small parts cost more than their bytes.
  return fileKinds.reduce((size, kind) => size + files[kind].size(), 16_384);
}

/** A recording that is never on disk. It drops its oldest parts to keep to `maxBytes`. */
export class MemoryStore implements PartStore {
  parts: readonly MemoryPart[] = [];
  readonly isOpen = true;

  constructor(private readonly maxBytes: number) {}

  isFull(): boolean {
    return this.parts.slice(-1).some((part) => sizeOf(part) >= this.maxBytes / 8);
  }

  begin(from: number): void {
    const [fleet, trends, events, logs] = [new MemoryFile(), new MemoryFile(), new MemoryFile(), new MemoryFile()];
    const part = { number: (this.parts.at(-1)?.number ?? 0) + 1, from, files: { fleet, trends, events, logs } };
    let size = this.maxBytes / 8;
    const fits = (older: MemoryPart): boolean => {
      size += sizeOf(older);
      return size <= this.maxBytes;
    };
    this.parts = [...this.parts.toReversed().filter(fits).reverse(), part];
  }

  append(kind: FileKind, record: Buffer): void {
    this.parts.at(-1)?.files[kind].append(record);
  }
}
