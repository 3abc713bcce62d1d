import { RefusedError } from '../../../errors.ts';

/*
 * A frame is one byte, 0x10 plus the number of its parts, and then each part: its length in four bytes, and that
 * many bytes, which begin with `j:` for JSON or `s:` for text.
 */

const version = 0x10;
/** The list of a thousand processes, each with its whole environment, is far smaller. */
const maxFrameBytes = 128 * 2 ** 20;

export function encodeFrame(parts: readonly (string | object)[]): Buffer {
  const encoded = parts.flatMap((part) => {
    const body = Buffer.from(typeof part === 'string' ? `s:${part}` : `j:${JSON.stringify(part)}`);
    const length = Buffer.alloc(4);
    length.writeUInt32BE(body.length);
    return [length, body];
  });
  return Buffer.concat([Buffer.of(version + parts.length), ...encoded]);
}

/** Cuts a socket's bytes into frames. */
export class FrameReader {
  #pieces: Buffer[] = [];
  #size = 0;
  /** Until this many bytes are there, no frame can be whole. */
  #needed = 1;

  /** Gives the frames that this piece completes, each as its parts without their `j:` or `s:`. */
  push(piece: Buffer): Buffer[][] {
    this.#pieces.push(piece);
    this.#size += piece.length;
    if (this.#size < this.#needed) return [];
    let rest: Buffer = Buffer.concat(this.#pieces);
    const frames: Buffer[][] = [];
    for (let frame = this.#read(rest); frame; frame = this.#read(rest)) {
      frames.push(frame.parts);
      rest = rest.subarray(frame.end);
    }
    [this.#pieces, this.#size] = [[rest], rest.length];
    return frames;
  }

  #read(bytes: Buffer): { readonly parts: Buffer[]; readonly end: number } | null {
    const count = (bytes[0] ?? version) - version;
    if (count < 0 || count > 0xf) throw new RefusedError("this is not pm2's socket; check the path");
    const parts: Buffer[] = [];
    let end = 1;
    while (parts.length < count && end <= bytes.length) {
      const from = end + 4;
      end = from > bytes.length ? from : from + bytes.readUInt32BE(end);
      parts.push(bytes.subarray(from + 2, end));
    }
    if (end > maxFrameBytes) throw new RefusedError('pm2 sent a message of more than 128 MB');
    this.#needed = end;
    return end > bytes.length ? null : { parts, end };
  }
}
