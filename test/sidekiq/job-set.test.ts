import fc from 'fast-check';
import { expect, test } from 'vitest';
import { groupBy } from '../../src/collections.ts';
import { JobSet } from '../../src/sources/sidekiq/job-set.ts';
import { Keyspace } from '../../src/sources/sidekiq/keyspace.ts';
import { database } from './fixtures.ts';

test('the index follows a changing set, with equal scores too, and announces each new job once', async () => {
  const { client } = await database();
  const job = fc.record({
    score: fc.constantFrom(1, 1, 1, 2, 2.5, Number.POSITIVE_INFINITY, 0),
    jitter: fc.nat(50),
    queue: fc.constantFrom('a', 'b'),
  });
  const rounds = fc.array(fc.record({ add: fc.array(job, { maxLength: 300, size: 'max' }), dropFirst: fc.nat(100) }), {
    maxLength: 4,
  });
  await fc.assert(
    fc.asyncProperty(rounds, async (steps) => {
      await client.del('dead');
      const set = new JobSet(new Keyspace({ client }, ''), 'dead', 'dead');
      let announced = [];
      set.onJob = (_, text) => announced.push(text);
      let count = 0;
      for (const { add, dropFirst } of steps) {
        await client.zpopmin('dead', dropFirst);
        await set.refresh(10_000, 'none');
        const added = add.map(({ score, jitter, queue }) => [
          score || jitter,
          JSON.stringify({ queue, jid: String(count++).padStart(6) }),
        ]);
        if (added.length > 0) await client.zadd('dead', ...added.flat());
        announced = [];
        await set.refresh(10_000, 'none');
        const stored = groupBy(await client.zrange('dead', 0, -1), (text) => JSON.parse(text).queue);
        expect(set.isIndexed).toBe(true);
        for (const queue of ['a', 'b']) expect(set.byQueue.get(queue)?.length).toBe(stored.get(queue)?.length);
        expect(announced.sort()).toEqual(added.map(([, text]) => text).sort());
      }
    }),
    { numRuns: 25, endOnFailure: true },
  );
});
