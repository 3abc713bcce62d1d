import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseKey } from '../../src/protocols/laravel/keys.ts';
import { parseArguments, parsePayload } from '../../src/protocols/laravel/payload.ts';
import { cleanName } from '../../src/text/clean.ts';

const text = fc.string({ unit: 'binary-ascii', minLength: 1 });

test('a payload, whole or cut inside its data, gives its class and never its arguments', () => {
  fc.assert(
    fc.property(text, fc.nat(60), (displayName, lost) => {
      const data = { commandName: 'App\\Job', command: `O:3:"Job":1:{s:8:"password";s:16:"private-argument";}` };
      const whole = JSON.stringify({ uuid: 'u-1', displayName, job: 'Handler@call', maxTries: 3, timeout: null, data });
      const payload = parsePayload(whole.slice(0, whole.length - lost));
      expect(payload).toMatchObject({ name: cleanName(displayName), facts: { UUID: 'u-1', 'Max tries': '3' } });
      expect(JSON.stringify(payload)).not.toContain('private-argument');
    }),
  );
});

test("arguments are the job's own properties, also in a payload that a phpredis serializer has wrapped", () => {
  const command = 'O:3:"Job":3:{s:5:"order";i:4127;s:5:"queue";N;s:7:"chained";a:0:{}}';
  const payload = (data) => JSON.stringify({ uuid: 'u-1', displayName: 'Job', job: 'Handler@call', data });
  const plain = payload({ command });
  for (const stored of [plain, `s:${plain.length}:"${plain}";`, `\0\0\0\x02\x11\x7f${plain}`, JSON.stringify(plain)]) {
    expect([parsePayload(stored).uuid, parseArguments(stored)]).toEqual(['u-1', '{"order":4127}']);
  }
  expect(parseArguments(payload({ command: 'eyJpdiI6' }))).toBe('(encrypted)');
  expect(parseArguments(payload([7]))).toBe('[7]');
});

test('other text and other JSON is no Laravel job', () => {
  const sidekiq = JSON.stringify({ class: 'Mail', args: [], jid: 'a1', job: 'x' });
  fc.assert(fc.property(fc.oneof(text, fc.json(), fc.constant(sidekiq)), (body) => parsePayload(body) === null));
});

test('each key of a queue gives its prefix and name', () => {
  const part = fc.stringMatching(/^[a-c_:{}-]{1,12}$/);
  fc.assert(
    fc.property(part, part, fc.constantFrom('', ':delayed', ':reserved', ':notify'), (prefix, name, suffix) => {
      const list = `${prefix}queues:${name}`;
      expect(parseKey(list + suffix)).toEqual({ prefix, name, list });
    }),
  );
});
