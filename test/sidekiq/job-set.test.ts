import fc from 'fast-check';
import { expect, test } from 'vitest';
import { groupBy } from '../../src/collections.ts';
import { JobSet } from '../../src/systems/jobs/sidekiq/job-set.ts';
import { Keyspace } from '../../src/systems/jobs/sidekiq/keyspace.ts';
import { database } from './fixtures.ts';

test('the index follows a changing set, with equal scores too, and announces each new job once', async () => {
  const { client } = await database();
  const job = fc.record({
    score: fc.constantFrom(1, 1, 1, 2, 2.5, Number.POSITIVE_INFINITY, 0),
    jitter: fc.nat(50),
    queue: fc.constantFrom('a', 'b'),
  });
  // Copies make a set large enough to be read in two lanes.
  const round = fc.record({
    add: fc.array(job, { maxLength: 300, size: 'max' }),
    copies: fc.constantFrom(1, 1, 15),
    dropFirst: fc.nat(100),
  });
  const rounds = fc.array(round, { maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(rounds, async (steps) => {
      await client.del('dead');
      const set = new JobSet(new Keyspace({ client }, ''), 'dead', 'dead');
      let announced = [];
      set.onJob = (_, text) => announced.push(text);
      let count = 0;
      for (const { add, copies, dropFirst } of steps) {
        await client.zpopmin('dead', dropFirst);
        await set.refresh(10_000, 'none');
        const added = Array(copies)
          .fill(add)
          .flat()
          .map(({ score, jitter, queue }) => [
            score || jitter,
            JSON.stringify({ queue, jid: String(count++).padStart(6) }),
          ]);
        if (added.length > 0) await client.zadd('dead', ...added.flat());
        announced = [];
        await set.refresh(10_000, 'none');
        const stored = groupBy(await client.zrange('dead', 0, -1), (text) => JSON.parse(text).queue);
        expect(set.isIndexed).toBe(true);
        for (const queue of ['a', 'b']) {
          expect([set.counts.get(queue), set.byQueue.get(queue)?.length]).toEqual(
            Array(2).fill(stored.get(queue)?.length),
          );
        }
        expect(announced.sort()).toEqual(added.map(([, text]) => text).sort());
      }
    }),
    { numRuns: Math.ceil(fc.readConfigureGlobal().numRuns / 8), endOnFailure: true },
  );
});
