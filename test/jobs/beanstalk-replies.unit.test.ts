import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SourceError } from '../../src/errors.ts';
import { maxJobBytes, parseStats, parseTubes, ReplyReader } from '../../src/systems/jobs/beanstalk/replies.ts';

function read(bytes, cuts = []) {
  const replies = [];
  const reader = new ReplyReader((reply) => replies.push(reply));
  const ends = [...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  for (const [at, end] of ends.entries()) reader.push(bytes.subarray(ends[at - 1] ?? 0, end));
  return replies;
}

function found(id, body) {
  return Buffer.concat([Buffer.from(`FOUND ${id} ${body.length}\r\n`), body, Buffer.from('\r\nNOT_FOUND\r\n')]);
}

test('any bodies come out whole, wherever the stream is cut', () => {
  const body = fc.oneof(fc.uint8Array(), fc.constant(Buffer.from('\r\nOK 3\r\n'))).map((bytes) => Buffer.from(bytes));
  fc.assert(
    fc.property(fc.array(body), fc.array(fc.nat()), (bodies, cuts) => {
      const replies = read(Buffer.concat(bodies.map((bytes, id) => found(id, bytes))), cuts);
      expect(replies).toEqual(
        bodies.flatMap((bytes, id) => [
          { status: 'FOUND', id: String(id), bytes: bytes.length, body: bytes.toString() },
          { status: 'NOT_FOUND', id: null, bytes: 0, body: '' },
        ]),
      );
    }),
  );
});

test('any other bytes are read or refused, with no other error', () => {
  const piece = fc.oneof(fc.constantFrom('OK ', 'FOUND 1 ', '2', '-1', '99999999999', '\r\n', 'USING x'), fc.string());
  fc.assert(
    fc.property(fc.array(piece), fc.array(fc.nat()), (pieces, cuts) => {
      try {
        read(Buffer.from(pieces.join('')), cuts);
      } catch (error) {
        expect(error).toBeInstanceOf(SourceError);
      }
    }),
  );
});

test('only the start of a large job is kept, and endless lines and lists are refused', () => {
  const [job, next] = read(found(7, Buffer.alloc(1_000_000, 'x')), [10, 70_000, 500_000]);
  expect([job.bytes, job.body.length, next.status]).toEqual([1_000_000, maxJobBytes, 'NOT_FOUND']);
  expect(() => read(Buffer.alloc(1000, 'x'))).toThrow('not a Beanstalkd server');
  expect(() => read(Buffer.from('OK 99999999999\r\n'))).toThrow('larger than 16 MiB');
  expect(parseTubes(`---\n${'- a\n'.repeat(20_000)}`)).toHaveLength(20_000);
  expect(() => parseTubes(`---\n${'- a\n'.repeat(20_001)}`)).toThrow('over 20,000 tubes');
});

test('tube names stay text, quoted as in 1.13 or not', () => {
  const name = fc.oneof(
    fc.constantFrom('007', 'null', '1e3', '__proto__'),
    fc.stringMatching(/^\w[\w+/;.$()-]{0,199}$/),
  );
  fc.assert(
    fc.property(name, fc.constantFrom('', '"'), (tube, quote) => {
      expect(parseTubes(`---\n- default\n- ${tube}\n- bad name\r\n`)).toEqual(['default', tube]);
      const stats = parseStats(`---\nname: ${quote}${tube}${quote}\nos: #1 SMP: x\n`);
      expect([stats.get('name'), stats.get('os')]).toEqual([tube, '#1 SMP: x']);
    }),
  );
});
