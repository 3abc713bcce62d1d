import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { capped, mib } from '../limits/capped.ts';
import { startFleet } from './fleet.ts';

test.each([
  ['larger than 64 MiB', () => Buffer.alloc(64 * mib + 1, ' ')],
  ['too many values', () => `{"server_id":"S","connections":[${'{},'.repeat(20 * mib)}{}]}`],
])('a page of the monitor port is refused as %s', async (reason, page) => {
  const { nats } = await startFleet();
  const varz = JSON.stringify(await nats.monitor('varz'));
  const monitor = createServer(({ url }, response) => response.end(url === '/varz' ? varz : page()));
  await once(monitor.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => monitor.close());
  const url = `nats://127.0.0.1:${nats.port}?monitor=${monitor.address().port}`;
  const { code, stderr } = await capped(['top', '--json', url]);
  expect([code, stderr]).toEqual([3, expect.stringContaining(reason)]);
});
