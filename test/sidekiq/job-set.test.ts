import fc from 'fast-check';
import { expect, test } from 'vitest';
import { groupBy } from '../../src/collections.ts';
import { JobSet } from '../../src/systems/jobs/sidekiq/job-set.ts';
import { Keyspace } from '../../src/systems/jobs/sidekiq/keyspace.ts';
import { BulkReads } from '../../src/systems/kit/bulk-reads.ts';
import { database } from './fixtures.ts';

function watchSet(client, name, needs = 'everything') {
  const announced = [];
  const space = new Keyspace({ client, bulk: new BulkReads(), needs }, '');
  const set = new JobSet(space, name, name, ({ text }) => announced.push(text));
  const refresh = async () => {
    await set.readSize();
    await set.catchUp(60_000, Date.now);
    return announced.splice(0).sort();
  };
  return { set, refresh };
}

const bytesSent = async (client) => Number(/total_net_output_bytes:(\d+)/.exec(await client.info('stats'))[1]);

/** 20,000 jobs of 1 kB that are due one a second, from a minute ahead. */
const fillRetries = (client) =>
  client.eval(
    `for n = 1, 20000 do redis.call('ZADD', 'retry', ARGV[1] + n, '{"queue":"a","jid":"' .. n .. '","args":["' .. string.rep('x', 1000) .. '"]}') end`,
    0,
    Date.now() / 1000 + 60,
  );

test('the index follows a changing set, with equal scores too, and announces each new job once', async () => {
  const { client } = await database();
  const job = fc.record({
    score: fc.constantFrom(1, 1, 1, 2, 2.5, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, -3, 0),
    jitter: fc.nat(50),
    queue: fc.constantFrom('a', 'b'),
  });
  // Copies make a set large enough to be read by rank.
  const round = fc.record({
    add: fc.array(job, { maxLength: 300, size: 'max' }),
    copies: fc.constantFrom(1, 1, 15),
    dropFirst: fc.nat(100),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(round, { maxLength: 4 }), async (steps) => {
      await client.del('dead');
      const { set, refresh } = watchSet(client, 'dead');
      let count = 0;
      for (const { add, copies, dropFirst } of steps) {
        await client.zpopmin('dead', dropFirst);
        expect(await refresh()).toEqual([]);
        const added = Array(copies)
          .fill(add)
          .flat()
          .map(({ score, jitter, queue }) => [
            score || jitter,
            JSON.stringify({ queue, jid: String(count++).padStart(6) }),
          ]);
        if (added.length > 0) await client.zadd('dead', ...added.flat());
        expect(await refresh()).toEqual(added.map(([, text]) => text).sort());
        const stored = groupBy(await client.zrange('dead', 0, -1), (text) => JSON.parse(text).queue);
        expect(set.isIndexed).toBe(true);
        for (const queue of ['a', 'b']) expect(set.index.counts.get(queue)).toBe(stored.get(queue)?.length);
      }
    }),
    { numRuns: Math.ceil(fc.readConfigureGlobal().numRuns / 8), endOnFailure: true },
  );
});

test('as many jobs come as go, anywhere in a large set, and only the new ones are read', async () => {
  const { client } = await database();
  await fillRetries(client);
  const nowSec = Date.now() / 1000;
  for (let n = 0; n < 50; n++) await client.zadd('retry', nowSec - n - 1, `{"queue":"due","jid":"d${n}"}`);
  const { set, refresh } = watchSet(client, 'retry');
  await refresh();
  await client.zpopmin('retry', 50);
  for (let n = 0; n < 50; n++) await client.zadd('retry', nowSec + 60.5 + n * 397, `{"queue":"b","jid":"n${n}"}`);
  const before = await bytesSent(client);
  expect(await refresh()).toHaveLength(50);
  expect((await bytesSent(client)) - before).toBeLessThan(25_000);
  expect(Object.fromEntries(set.index.counts)).toEqual({ a: 20_000, b: 50 });
});

test('a check reads only the latest failures of a large set', async () => {
  const { client } = await database();
  await fillRetries(client);
  await client.zadd('retry', Date.now() / 1000 + 20, '{"queue":"b","jid":"new"}');
  const before = await bytesSent(client);
  const { set, refresh } = watchSet(client, 'retry', 'health');
  expect([await refresh(), set.isIndexed]).toEqual([['{"queue":"b","jid":"new"}'], false]);
  expect((await bytesSent(client)) - before).toBeLessThan(5000);
});

test('a job that takes the exact place of another is found in the end', async () => {
  const { client } = await database();
  await client.zadd('dead', 1, '{"queue":"a","jid":"1"}', 2, '{"queue":"a","jid":"2"}');
  const { set, refresh } = watchSet(client, 'dead');
  await refresh();
  await client.multi().zpopmin('dead').zadd('dead', 1, '{"queue":"b","jid":"3"}').exec();
  for (let read = 0; read < 10; read++) await refresh();
  expect(Object.fromEntries(set.index.counts)).toEqual({ a: 1, b: 1 });
});
