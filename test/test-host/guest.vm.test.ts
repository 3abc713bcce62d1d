import { expect, test } from 'vitest';
import { startRedis } from '../support/servers.ts';
import { guest } from './guest.ts';

test('a container in the guest runs its Ruby and reaches a server of the tests', async () => {
  const redis = await startRedis();
  const port = await guest.share(redis.port);
  await guest.docker();
  const script = `require "redis"; print Redis.new(url: "redis://${guest.address}:${port}").ping`;
  expect(await guest.sh(`docker run --rm -v /usr:/usr:ro local/worker:1 ruby -e '${script}'`)).toBe('PONG');
});
