import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseKey } from '../../src/systems/jobs/laravel/keys.ts';
import { parsePayload } from '../../src/systems/jobs/laravel/payload.ts';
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
