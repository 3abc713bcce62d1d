import type { IncomingMessage } from 'node:http';

export const maxBodyBytes = 64 * 2 ** 20;

/** Null for a body over the limit, of which no more is read. */
export async function readBody(response: IncomingMessage): Promise<string | null> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of response) {
    size += piece.length;
    if (size > maxBodyBytes) return null;
    pieces.push(piece);
  }
  return Buffer.concat(pieces).toString();
}
