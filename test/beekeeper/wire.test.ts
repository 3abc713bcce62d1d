import { deflateSync } from 'node:zlib';
import fc from 'fast-check';
import packets from 'mqtt-packet';
import { describe, expect, test } from 'vitest';
import { busOf } from '../../src/protocols/beekeeper/bus.ts';
import { decodeLog, decodeLogFields, encodeLog } from '../../src/protocols/beekeeper/log.ts';
import { notificationReader } from '../../src/protocols/beekeeper/notification.ts';
import { decodeMessage } from '../../src/protocols/beekeeper/rpc.ts';
import { parseAddress } from '../../src/transports/address.ts';
import { maxMessageBytes } from '../../src/transports/mqtt/link.ts';
import { PublishFastPath } from '../../src/transports/mqtt/publish-fast-path.ts';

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

describe('a notification', () => {
  const read = (json) => {
    const params = { host: undefined, pid: undefined, queue: undefined };
    const method = notificationReader(Object.keys(params))(json, params);
    return { method, host: params.host, pid: params.pid, queue: params.queue };
  };
  const text = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('host', '"pid":7,', 'params', '\\', '}]'));
  const others = fc.dictionary(
    fc.constantFrom('a', 'id', 'constructor', 'pid '),
    fc.oneof(fc.jsonValue(), fc.constant({ host: 'inner', method: 'inner', params: { pid: 0, queue: ['inner'] } })),
  );
  const inAnyOrder = (fields) =>
    fc.shuffledSubarray(Object.entries(fields), { minLength: Object.keys(fields).length }).map(Object.fromEntries);
  const wanted = fc.record({
    method: text,
    host: text,
    pid: fc.oneof(text, fc.integer(), fc.double({ min: 1e-30, max: 1e30, noNaN: true })),
    queue: fc.array(text),
  });
  const sent = fc.tuple(wanted, others, others, fc.nat(2)).chain(([{ method, ...own }, inner, outer, indent]) =>
    inAnyOrder({ ...inner, ...own })
      .chain((params) => inAnyOrder({ ...outer, method, params }))
      .map((message) => ({ json: JSON.stringify(message, null, indent), fields: { method, ...own } })),
  );

  test('is read in any order and layout, whatever else it holds', () => {
    fc.assert(
      fc.property(sent, ({ json, fields }) => {
        expect(read(json)).toEqual(fields);
      }),
    );
  });

  test('that is cut short is malformed', () => {
    fc.assert(fc.property(sent, fc.nat(), ({ json }, at) => read(json.slice(0, at % json.length)).method === null));
  });

  test.each(['', 'hello', '[]', '7', '{"method":"a\\x"}'])('%j is malformed', (json) => {
    expect(read(json).method).toBeNull();
  });
});

test('a log entry survives the wire', () => {
  const name = fc.string({ minLength: 1 });
  const entry = fc.record({
    time: fc.integer({ min: 0, max: 4e12 }),
    level: fc.integer({ min: 1, max: 9 }),
    ...{ service: name, host: fc.option(name), pool: fc.option(name), pid: fc.option(fc.nat()) },
    message: fc.string({ unit: 'grapheme-composite' }).filter((text) => !/[\u2028-\u202e\u2066-\u2069]/.test(text)),
  });
  fc.assert(fc.property(entry, (sent) => void expect(decodeLog(encodeLog(sent))).toEqual(sent)));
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

test('the fastPath takes and passes the same packets wherever the stream is cut', () => {
  const publish = fc.record({
    cmd: fc.constant('publish'),
    topic: fc.constantFrom('log/7/蜂', 'priv/x'),
    payload: fc.oneof(
      fc.string({ unit: 'grapheme' }),
      fc.nat(20_000).map((size) => 'x'.repeat(size)),
    ),
    properties: fc.constantFrom({}, { responseTopic: 'r'.repeat(200), userProperties: { auth: 'a' } }),
  });
  const stream = fc.array(fc.oneof(publish, fc.constant({ cmd: 'pingresp' })));
  const encode = (packet) => packets.generate(packet, { protocolVersion: 5 });
  fc.assert(
    fc.property(stream, fc.array(fc.oneof(fc.nat(3), fc.nat(3000))), (sent, cuts) => {
      const [taken, passed] = [[], []];
      const fastPath = new PublishFastPath(
        (topic) => (topic === 'log/7/蜂' ? (text) => taken.push(text) : null),
        15_000,
      );
      let bytes = Buffer.concat(sent.map(encode));
      for (const size of [...cuts, bytes.length]) {
        const chunk = bytes.subarray(0, size);
        passed.push(...fastPath.filter(chunk).map((packet) => packet.toString('latin1')));
        // The socket reads into the same buffer again.
        chunk.fill(0);
        bytes = bytes.subarray(size);
      }
      const isLog = ({ topic }) => topic === 'log/7/蜂';
      expect(taken).toEqual(sent.filter(isLog).map(({ payload }) => (payload.length > 15_000 ? '' : payload)));
      expect(passed).toEqual(
        sent.filter((packet) => !isLog(packet)).map((packet) => encode(packet).toString('latin1')),
      );
    }),
  );
});

test('the fastPath leaves broken packets for MQTT.js to refuse', () => {
  const chunks = fc.array(fc.array(fc.constantFrom(0x30, 0, 1, 2, 3, 0x80, 0xff)).map((bytes) => Buffer.from(bytes)));
  fc.assert(
    fc.property(chunks, (all) => {
      const fastPath = new PublishFastPath(() => null, 100);
      const passed = Buffer.concat(all.flatMap((chunk) => fastPath.filter(chunk)));
      expect(passed).toEqual(Buffer.concat(all).subarray(0, passed.length));
    }),
  );
});
