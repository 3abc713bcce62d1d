import { describe, expect, test } from 'vitest';
import { createBullQueue, fillBullQueue } from '../support/bullmq.ts';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { jobsJson, near, queueJson, watchQueue } from '../support/queue-views.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

const hour = 3_600_000;

describe.each([5, 6])('BullMQ %i', (major) => {
  test('20 jobs a second read within 10% with no sampling, under removeOnComplete and a wrong clock', async () => {
    const server = await startRedis();
    const mail = await createBullQueue(server, { major });
    await mail.startWorker({ skewMs: major === 5 ? hour : -hour });
    const feed = mail.feed(20, { opts: { removeOnComplete: true } });
    await eventually(() => mail.runs().length > 110);
    const top = await eventually(async () => {
      const reading = await topJson(server.url, '--window', '0');
      return near(reading.queues[0].jobsPerSec, 20) && reading;
    });
    await feed.stop();
    expect(await mail.queue.getCompletedCount()).toBe(0);
    expect(top.queues[0]).toMatchObject({ errorsPerSec: 0, bounds: {} });
    expect(top.services[0].jobsPerSec).toBe(top.queues[0].jobsPerSec);
  });

  test('retries count apart from final failures, and a job that postpones itself is neither', async () => {
    const server = await startRedis();
    const mail = await createBullQueue(server, { major });
    await mail.startWorker({ concurrency: 4 });
    const kinds = [
      { failTimes: 9, opts: { attempts: 2 } },
      { failTimes: 1, opts: { attempts: 3, backoff: 200 } },
      { postponeTimes: 2 },
      { opts: { delay: 100 } },
    ];
    const feed = mail.feed(20, (count) => kinds[count % 4]);
    const { row } = await watchQueue(server.url);
    const rate = (label) => Number(row().facts[label]);
    await eventually(
      () =>
        near(rate('Completed/s'), 15) &&
        near(rate('Final failures/s'), 5) &&
        near(rate('Retries/s'), 10) &&
        near(row().errorsPerSec, 15) &&
        near(row().jobsPerSec, 30),
      40_000,
    );
    expect(row().bounds).toEqual({});
    await feed.stop();
  });

  test('failures arrive in the log once each, after the stored ones, at the true time', async () => {
    const server = await startRedis();
    const mail = await createBullQueue(server, { major });
    await mail.startWorker({ skewMs: major === 5 ? -hour : 0 });
    await mail.add(3, { job: 'charge', failTimes: 1 });
    await eventually(async () => (await mail.queue.getFailedCount()) === 3);
    const logs = startHivetop(['logs', server.url, '--json', '-f', '-n', '2']);
    await eventually(() => jsonLines(logs.stdout).length === 2);
    await mail.add(1, { job: 'refund', failTimes: 9, error: 'no \x1b[2Jfunds', opts: { attempts: 2 } });
    await mail.add(1, { failTimes: 1, opts: { removeOnFail: true } });
    await eventually(() => jsonLines(logs.stdout).length >= 5);

    const entries = jsonLines(logs.stdout);
    expect(entries.map(({ level, service, message }) => `${level} ${service} ${message}`).sort()).toEqual([
      'error mail charge (job 2) failed: card declined',
      'error mail charge (job 3) failed: card declined',
      'error mail refund (job 4) failed: no funds',
      'error mail send (job 5) failed: card declined',
      'warning mail refund (job 4) failed and will be retried: no funds',
    ]);
    for (const { time } of [...entries, ...(await jobsJson('failed', server.url))]) {
      expect(Math.abs(Date.now() - Date.parse(time))).toBeLessThan(120_000);
    }
    await logs.kill();
  });
});

test('a job whose worker died is logged as stalled, not as retried', async () => {
  const server = await startRedis();
  const mail = await createBullQueue(server);
  const quick = { lockDuration: 500, stalledInterval: 500 };
  const first = await mail.startWorker(quick);
  const { session } = await watchQueue(server.url);
  const messages = [];
  const sink = { entry: (entry) => messages.push(entry), notice() {} };
  await session.readLogs({ history: 10, follow: true, sink });
  await mail.add(1, { ms: 600_000 });
  await eventually(() => mail.runs('start').length === 1);
  await first.kill();
  await mail.startWorker({ ...quick, lockDuration: 60_000 });
  await eventually(() => messages.length > 0);
  expect(messages).toMatchObject([{ message: 'send (job 1) stalled: its worker died or lost the lock' }]);
});

test('a stream that is trimmed faster than it is read gives a lower bound, which metrics raise', async () => {
  const server = await startRedis();
  const streams = { events: { maxLen: 10 } };
  const [plain, counted] = await Promise.all(
    ['mail', 'counted'].map((name) => createBullQueue(server, { name, streams })),
  );
  await Promise.all([plain.startWorker(), counted.startWorker({ metrics: { maxDataPoints: 10 } })]);
  const feeds = [plain.feed(100), counted.feed(100)];
  const [withoutMetrics, withMetrics] = [await watchQueue(server.url), await watchQueue(server.url, 'counted')];
  await eventually(() => withoutMetrics.row().bounds.jobsPerSec === 'atLeast' && withoutMetrics.row().jobsPerSec > 0);
  await eventually(() => near(withMetrics.row().jobsPerSec, 100), 40_000);
  expect(withoutMetrics.row().jobsPerSec).toBeLessThan(100);
  await Promise.all(feeds.map((feed) => feed.stop()));
  await eventually(() => withoutMetrics.row().jobsPerSec === 0 && !withoutMetrics.row().bounds.jobsPerSec, 40_000);
});

test('counters that are reset give no spike, and a queue that is obliterated leaves', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  const mail = await createBullQueue(server);
  await client.hset('bull:mail:metrics:completed', 'count', 5_000_000);
  const worker = await mail.startWorker({ metrics: { maxDataPoints: 10 } });
  const feed = mail.feed(20);
  const { row, readings } = await watchQueue(server.url);
  await eventually(() => near(row().jobsPerSec, 20), 40_000);
  await client.del('bull:mail:events', 'bull:mail:metrics:completed');
  await eventually(() => row().bounds.jobsPerSec === 'atLeast');
  await eventually(() => near(row().jobsPerSec, 20) && !row().bounds.jobsPerSec, 40_000);
  for (const { jobsPerSec } of readings) expect(jobsPerSec === null || near(jobsPerSec, 20, 1)).toBe(true);

  await feed.stop();
  await worker.kill();
  await mail.queue.obliterate({ force: true });
  await eventually(() => !row());
});

test('an idle queue reads as zero at once, and load is known where the queue limits concurrency', async () => {
  const server = await startRedis();
  const mail = await createBullQueue(server);
  const { stdout } = await hivetop(['top', '--json', '--window', '0', server.url]);
  expect(JSON.parse(stdout).queues).toMatchObject([{ jobsPerSec: 0, errorsPerSec: 0, oldestWaitSec: 0 }]);
  await mail.queue.setGlobalConcurrency(4);
  await mail.add(3, { ms: 600_000 });
  await mail.startWorker({ concurrency: 10 });
  await eventually(async () => (await queueJson(server.url)).active === 3);
  expect((await topJson(server.url)).services[0].loadPercent).toBe(75);
});

test('the oldest wait is right while workers take jobs faster than they can be read', async () => {
  const server = await startRedis();
  const mail = await createBullQueue(server);
  await fillBullQueue(redisClient(server), 'mail', { waiting: 200_000 });
  const worker = await mail.startWorker({ concurrency: 10, removeOnComplete: { count: 100 } });
  const { readings } = await watchQueue(server.url);
  await eventually(() => readings.length > 5);
  await worker.kill();
  const waits = readings.map((reading) => reading.oldestWaitSec).filter((wait) => wait !== null);
  expect(waits.length).toBeGreaterThan(2);
  expect(Math.min(...waits)).toBeGreaterThan(60);
});

test('a history shorter than the window gives the rate of the time it covers, while it is being trimmed', async () => {
  const server = await startRedis();
  const mail = await createBullQueue(server);
  await fillBullQueue(redisClient(server), 'mail', { waiting: 70_000 });
  await redisClient(server).hset('bull:mail:meta', 'opts.maxLenEvents', 3000);
  const worker = await mail.startWorker({ concurrency: 10, limiter: { max: 100, duration: 100 } });
  await eventually(async () => {
    const [before, began] = [await mail.queue.getCompletedCount(), performance.now()];
    const { jobsPerSec, bounds } = (await topJson(server.url, '--window', '0')).queues[0];
    const truth = ((await mail.queue.getCompletedCount()) - before) / ((performance.now() - began) / 1000);
    return before > 3000 && near(jobsPerSec, truth, 0.2) && !bounds.jobsPerSec;
  }, 60_000);
  await worker.kill();
});
