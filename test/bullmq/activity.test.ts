import { expect, onTestFinished, test, vi } from 'vitest';
import { Activity } from '../../src/systems/jobs/bullmq/activity.ts';
import { queueKeys } from '../../src/systems/jobs/bullmq/keys.ts';
import { budgetOf, EventStream } from '../../src/systems/jobs/bullmq/stream.ts';
import { database } from '../sidekiq/fixtures.ts';

test('a queue that wakes after an hour has its rate over the usual window, and rests again', async () => {
  const { client } = await database();
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => vi.useRealTimers());
  const activity = new Activity(client, queueKeys('bull', 'mail'), new EventStream(client, 'bull:mail:events'));
  const read = () => activity.read(budgetOf(1000), 10_000, Date.now);
  function rest(seconds) {
    for (let second = 0; second < seconds; second++) {
      vi.advanceTimersByTime(1000);
      activity.rest(performance.now());
    }
  }

  await read();
  rest(3600);
  expect([activity.isIdle, activity.rates.jobsPerSec]).toEqual([true, 0]);
  for (let id = 0; id < 50; id++) await client.xadd('bull:mail:events', '*', 'event', 'completed', 'jobId', id);
  vi.advanceTimersByTime(1000);
  await read();
  expect([activity.isIdle, activity.rates.jobsPerSec]).toEqual([false, 10]);
  rest(5);
  expect([activity.isIdle, activity.rates.jobsPerSec]).toEqual([true, 0]);
});
