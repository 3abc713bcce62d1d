import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { HivetopError } from '../../src/errors.ts';
import { LogEncoder, logsNewestFirst } from '../../src/protocols/recording-format/logs.ts';
import { fileName, openParts, recordingPath } from '../../src/protocols/recording-format/parts.ts';
import { applyPatch, makePatch } from '../../src/protocols/recording-format/patch.ts';
import { ChainEncoder, firstLine, RecordIndex } from '../../src/protocols/recording-format/records.ts';
import { excerptOf } from '../../src/recording/export.ts';
import { exportedFile } from '../../src/recording/export-file.ts';
import { RecordingReader } from '../../src/recording/reader.ts';
import { tempDir } from '../support/processes.ts';
import { always, logEntry, readerOf, recorderIn, SimulatedFleet, start } from './simulated-fleet.ts';

const asFile = (bytes) => ({ size: () => bytes.length, read: (at, length) => bytes.subarray(at, at + length) });
const fileOf = (records) => Buffer.concat([firstLine('recording'), ...records]);
const throughJson = (value) => JSON.parse(JSON.stringify(value));

function valuesIn(bytes) {
  const index = new RecordIndex(asFile(bytes));
  return index.chains().flatMap((chain) => [...index.values(chain, (value) => value)]);
}

/** Few keys and ids, so that two values often share some. */
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom(null, true, false, '', 'a', 0, 1, 0.5, 2 ** 53, -(2 ** 53) + 1, 2 ** 53 - 1, 1e300),
    fc.integer(),
    fc.double({ noNaN: true, noDefaultInfinity: true }),
    fc.array(tie('json'), { maxLength: 4 }),
    fc.dictionary(fc.constantFrom('id', 'name', 'value', 'keys', '0', '', '__proto__', 'constructor'), tie('json')),
  ),
}));

test('a patch gives back any value from any other, with its keys in order', () => {
  fc.assert(
    fc.property(fc.array(json.map(throughJson), { minLength: 2, maxLength: 12 }), (values) => {
      for (const [at, after] of values.slice(1).entries()) {
        const patch = throughJson(makePatch(values[at], after));
        expect(JSON.stringify(applyPatch(values[at], patch))).toBe(JSON.stringify(after));
      }
    }),
  );
});

describe('records', () => {
  const chains = fc.array(fc.array(fc.string(), { minLength: 1, maxLength: 4 }), { minLength: 1, maxLength: 4 });
  const encode = (lists) =>
    lists.flatMap((texts) => {
      const encoder = new ChainEncoder('S');
      return texts.map((text) => encoder.encode({ from: start, to: start }, text));
    });

  test('a file that is cut anywhere gives every record before the cut, with or without zeros after it', () => {
    fc.assert(
      fc.property(chains, fc.nat(), fc.constantFrom(0, 4096), (lists, cut, zeros) => {
        const records = encode(lists);
        const bytes = fileOf(records).subarray(0, cut % (fileOf(records).length + 1));
        const whole = records.filter((_, at) => fileOf(records.slice(0, at + 1)).length <= bytes.length).length;
        const read = valuesIn(Buffer.concat([bytes, Buffer.alloc(zeros)]));
        expect(read).toEqual(lists.flat().slice(0, Math.max(whole, zeros && read.length)));
      }),
    );
  });

  test('a changed byte loses records, and never changes one', () => {
    fc.assert(
      fc.property(chains, fc.nat(), fc.integer({ min: 1, max: 255 }), (lists, place, bits) => {
        const body = Buffer.concat(encode(lists));
        body[place % body.length] ^= bits;
        const left = lists.flat();
        for (const text of valuesIn(fileOf([body]))) expect(left.splice(0, left.indexOf(text) + 1).at(-1)).toBe(text);
      }),
    );
  });

  test('text that could steer a terminal is cleaned as it is read', () => {
    const record = new ChainEncoder('S').encode(always, { text: '\x1b]52;c;x\x07a\x9b2Jb\u202e', '\x1b[2J': 1 });
    expect(valuesIn(fileOf([record]))).toEqual([{ text: 'ab\ufffd' }]);
  });
});

test('log entries come back as they went in', () => {
  const text = fc.string({ unit: fc.constantFrom('a', ' ', '\n', '"', '\\', 'u', 'é', '😀') });
  const entry = fc.record({
    time: fc.integer({ min: start - 500_000, max: start + 500_000 }),
    level: fc.integer({ min: 1, max: 9 }),
    service: fc.constantFrom('a', 'null', ''),
    host: fc.constantFrom('a', 'null', null),
    pool: fc.constantFrom('a', 'null', null),
    pid: fc.constantFrom(1, null),
    message: text,
  });
  fc.assert(
    fc.property(fc.array(fc.array(entry, { minLength: 1 }), { minLength: 1, maxLength: 4 }), (batches) => {
      const encoder = new LogEncoder();
      const records = batches.map((entries) => {
        for (const one of entries) encoder.add(one);
        return encoder.take(start);
      });
      const parts = [{ number: 1, from: start, files: { logs: asFile(fileOf(records)) } }];
      expect([...logsNewestFirst(parts, always)].flatMap(({ entries }) => entries)).toEqual(batches.flat());
    }),
  );
});

describe('a whole recording', () => {
  const folder = tempDir();
  let exported;

  beforeAll(() => {
    const [recorder, fleet] = [recorderIn(folder), new SimulatedFleet({ workers: 2, queues: 1, services: 1 })];
    fleet.failing = true;
    for (let time = start; time < start + 70_000; time += 4000) {
      fleet.run(recorder, time, 1);
      recorder.log(logEntry(time, 'card declined', { level: 4 }));
    }
    recorder.close();
    exported = Buffer.concat([...exportedFile(excerptOf(readerOf(folder), always))]);
  });

  /** Any error but hivetop's own fails the test. */
  function readAll(open) {
    try {
      const reader = new RecordingReader(open(), {});
      for (const spanMs of [60_000, 3_600_000]) {
        const past = reader.at(start + 70_000, spanMs);
        expect(past?.trends.trend('fleet', '', 'jobsPerSec', past.time, spanMs, 10).length ?? 10).toBe(10);
      }
      reader.finding(start, 1);
      const saved = Buffer.concat([...exportedFile(excerptOf(reader, { from: start + 9000, to: start + 50_000 }))]);
      expect(saved.toString('latin1')).toMatch(/^hivetop export 1\n/);
    } catch (error) {
      if (!(error instanceof HivetopError)) throw error;
    }
  }

  test('with any stretch of bytes replaced, it opens or is refused', () => {
    const file = join(tempDir(), 'damaged');
    fc.assert(
      fc.property(fc.nat(exported.length), fc.nat(40), fc.uint8Array({ maxLength: 40 }), (at, length, bytes) => {
        writeFileSync(file, Buffer.concat([exported.subarray(0, at), bytes, exported.subarray(at + length)]));
        readAll(() => openParts(file));
      }),
    );
  });

  test('with any value in a whole record replaced, it opens or is refused', () => {
    const [part] = openParts(folder)();
    const replace = (value, [pick, ...path], other) => {
      const keys = typeof value === 'object' && value !== null ? Object.keys(value) : [];
      if (pick === undefined || keys.length === 0) return other;
      const key = keys[pick % keys.length];
      return Object.assign(structuredClone(value), { [key]: replace(value[key], path, other) });
    };
    const kinds = fc.constantFrom('fleet', 'fleet', 'trends', 'events', 'logs');
    fc.assert(
      fc.property(kinds, fc.array(fc.nat(), { maxLength: 7 }), json, (kind, path, other) => {
        const index = new RecordIndex(part.files[kind]);
        const records = index.chains().flatMap((chain) => {
          const encoder = new ChainEncoder(chain.kind);
          return [...index.values(chain, (value) => value)].map((value, at) =>
            encoder.encode(chain.records[at], at === 0 ? replace(value, path, other) : value),
          );
        });
        const parts = [{ ...part, files: { ...part.files, [kind]: asFile(fileOf(records)) } }];
        readAll(() => () => parts);
      }),
    );
  });

  test('a later version, another kind of file and a missing one are refused by name', () => {
    const later = tempDir();
    writeFileSync(join(later, fileName({ number: 1, from: start }, 'fleet')), 'hivetop recording 2\n');
    writeFileSync(join(later, 'export'), 'hivetop export 2\n');
    writeFileSync(join(later, 'notes'), 'hello');
    const refusal = 'the recording has format 2, and this hivetop reads format 1; upgrade it';
    expect(() => readerOf(later).range()).toThrow(refusal);
    expect(() => readerOf(join(later, 'export'))).toThrow(refusal);
    expect(() => readerOf(join(later, 'notes'))).toThrow('notes: it is not a file that hivetop export saved');
    expect(() => readerOf(join(folder, readdirSync(folder)[0]))).toThrow('give its folder');
    expect(() => readerOf(join(later, 'none'))).toThrow('none: no such file');
  });

  test('a record is laid out as docs/recording.md says', () => {
    const bytes = readFileSync(join(folder, '00000001-20270104T030000.000Z.fleet'));
    const header = bytes.subarray(20, 38);
    expect(bytes.toString('latin1', 0, 21)).toBe('hivetop recording 1\nS');
    expect([header.readUIntBE(1, 6), header.readUIntBE(7, 6)]).toEqual([start, start]);
    expect(header[17]).toBe(header.subarray(0, 17).reduce((sum, byte) => (sum * 31 + byte + 1) % 256, 0));
    expect(bytes.toString('latin1', 38 + header.readUInt32BE(13))).toMatch(/^s/);
  });
});

test('a path may be typed as it is, or percent-encoded', () => {
  const folder = join(tempDir(), 'a b%20c');
  mkdirSync(folder);
  for (const typed of [folder, `recording://${folder}`, `recording://${encodeURI(folder)}`])
    expect(recordingPath(typed)).toBe(folder);
});
