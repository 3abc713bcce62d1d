import { expect, test } from 'vitest';
import { minuteKeys } from '../../src/systems/jobs/sidekiq/class-metrics.ts';
import { eventually } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { keepBeating, sidekiqApp } from '../support/sidekiq.ts';
import { arrive, minute } from './support.ts';

test('the times of stored failures give a lower bound of the errors, and the start of a process is an event', async () => {
  const redis = await startRedis();
  const app = sidekiqApp(redis);
  // With its clock behind, what it stores is what it would have stored ten minutes ago.
  const earlier = await app.start({ skewSec: -600 });
  for (let count = 0; count < 30; count++) await app.push('FailJob', ['card declined'], { retry: 0 });
  await eventually(async () => (await app.client.zcard('dead')) === 30);
  await earlier.kill();
  await app.client.del('processes');
  const { pid } = await app.start();

  const late = await arrive(redis.url);
  const thisMinute = Math.floor(Date.now() / minute) * minute;
  const [from, to] = [thisMinute - 15 * minute, thisMinute - 5 * minute];
  expect(600 * (await late.mean('errorsPerSec', from, to))).toBeCloseTo(30, 0);
  expect(late.fleet.history.isPartial('fleet', '', 'errorsPerSec', from, to)).toBe(true);
  // Sidekiq 6 keeps no count of earlier jobs.
  expect(late.fleet.history.mean('fleet', '', 'jobsPerSec', from, to)).toBe(null);
  expect(late.fleet.events.entries.map(({ text }) => text)).toContainEqual(
    expect.stringMatching(`^1 worker started: .*:${pid}$`),
  );
});

test.each([
  ['7.3.10', 0],
  ['8.1.7', 1],
])('the minutes of Sidekiq %s fill the last hour, and date the errors', async (version, naming) => {
  const redis = await startRedis();
  const client = redisClient(redis);
  const thisMinute = Math.floor(Date.now() / minute) * minute;
  const badFrom = thisMinute - 12 * minute;
  const flush = (time, runs) =>
    client
      .multi()
      .hincrby(minuteKeys(time)[naming].hash, 'Mail|p', runs)
      .hincrby(minuteKeys(time)[naming].hash, 'Mail|f', time >= badFrom ? runs / 2 : 0)
      .incrby('stat:processed', runs)
      .incrby('stat:failed', time >= badFrom ? runs / 2 : 0)
      .exec();
  for (let time = thisMinute - 70 * minute; time < Date.now(); time += 10_000) await flush(time, 100);
  await keepBeating(client, [{ version }], { beatMs: 10_000, onBeat: () => flush(Date.now(), 100) });

  const late = await arrive(redis.url);
  const finding = await late.earlierFinding('errors');
  expect(finding.onset).toBe('known');
  expect(Math.abs(finding.since - badFrom)).toBeLessThanOrEqual(5000);
  expect(await late.mean('jobsPerSec', thisMinute - 50 * minute, thisMinute - minute)).toBeCloseTo(10);
  expect(await late.mean('errorsPerSec', badFrom + 5000, thisMinute - minute)).toBeCloseTo(5);
  expect(late.changesBefore(finding)).toEqual([]);
});
