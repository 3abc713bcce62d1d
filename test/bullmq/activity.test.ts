import { expect, onTestFinished, test, vi } from 'vitest';
import { Activity } from '../../src/systems/jobs/bullmq/activity.ts';
import { queueKeys } from '../../src/systems/jobs/bullmq/keys.ts';
import { budgetOf, EventStream } from '../../src/systems/jobs/bullmq/stream.ts';
import { BulkReads } from '../../src/systems/kit/bulk-reads.ts';
import { RemoteClock } from '../../src/systems/kit/remote-clock.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

test('a queue that wakes after an hour has its rate over the usual window, and rests again', async () => {
  const client = redisClient(await startRedis());
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => vi.useRealTimers());
  const link = { client, bulk: new BulkReads(), clock: new RemoteClock() };
  link.clock.observe(Date.now());
  const activity = new Activity(link, queueKeys('bull', 'mail'), new EventStream(link, 'bull:mail:events'));
  const read = () => activity.read({ rates: budgetOf(1000), searches: budgetOf(1000), history: 0 }, 10_000);
  function rest(seconds) {
    for (let second = 0; second < seconds; second++) {
      vi.advanceTimersByTime(1000);
      activity.rest(performance.now());
    }
  }

  await read();
  rest(3600);
  expect(activity.rates.jobs).toBe(0);
  for (let id = 0; id < 50; id++) await client.xadd('bull:mail:events', '*', 'event', 'completed', 'jobId', id);
  vi.advanceTimersByTime(1000);
  await read();
  expect(activity.rates.jobs).toBe(10);
  rest(5);
  expect(activity.rates.jobs).toBe(0);
});
