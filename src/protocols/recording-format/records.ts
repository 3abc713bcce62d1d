import { deflateSync, inflateSync } from 'node:zlib';
import { RefusedError, UsageError } from '../../errors.ts';
import { cleanText } from '../../text/clean.ts';
import { formatCount } from '../../text/format.ts';
import { hasTooManyValues } from '../../text/wire.ts';

/* The records that every file of a recording is made of. docs/recording.md describes the bytes. */

/** Both ends are included. */
export type TimeRange = { readonly from: number; readonly to: number };

/** A file on disk, a stretch of an exported file, or memory. It may grow, or be removed and then be empty. */
export type StoredFile = { size(): number; read(offset: number, length: number): Buffer };

export type StoredRecord = TimeRange & { readonly offset: number; readonly length: number };

/** Records that are read from the first on, as each is compressed against those before it. */
export type Chain = { readonly kind: string; readonly records: StoredRecord[]; from: number; to: number };

const version = 1;
const headerBytes = 18;
const dictionaryBytes = 16_384;
/**
 * A small file can unpack to any size. A snapshot of 100,000 workers is within these. A reader holds a whole chain, and
 * no record is added to one of `chainBytes`: the recorder begins anew at half of that.
 */
const limits = { recordBytes: 64 * 2 ** 20, recordValues: 4_000_000, chainBytes: 4 * 2 ** 20 } as const;
const scanBytes = 65_536;
const latestTime = 2 ** 48 - 1;

export function firstLine(what: 'recording' | 'export'): Buffer {
  return Buffer.from(`hivetop ${what} ${version}\n`);
}

/** Whether a file begins with that line. Throws where it is of another version. */
export function hasFirstLine(file: StoredFile, what: 'recording' | 'export'): boolean {
  const [, found, number] = /^hivetop (\w+) (\d+)\n/.exec(file.read(0, 32).toString('latin1')) ?? [];
  if (found === what && Number(number) !== version)
    throw new UsageError(`the recording has format ${number}, and this hivetop reads format ${version}; upgrade it`);
  return found === what;
}

function checksum(bytes: Buffer, start: number): number {
  let sum = 0;
  for (let at = start; at < start + headerBytes - 1; at++) sum = (sum * 31 + (bytes[at] as number) + 1) & 255;
  return sum;
}

function extend(dictionary: Buffer | undefined, text: Buffer): Buffer {
  return Buffer.concat([dictionary ?? Buffer.alloc(0), text.subarray(-dictionaryBytes)]).subarray(-dictionaryBytes);
}

/** Encodes the records of one chain. Its `kind` is a capital letter. */
export class ChainEncoder {
  /** How much JSON it holds. */
  textBytes = 0;
  records = 0;
  #dictionary: Buffer | undefined;

  constructor(private readonly kind: string) {}

  encode({ from, to }: TimeRange, value: unknown): Buffer {
    const text = Buffer.from(JSON.stringify(value));
    const body = deflateSync(text, { dictionary: this.#dictionary });
    const header = Buffer.alloc(headerBytes);
    header.write(this.#dictionary ? this.kind.toLowerCase() : this.kind);
    header.writeUIntBE(Math.min(latestTime, Math.max(0, Math.floor(from))), 1, 6);
    header.writeUIntBE(Math.min(latestTime, Math.max(0, Math.ceil(to))), 7, 6);
    header.writeUInt32BE(body.length, 13);
    header[headerBytes - 1] = checksum(header, 0);
    this.#dictionary = extend(this.#dictionary, text);
    this.textBytes += text.length;
    this.records++;
    return Buffer.concat([header, body]);
  }
}

/** A file may come from anywhere, so text that could steer a terminal is cleaned. */
export function parseRecord(bytes: Buffer): unknown {
  const json = bytes.toString();
  if (hasTooManyValues(json, limits.recordValues))
    throw new RefusedError(`has over ${formatCount(limits.recordValues)} values`);
  if (!/\\[ubfrt]|[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/.test(json)) return JSON.parse(json);
  const clean = (text: string): string => cleanText(text, text.length);
  return JSON.parse(json, (key, value) =>
    clean(key) !== key ? undefined : typeof value === 'string' ? clean(value) : value,
  );
}

/** The whole records of one file. Whatever follows the last of them, such as a torn one, is left out. */
export class RecordIndex {
  readonly #chains: Chain[] = [];
  #end = 0;

  constructor(private readonly file: StoredFile) {}

  /** In the order written, with what has been appended since the last call. */
  chains(): readonly Chain[] {
    const size = this.file.size();
    if (this.#end === 0 && size > 0 && hasFirstLine(this.file, 'recording')) this.#end = firstLine('recording').length;
    while (this.#end > 0 && this.#end + headerBytes <= size && this.#scan(size));
    return this.#chains;
  }

  /** The JSON of a chain's records, up to one that is damaged. */
  *texts(chain: Chain): Generator<Buffer> {
    const bytes = this.bytes(chain);
    const start = chain.records[0]?.offset ?? 0;
    let dictionary: Buffer | undefined;
    let bytesLeft = limits.chainBytes;
    for (const { offset, length } of [...chain.records]) {
      if (bytesLeft <= 0) return;
      const body = bytes.subarray(offset - start + headerBytes, offset - start + length);
      let text: Buffer;
      try {
        text = inflateSync(body, { dictionary, maxOutputLength: limits.recordBytes });
      } catch {
        return;
      }
      dictionary = extend(dictionary, text);
      bytesLeft -= text.length;
      yield text;
    }
  }

  /** What `read` makes of a chain's values, up to one that is damaged, or that it throws for. */
  *values<T>(chain: Chain, read: (value: unknown) => T): Generator<T> {
    for (const text of this.texts(chain)) {
      let value: T;
      try {
        value = read(parseRecord(text));
      } catch {
        return;
      }
      yield value;
    }
  }

  /** A chain as it is stored. */
  bytes({ records }: Chain): Buffer {
    const [first, last] = [records[0], records.at(-1)];
    return first && last ? this.file.read(first.offset, last.offset + last.length - first.offset) : Buffer.alloc(0);
  }

  /** Takes in the headers of one read. False once there is no further record. */
  #scan(size: number): boolean {
    const start = this.#end;
    const bytes = this.file.read(start, Math.min(scanBytes, size - start));
    for (let at = 0; at + headerBytes <= bytes.length; at = this.#end - start) {
      const letter = String.fromCharCode(bytes[at] as number);
      const length = headerBytes + bytes.readUInt32BE(at + 13);
      const isWhole = bytes[at + headerBytes - 1] === checksum(bytes, at) && this.#end + length <= size;
      if (!isWhole || !/[a-z]/i.test(letter)) return false;
      const [from, to] = [bytes.readUIntBE(at + 1, 6), bytes.readUIntBE(at + 7, 6)];
      if (letter <= 'Z') this.#chains.push({ kind: letter, records: [], from, to });
      const chain = this.#chains.at(-1);
      if (!chain) return false;
      chain.records.push({ from, to, offset: this.#end, length });
      [chain.from, chain.to] = [Math.min(chain.from, from), Math.max(chain.to, to)];
      this.#end += length;
    }
    return this.#end > start;
  }
}

export const noFile: StoredFile = { size: () => 0, read: () => Buffer.alloc(0) };
