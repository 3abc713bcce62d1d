import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { createBullQueue, fillBullQueue, libraries } from '../support/bullmq.ts';
import { topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { changeCount, redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { arrive, minute, perSecond, stepsWithin } from './support.ts';

test('the event stream gives the rates, when the errors began, and the pause and the new worker before that', async () => {
  const server = await startRedis();
  const mail = await createBullQueue(server);
  await mail.startWorker();
  const [startedAt, bad] = [Date.now(), { at: Number.POSITIVE_INFINITY }];
  mail.feed(20, (count) => ({ failTimes: Date.now() > bad.at && count % 2 ? 1 : 0 }));
  await sleep(11_000);
  await mail.queue.pause();
  await mail.queue.resume();
  await mail.startWorker();
  bad.at = Date.now();
  await sleep(15_000);

  const late = await arrive(server.url);
  const finding = await late.earlierFinding('errors');
  expect(finding.onset).toBe('known');
  expect(Math.abs(finding.since - bad.at)).toBeLessThan(6000);
  await vi.waitFor(
    () =>
      expect(late.changesBefore(finding)).toEqual(
        expect.arrayContaining(['queue paused', 'queue resumed', expect.stringMatching(/^2 workers started/)]),
      ),
    20_000,
  );
  const [from, to] = stepsWithin(startedAt, bad.at);
  const finished = (await mail.queue.getCompleted(0, -1)).map((job) => job.finishedOn);
  expect(Math.abs((await late.mean('jobsPerSec', from, to)) - perSecond(finished, from, to))).toBeLessThan(1.5);
  expect(await late.mean('errorsPerSec', from, to)).toBe(0);
});

test.each([5, 6])('BullMQ %d: where the stream has been trimmed, its metrics give each minute', async (major) => {
  const server = await startRedis();
  const mail = await createBullQueue(server, { major, streams: { events: { maxLen: 20 } } });
  const thisMinute = Math.floor(Date.now() / minute) * minute;
  const clock = vi.spyOn(Date, 'now').mockReturnValue(thisMinute - 10 * minute);
  const work = async ({ data }) => {
    if (data.fails) throw new Error('declined');
  };
  const keepNone = { removeOnComplete: { count: 0 }, removeOnFail: { count: 0 } };
  const connection = { host: '127.0.0.1', port: server.port };
  const worker = new libraries[major].Worker('mail', work, { connection, metrics: { maxDataPoints: 60 }, ...keepNone });
  const minutes = [
    [9, 60, 6],
    [8, 120, 0],
    [6, 30, 30],
    [5, 6, 6],
  ];
  try {
    for (const [ago, done, failed] of minutes) {
      clock.mockReturnValue(thisMinute - ago * minute + 30_000);
      await Promise.all([mail.add(done), failed > 0 && mail.add(failed, { fails: true })]);
      await eventually(async () => (await mail.queue.getJobCountByTypes('waiting', 'active')) === 0);
    }
  } finally {
    clock.mockRestore();
    await worker.close();
  }

  const late = await arrive(server.url);
  for (const [ago, done, failed] of [...minutes, [7, 0, 0]]) {
    const from = thisMinute - ago * minute + 10_000;
    expect([ago, 60 * (await late.mean('jobsPerSec', from, from + 40_000))]).toEqual([
      ago,
      expect.closeTo(done + failed),
    ]);
    expect(60 * (await late.mean('errorsPerSec', from, from + 40_000))).toBeCloseTo(failed);
  }
  expect(late.fleet.history.mean('fleet', '', 'jobsPerSec', thisMinute - 30 * minute, thisMinute - 20 * minute)).toBe(
    null,
  );
});

test('on a slow link the past comes beside the polls, once, and changes nothing; a command that prints once skips it', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  for (let at = 0; at < 5; at++)
    await fillBullQueue(client, `queue-${at}`, { waiting: 1000, failed: 1000, agoMs: 10 * minute });
  const filledAt = Date.now() - 10 * minute;
  const changes = await changeCount(client);
  const proxy = await startProxy(server.port, links['1 Mbit/s']);
  const url = `redis://127.0.0.1:${proxy.port}`;
  await topJson(url);
  const bytesOfTop = proxy.bytesDown;

  const late = await arrive(url);
  const states = new Set();
  late.fleet.subscribe(() => states.add(late.fleet.snapshot.sources[0].state));
  await eventually(() => late.fleet.snapshot.queues.length === 5);
  expect(late.fleet.history.mean('fleet', '', 'errorsPerSec', filledAt - 10_000, filledAt + 5000)).toBe(null);
  expect(await late.mean('errorsPerSec', filledAt - 10_000, filledAt + 5000)).toBeGreaterThan(0);
  expect(bytesOfTop).toBeLessThan((proxy.bytesDown - bytesOfTop) / 2);
  expect([...states].filter((state) => state !== 'connecting')).toEqual(['connected']);
  expect(await changeCount(client)).toBe(changes);

  const streamReads = async () => /cmdstat_xrevrange:calls=(\d+)/.exec(await client.info('commandstats'))[1];
  const before = await streamReads();
  await sleep(3000);
  expect(await streamReads()).toBe(before);
});
