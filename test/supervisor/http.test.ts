import fc from 'fast-check';
import { expect, test } from 'vitest';
import { HttpReplyReader, NotHttp, TooLarge } from '../../src/sources/common/http-reply.ts';

function read(bytes, cuts) {
  const reader = new HttpReplyReader();
  const ends = [...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  for (const [at, end] of ends.entries()) {
    const reply = reader.push(bytes.subarray(ends[at - 1] ?? 0, end));
    if (reply) return { ...reply, reusable: reader.reusable };
  }
  const reply = reader.end();
  return reply && { ...reply, reusable: reader.reusable };
}

const framings = {
  length: (parts) => `Content-Length: ${Buffer.byteLength(parts.join(''))}\r\n\r\n${parts.join('')}`,
  chunks: (parts) =>
    `transfer-encoding: chunked\r\n\r\n${parts.map((part) => `${Buffer.byteLength(part).toString(16)};x\r\n${part}\r\n`).join('')}0\r\nA: b\r\n\r\n`,
  close: (parts) => `\r\n${parts.join('')}`,
};

test('a body comes out whole in any framing, wherever the stream is cut, and one that is cut short does not', () => {
  const part = fc.oneof(fc.string({ unit: 'binary', minLength: 1 }), fc.constantFrom('\r\n', '0\r\n\r\n'));
  const framing = fc.constantFrom(...Object.keys(framings));
  fc.assert(
    fc.property(fc.array(part), framing, fc.array(fc.nat()), fc.nat(), (parts, kind, cuts, short) => {
      const bytes = Buffer.from(`HTTP/1.1 200 OK\r\nServer: x\r\n${framings[kind](parts)}`);
      expect(read(bytes, cuts)).toEqual({ status: 200, body: parts.join(''), reusable: kind !== 'close' });
      if (kind !== 'close') expect(read(bytes.subarray(0, short % bytes.length), cuts)).toBeNull();
    }),
  );
});

test('any other bytes are read or refused, with no other error', () => {
  const words = ['HTTP/1.1 200 OK\r\n', '\r\n', 'Content-Length: ', 'Transfer-Encoding: chunked\r\n', '-1', '5', 'f'];
  const piece = fc.oneof(fc.constantFrom(...words, '9'.repeat(400)), fc.string({ maxLength: 3 }));
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 20 }), fc.array(fc.nat()), (pieces, cuts) => {
      try {
        read(Buffer.from(words[0] + pieces.join('')), cuts);
      } catch (error) {
        expect([NotHttp, TooLarge]).toContain(error.constructor);
      }
    }),
  );
});

test('a head that never ends is refused', () => {
  expect(() => read(Buffer.from(`HTTP/1.1 200 OK\r\n${'a'.repeat(70_000)}`), [])).toThrow(NotHttp);
});
