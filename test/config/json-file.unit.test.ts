import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import * as v from 'valibot';
import { expect, test } from 'vitest';
import { UsageError } from '../../src/errors.ts';
import { parseJsonFile, readJsonFile } from '../../src/text/json-file.ts';
import { tempDir } from '../support/processes.ts';

const schema = v.strictObject({
  password: v.string(),
  port: v.optional(v.pipe(v.number(), v.integer(), v.minValue(1))),
  pools: v.optional(v.array(v.union([v.string(), v.strictObject({ count: v.number() })]))),
  env: v.optional(v.record(v.string(), v.string())),
});

function save(content) {
  const file = join(tempDir(), 'f.json');
  writeFileSync(file, content);
  return file;
}

test('a file as people save it reads like a clean one', async () => {
  const text =
    '\ufeff# it\'s "mine\r\n{ // one # two\r\n"password": "a#b//c\\"#", /* # " */ "pools": ["x",], # end\r\n}\r\n';
  expect(await readJsonFile(save(text), schema)).toEqual({ password: 'a#b//c"#', pools: ['x'] });
});

test.each([
  ['{\r\n  "password": "hunter2"\r\n  "port": 1 }', '3:3: a "," or a closing bracket should come before this'],
  ['{ "password": hunter2 }', '1:15: put text and keys in straight double quotes'],
  ['{ "password": “hunter2” }', '1:15: put text and keys in straight double quotes'],
  ['{ "password": "hunter2 }', '1:15: this text has no closing quote'],
  ['{ "password": "hunter2\\d" }', '1:15: this text holds a bad escape'],
  ['{ "password": "hunter2"', '1:24: a closing "}" is missing'],
  ['{ "password": ["hunter2"] }', '1:15: "password" must be text in double quotes'],
  ['{ "password": "", "port": "hunter2" }', '1:27: "port" must be a number'],
  ['{ "password": "", "port": 0 }', '1:27: "port" must be at least 1'],
  ['{ "pasword": "hunter2" }', '1:3: "pasword" is unknown; did you mean password?'],
  ['{ "redis://:hunter2@h": 1 }', '1:3: this key is unknown; the keys here are password, port, pools'],
  ['{ "password": "", "pools": [{ "cuont": 1 }] }', '1:31: "cuont" is unknown; did you mean count?'],
  ['{ "password": "", "pools": [1] }', '1:29: each item of "pools" must be text in double quotes or an object'],
  ['{ "password": "", "password": "hunter2" }', '1:19: "password" is given twice'],
  ['{ "password": "", "env": ["A=hunter2"] }', '1:26: "env" must be an object in { }, not a list'],
  ['{ "password": "", "env": { "prototype": "" } }', '1:28: "prototype" cannot be used as a name'],
  ['\n{}', '2:1: "password" is missing'],
  ['# nothing', '1:1: "password" is missing'],
  ['"hunter2"', '1:1: the file must be an object'],
  ['['.repeat(100_000), '1:33: nested more than 32 deep'],
])('mistake %#', (text, message) => {
  const read = () => parseJsonFile('f.json', text, schema);
  expect(read).toThrow(`f.json:${message}`);
  expect(read).not.toThrow('hunter2');
});

test('a file that is too large, in UTF-16, missing or a folder is refused by name', async () => {
  await expect(readJsonFile(save(' '.repeat(2 ** 20 + 1)), schema)).rejects.toThrow('f.json is larger than 1 MiB');
  await expect(readJsonFile(save(Buffer.from('\ufeff{}', 'utf16le')), schema)).rejects.toThrow(
    'save the file as UTF-8',
  );
  await expect(readJsonFile(join(tempDir(), 'f.json'), schema)).rejects.toThrow('f.json: no such file');
  await expect(readJsonFile(tempDir(), schema)).rejects.toThrow('it is a folder');
});

test('comments change no value', () => {
  fc.assert(
    fc.property(fc.jsonValue({ maxDepth: 4 }), fc.string(), fc.constantFrom('#', '//'), (value, comment, mark) => {
      const json = JSON.stringify(value, null, 1);
      const parsed = parseJsonFile(
        'f',
        json.replaceAll('\n', () => ` ${mark}${comment}\r\n`),
        v.unknown(),
      );
      expect(JSON.stringify(parsed, null, 1)).toBe(json);
    }),
  );
});

test('any text is read, or refused in one line with its place', () => {
  const piece = fc.constantFrom(
    ...'{}[]:,"#\\\n1 ',
    '/*',
    '*/',
    '"password"',
    '"pools"',
    '"__proto__"',
    'null',
    '\x1b',
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 20 }), (pieces) => {
      try {
        expect(parseJsonFile('f', pieces.join(''), schema)).toHaveProperty('password');
      } catch (error) {
        expect(error).toBeInstanceOf(UsageError);
        expect(error.message).toMatch(/^f:\d+:\d+: [ -~]+$/);
      }
    }),
  );
});
