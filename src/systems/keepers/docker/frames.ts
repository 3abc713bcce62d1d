import { StringDecoder } from 'node:string_decoder';
import { getOrAdd } from '../../../collections.ts';
import { SourceError } from '../../../errors.ts';
import type { OutputStream } from '../../kit/containers/runtime.ts';

const headerBytes = 8;
const maxFrameBytes = 2 ** 24;
const stderr = 2;
/** The engine stores a long line in pieces, and puts the time before each. */
const stamp = /^\d{4}-\d\d-\d\dT[\d:.]+Z /;

type Output = { readonly decoder: StringDecoder; isMidLine: boolean };

/** Takes apart a stream in which each piece has a header: which output it is from, and its length. */
export async function* readFrames(reply: AsyncIterable<Buffer>): OutputStream {
  const outputs = new Map<boolean, Output>();
  let pieces: Buffer[] = [];
  let missing = 0;
  for await (const piece of reply) {
    pieces.push(piece);
    missing -= piece.length;
    // To join a large frame anew at each piece would take quadratic time.
    if (missing > 0) continue;
    let rest = pieces.length > 1 ? Buffer.concat(pieces) : piece;
    const batches: { text: string; readonly isStderr: boolean }[] = [];
    while (rest.length >= headerBytes) {
      const end = headerBytes + rest.readUInt32BE(4);
      if (end > headerBytes + maxFrameBytes)
        throw new SourceError('the engine sent over 16 MiB of output in one frame');
      missing = end - rest.length;
      if (missing > 0) break;
      const isStderr = rest[0] === stderr;
      const output = getOrAdd(outputs, isStderr, () => ({ decoder: new StringDecoder(), isMidLine: false }));
      const skipped = output.isMidLine
        ? (stamp.exec(rest.toString('latin1', headerBytes, Math.min(end, 48)))?.[0].length ?? 0)
        : 0;
      const text = output.decoder.write(rest.subarray(headerBytes + skipped, end));
      output.isMidLine = rest[end - 1] !== 0x0a;
      const last = batches.at(-1);
      if (last?.isStderr === isStderr) last.text += text;
      else batches.push({ text, isStderr });
      rest = rest.subarray(end);
    }
    pieces = rest.length > 0 ? [rest] : [];
    yield* batches;
  }
}
