import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { RefusedError } from '../../src/errors.ts';
import { Engine } from '../../src/systems/keepers/docker/engine.ts';

/** What running a script throws when the engine prints this in place of its output. */
function failureOf(text) {
  const frame = Buffer.concat([Buffer.from([1, 0, 0, 0, 0, 0, 0, text.length]), Buffer.from(text)]);
  const api = { call: async () => ({ Id: 'exec' }), open: async () => Readable.from([frame]) };
  return new Engine(api).runScript({ id: 'mail' }, 'true').catch((error) => error);
}

test.each([
  'task 4f2a not found: not found',
  'OCI runtime exec failed: lstat /proc/412/ns/ipc: no such file or directory',
  'cannot exec in a stopped state: unknown',
])('a container that ends as it is looked into may be tried again: %s', async (text) => {
  const error = await failureOf(text);
  expect([error instanceof RefusedError, error.message]).toEqual([false, text]);
});

test('an image without a shell is not', async () => {
  const error = await failureOf('OCI runtime exec failed: exec: "sh": executable file not found in $PATH');
  expect([error instanceof RefusedError, error.message]).toEqual([true, 'its image has no sh']);
});
