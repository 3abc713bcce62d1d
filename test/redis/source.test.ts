import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BulkReads } from '../../src/systems/kit/bulk-reads.ts';
import { escapeGlob } from '../../src/systems/redis/glob.ts';
import { KeySearch } from '../../src/systems/redis/key-search.ts';
import { database, watch } from '../sidekiq/fixtures.ts';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { addKeys, redisClient, startCluster, startSentinel } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { failedJob, writeHeartbeat } from '../support/sidekiq.ts';

function searchOf(client, patterns, roundTripMs = 0) {
  const bulk = Object.defineProperty(new BulkReads(), 'roundTripMs', { value: roundTripMs });
  return new KeySearch({ nodes: () => [client], bulk, prefix: null }, patterns);
}

test('an empty database says that nothing was found, and what was looked for', async () => {
  const { code, stdout, stderr } = await hivetop(['top', '--json', (await startRedis()).url]);
  expect([code, JSON.parse(stdout).services]).toEqual([0, []]);
  expect(stderr).toMatch(/nothing.*Sidekiq, BullMQ, Laravel/i);
});

test('a system is found among many keys, also when it starts later', async () => {
  const { url, client } = await database();
  await addKeys(client, 5000);
  const { fleet } = await watch(url);
  expect(fleet().workers).toEqual([]);
  await writeHeartbeat(client, 7, { prefix: 'late:' });
  await eventually(() => fleet().workers.length === 1);
  expect((await topJson(url)).workers).toHaveLength(1);
});

test.each([9000, 33_000, 45_000])('several cursors find every one of %i keys on a far server', async (count) => {
  const { client } = await database();
  await addKeys(client, count);
  const search = searchOf(client, ['cache:*'], 150);
  await search.advance().then(() => search.waitForFirstPass(20_000));
  expect([search.isComplete, search.keys('cache:*').length]).toEqual([true, count]);
});

test('a server whose cursors are plain offsets is searched with one cursor', async () => {
  for (const count of [20_000, 31_000, 48_000]) {
    const keys = Array.from({ length: count }, (_, at) => `cache:${at}`);
    const scan = async (cursor, ...rest) => {
      const end = Number(cursor) + rest.at(-1);
      return [end < count ? String(end) : '0', keys.slice(Number(cursor), end)];
    };
    const search = searchOf({ scan, dbsize: async () => count }, ['cache:*'], 150);
    await search.advance().then(() => search.waitForFirstPass(20_000));
    expect(search.keys('cache:*')).toHaveLength(count);
  }
});

test('a command that names a prefix and a queue needs no search, and still finds every namesake', async () => {
  const { url, client } = await database();
  await client.hset('shop:mail:meta', 'version', 'bullmq:6.9.0');
  await client.hset('shop:images:meta', 'version', 'bullmq:6.9.0');
  await client.rpush('shop:queues:mail', '{"displayName":"Mail","job":"Handler@call"}');
  await client.sadd('shop:queues', 'mail');
  const list = (queue) => hivetop(['queue', 'list', `${url}?prefix=shop`, '--queue', queue, '--json']);
  expect(
    JSON.parse((await list('mail')).stdout)
      .map(({ system }) => system)
      .sort(),
  ).toEqual(['BullMQ', 'Laravel', 'Sidekiq']);
  expect(await client.info('commandstats')).not.toContain('cmdstat_scan');
  expect(await list('imgaes')).toMatchObject({ code: 2, stderr: expect.stringContaining('images') });
});

test('patterns match as they do in Redis', async () => {
  const { client } = await database();
  const text = fc.string({ unit: fc.constantFrom(...'ab:.*?[]\\{$\n'), minLength: 1, maxLength: 4 });
  const pattern = fc.array(
    fc.oneof(text.map(escapeGlob), fc.constantFrom('*', '*', 'ab:ab', 'b:baa', '?', '[ab]', '[^a]')),
    {
      minLength: 1,
      maxLength: 3,
    },
  );
  await client.mset(fc.sample(text, 300).flatMap((key) => [key, '', `${key}ab:ab`, '', `b:baa${key}`, '']));
  await fc.assert(
    fc.asyncProperty(pattern, pattern, async (...both) => {
      const globs = both.map((parts) => parts.join(''));
      const scanner = searchOf(client, globs);
      await scanner.advance().then(() => scanner.waitForFirstPass(20_000));
      for (const glob of globs) expect(scanner.keys(glob)).toEqual((await client.keys(glob)).sort());
    }),
  );
});

test("one system that may not be read does not hide another's queues", async () => {
  const { server, client } = await database();
  await client.hset('bull:mail:meta', 'version', 'bullmq:5.0.0');
  await client.acl('SETUSER', 'bull', 'on', '>pw', '~bull:*', '+@read');
  const { queues, sources } = await topJson(`redis://bull:pw@127.0.0.1:${server.port}`, '--window', '0');
  expect(queues).toMatchObject([{ name: 'mail' }]);
  expect(sources[0].notices.join()).toMatch(/cannot read Sidekiq: this Redis user may not/);
});

test('a Sentinel failover is followed', { timeout: 90_000 }, async () => {
  const master = await startRedis(['--repl-diskless-sync-delay', 0]);
  const replica = await startRedis(['--replicaof', '127.0.0.1', master.port]);
  const [before, after] = [redisClient(master), redisClient(replica)];
  await before.sadd('queues', 'before');
  await eventually(() => after.exists('queues'));
  const sentinel = await startSentinel(master);
  await eventually(async () =>
    (await redisClient(sentinel).call('sentinel', 'replicas', 'jobs')).flat().includes('ok'),
  );
  const { fleet } = await watch(sentinel.url);
  expect(fleet().queues).toMatchObject([{ name: 'before' }]);
  await master.kill();
  await eventually(() => after.sadd('queues', 'after'), 60_000);
  await eventually(() => fleet().queues.length === 2);
});

test('a cluster is searched on every master, and a job moves only within one slot', async () => {
  const { url, client } = await startCluster();
  // The two tags fall on different masters.
  for (const prefix of ['{a}:', '{b}:', '']) {
    const queue = prefix[1] ?? 'plain';
    await writeHeartbeat(client, prefix.charCodeAt(1) || 1, { prefix, info: { queues: [queue] } });
    await client.zadd(`${prefix}dead`, 1, failedJob('A', 'x', { queue }));
  }
  expect((await topJson(url)).workers).toHaveLength(3);
  const retry = (queue) => hivetop(['queue', 'retry', url, '--queue', queue, '--all', '--yes']);
  expect([(await retry('a')).code, await client.llen('{a}:queue:a')]).toEqual([0, 1]);
  expect([(await retry('plain')).code, await client.zcard('dead')]).toEqual([2, 1]);
});
