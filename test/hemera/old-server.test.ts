import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { hivetop } from '../support/cli.ts';
import { onCleanup } from '../support/processes.ts';
import { startControlled } from './fleet.ts';

test('a server from before May 2020, whose subsz has no server_id, can be scaled', async () => {
  const { nats, members } = await startControlled(1);
  const relay = createServer(async ({ url }, response) => {
    const page = await nats.monitor(url.slice(1));
    response.end(JSON.stringify(url.startsWith('/subsz') ? { ...page, server_id: undefined, now: undefined } : page));
  }).listen(0, '127.0.0.1');
  onCleanup(() => relay.close());
  await once(relay, 'listening');
  const url = `nats://127.0.0.1:${nats.port}?monitor=${relay.address().port}`;
  const { code, stderr } = await hivetop(['scale', url, '--service', 'math', '--count', '2', '--yes']);
  expect([code, stderr, (await members()).length]).toEqual([0, '', 2]);
});
