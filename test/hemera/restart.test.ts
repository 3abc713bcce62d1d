import { expect, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { subscribe } from '../support/hemera.ts';
import { eventually } from '../support/processes.ts';
import { startControlled } from './fleet.ts';

test('the preview says that requests will be lost, and nothing happens without --allow-downtime', async () => {
  const { run, members } = await startControlled(2);
  const before = await members();
  const { code, stdout, stderr } = await run('restart');
  expect([code, stderr]).toEqual([2, expect.stringContaining('--allow-downtime')]);
  expect(stdout).toContain('requests in flight will be lost');
  expect(stdout).toMatch(/Left out .*did not fork it/);
  expect(await members()).toEqual(before);
});

test('in a fleet too large to list its forks while watching, the parent is still left out', async () => {
  const { nats, url, run, members } = await startControlled(2);
  for (let at = 0; at < 32; at++) {
    const { socket } = await subscribe(nats.port, 'store queue.store', 'controlplane queue.controlplane');
    socket.on('data', (text) => {
      for (const [, inbox] of text.matchAll(/^MSG controlplane \d+ (\S+)/gm)) {
        const reply = JSON.stringify({ error: { name: 'PatternNotFound' } });
        socket.write(`PUB ${inbox} ${reply.length}\r\n${reply}\r\n`);
      }
    });
  }
  expect((await topJson(url)).services[0].facts.Forks).toMatch(/^unknown: over 32/);
  const before = await members();
  expect(await run('restart', '--allow-downtime', '--watch=0')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('taken for the parent'),
  });
  expect((await members()).filter((id) => before.includes(id))).toEqual([Math.min(...before)]);
});

test('a replacement that dies after a few seconds stops the restart, and the old fork stays', async () => {
  const { add, run, deploy, members } = await startControlled(2);
  await add({ fixture: 'controlplane', callsPerSec: 20 });
  const before = await members();
  deploy('dies soon');
  const { code, stdout } = await run('restart', '--allow-downtime', '--watch=0');
  expect([code, stdout]).toEqual([1, expect.stringContaining('its replacement died')]);
  expect(await members()).toEqual(before);
});

test('while listening, a replacement that fails every request is taken back', async () => {
  const { add, url, deploy, members } = await startControlled(2);
  await add({ fixture: 'controlplane', callsPerSec: 40 });
  const before = await members();
  deploy('fails');
  const { code, stdout } = await hivetop(['restart', `${url}&listen=1`, '--all', '--yes', '--allow-downtime']);
  expect([code, stdout]).toEqual([1, expect.stringContaining('of jobs are failing')]);
  await eventually(async () => String(await members()) === String(before));
});
