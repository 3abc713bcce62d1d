import { deflateSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAddress } from '../../src/sources/address.ts';
import { busOf } from '../../src/sources/mqtt/bus.ts';
import { decodeLogFields, encodeLog } from '../../src/sources/mqtt/log.ts';
import { decodeMessage, maxMessageBytes } from '../../src/sources/mqtt/rpc.ts';

test('the token is the one that Beekeeper works out for the same bus', () => {
  expect(busOf(parseAddress('mqtt://h?bus=backend-1')).tokens.admin).toBe('I8AcfhkiNV41kQTZZpbgUA');
});

test('a compressed message is read, unless it unpacks past the limit', () => {
  expect(decodeMessage(deflateSync('{"id":1}'))).toEqual({ id: 1 });
  expect(decodeMessage(deflateSync(`{"id":1}${' '.repeat(maxMessageBytes)}`, { level: 1 }))).toBeNull();
});

test('any bytes give an object or null', () => {
  const bytes = fc.oneof(
    fc.uint8Array(),
    fc.json(),
    fc.string().map((text) => `x${text}`),
  );
  fc.assert(fc.property(bytes, (payload) => typeof decodeMessage(Buffer.from(payload)) === 'object'));
});

test('a log entry survives the wire', () => {
  const name = fc.string({ minLength: 1 });
  const entry = fc.record({
    time: fc.integer({ min: 0, max: 4e12 }),
    level: fc.integer({ min: 1, max: 9 }),
    ...{ service: name, host: fc.option(name), pool: fc.option(name), pid: fc.option(fc.nat()) },
    message: fc.string({ unit: 'grapheme-composite' }).filter((text) => !/[\u2028-\u202e\u2066-\u2069]/.test(text)),
  });
  fc.assert(
    fc.property(
      entry,
      (sent) => void expect(decodeLogFields(decodeMessage(Buffer.from(encodeLog(sent))).params)).toEqual(sent),
    ),
  );
});

test('a log entry with odd fields is dropped, or is fit to show', () => {
  const odd = fc.oneof(
    fc.integer({ min: 0, max: 10 }),
    fc.double(),
    fc.string({ unit: 'binary-ascii' }),
    fc.jsonValue(),
  );
  fc.assert(
    fc.property(fc.record({ level: odd, tstamp: odd, service: odd, host: odd, message: odd }), (fields) => {
      const entry = decodeLogFields(fields);
      if (!entry) return;
      expect([1, 2, 3, 4, 5, 6, 7, 8, 9]).toContain(entry.level);
      expect(new Date(entry.time).getTime()).not.toBeNaN();
      expect(entry.service + entry.host + entry.message.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
    }),
  );
});
