import { expect, test } from 'vitest';
import { Installation } from '../../src/systems/jobs/horizon/installation.ts';
import { Keyspace } from '../../src/systems/jobs/horizon/keyspace.ts';
import { ServerStatus } from '../../src/systems/redis/server-status.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { addFailures } from './keys.ts';

test('a poll in which the first reading of the failed jobs ends does not claim to know every queue', async () => {
  const client = redisClient(await startRedis());
  await addFailures(client, { count: 3, queue: 'only-failed' });
  const { clock, bulk } = new ServerStatus();
  const link = { client, clock, bulk, now: Date.now, remembered: new Set(), once: true, needs: 'everything' };
  const labels = { service: (name) => name, queue: (name) => name };
  const installation = new Installation(new Keyspace(link, 'shop_horizon:'), {}, labels);

  await installation.read();
  await installation.failed.settled();
  expect(installation.observe()).toMatchObject({ queues: [], pending: [{ kind: 'search' }] });

  await installation.read();
  expect(installation.observe()).toMatchObject({ queues: [{ name: 'only-failed', failed: 3 }], pending: [] });
});
