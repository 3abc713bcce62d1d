import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { capped, mib } from '../limits/capped.ts';
import { database } from '../sidekiq/fixtures.ts';
import { eventually } from '../support/processes.ts';
import { watchQueue } from '../support/queue-views.ts';
import { writeHeartbeat } from '../support/sidekiq.ts';

let url;
let client;
beforeAll(async () => {
  ({ url, client } = await database());
});
beforeEach(() => client.flushall());

/** Runs the Lua `body` for each `n` from `first` to `last`. */
const fill = (body, last, first = 1) => client.eval(`for n = ${first}, ${last} do ${body} end`, 0);

async function run(...args) {
  const { code, stdout, stderr } = await capped([...args, url, '--json']);
  expect(code, stderr).toBe(0);
  return { data: args[0] === 'logs' ? stdout.trimEnd().split('\n') : JSON.parse(stdout), stderr };
}

describe('Sidekiq', () => {
  const job = (queue, padding = 0) =>
    `'{"queue":"' .. ${queue} .. '","class":"A","jid":"j' .. n .. '","args":["' .. string.rep('x', ${padding}) .. '"]}'`;

  test('a set is counted by queue up to 200,000 jobs', async () => {
    await client.sadd('queues', 'a');
    await fill(`redis.call('ZADD', 'dead', n, ${job("'a'")})`, 200_000);
    expect((await run('queue', 'list')).data).toMatchObject([{ failed: 200_000 }]);
    await client.zadd('dead', 0, 'one more');
    expect(await run('queue', 'list')).toMatchObject({
      data: [{ failed: null }],
      stderr: expect.stringContaining('at most 200,000 are read'),
    });
  });

  test('jobs of many queues that are due at one moment are listed without reading all for each queue', async () => {
    await fill(`redis.call('ZADD', 'schedule', 2e9, ${job("'q' .. n % 50")})`, 10_000);
    await client.config('RESETSTAT');
    expect((await run('queue', 'delayed')).data).toHaveLength(10_000);
    expect(Number(/cmdstat_zrange:calls=(\d+)/.exec(await client.info('commandstats'))[1])).toBeLessThan(200);
  });

  test('the log history stops at 64 MiB', async () => {
    await client.sadd('queues', 'a');
    await fill(
      `local job = ${job("'a'", mib)} redis.call('LPUSH', 'queue:a', job) redis.call('ZADD', 'dead', n, job)`,
      80,
    );
    expect((await run('queue', 'waiting')).data).toHaveLength(80);
    expect((await run('logs', '-n', '80')).stderr).toContain('showing the last 64 of 80');
  });

  test('past 5,000 running jobs in a process, or 10,000 classes, the figures are unknown', async () => {
    const identity = await writeHeartbeat(client, 1, { hash: { busy: 5000 }, info: { version: '8.1.7' } });
    const work = `redis.call('HSET', '${identity}:work', n, '{"queue":"default","payload":"{}"}')`;
    await fill(work, 5000);
    expect((await run('queue', 'list')).data).toMatchObject([{ active: 5000 }]);
    await fill(work, 5001, 5001);
    for (const minutes of [-1, 0, 1]) {
      const [, day, hour, minute] = /^..(.*)T(..):(..)/.exec(new Date(Date.now() + minutes * 60_000).toISOString());
      await fill(`redis.call('HSET', 'j|${day.replaceAll('-', '')}|${Number(hour)}:${minute}', n .. '|p', 1)`, 30_001);
    }
    expect(await run('queue', 'list')).toMatchObject({
      data: [{ active: null, jobsPerSec: null }],
      stderr: expect.stringContaining('too many job classes'),
    });
  });
});

describe('BullMQ', () => {
  const addQueue = `redis.call('HSET', 'bull:q' .. n .. ':meta', 'version', 'bullmq:6.9.0', 'opts.maxLenEvents', 99999)`;

  test.each([
    [0, /characters cut]$/, 200, /^$/],
    [1, /too large to show\)$/, 201, /last 2,000 of 2,001/],
  ])('a job and the log history, %i past their limits', async (excess, shown, logLines, notice) => {
    await fill(addQueue, 1);
    await fill(`redis.call('ZADD', 'bull:q1:failed', -n, n)`, 2000 + excess);
    await fill(`redis.call('RPUSH', 'bull:q1:1:logs', n)`, 200 + excess);
    const data = JSON.stringify('x'.repeat(mib - 2 + excess));
    await client.hset('bull:q1:1', 'name', 'send', 'data', data, 'failedReason', 'e'.repeat(16 * 1024 + excess));
    const [job] = (await run('queue', 'failed', '-n', '1', '--id', '1')).data;
    expect([job.arguments, job.error]).toEqual([expect.stringMatching(shown), expect.stringMatching(shown)]);
    expect(job.logs).toHaveLength(logLines);
    const logs = await run('logs', '-n', '5000');
    expect([logs.data.length, logs.stderr]).toEqual([2000, expect.stringMatching(notice)]);
  });

  test('past 60,000 events in a poll, a rate is a lower bound', async () => {
    await fill(addQueue, 1);
    const { row } = await watchQueue(url, 'q1');
    const complete = (count) =>
      fill(`redis.call('XADD', 'bull:q1:events', '*', 'event', 'completed', 'jobId', n)`, count);
    await complete(15_000);
    await eventually(() => row().jobsPerSec > 0);
    expect(row().bounds).toEqual({});
    await complete(65_000);
    await eventually(() => row().bounds.jobsPerSec === 'atLeast');
  });

  test('a command gets more queues than one poll takes on', async () => {
    await fill(addQueue, 2100);
    expect((await run('queue', 'list')).data).toHaveLength(2100);
  });
});

describe('Laravel', () => {
  const job = (padding) =>
    `'{"uuid":"u' .. n .. '","displayName":"A","job":"H","data":"' .. string.rep('x', ${padding}) .. '"}'`;

  test('large lists are not held in memory', async () => {
    await fill(`for queue = 1, 4 do redis.call('RPUSH', 'queues:q' .. queue, ${job(mib)}) end`, 70);
    expect((await run('queue', 'waiting')).data).toHaveLength(4 * 70);
  });

  test('any job that was listed can be shown', async () => {
    await fill(`redis.call('RPUSH', 'queues:a', ${job(0)})`, 1001);
    expect((await run('queue', 'waiting', '-n', '2000', '--id', 'u1001')).data).toMatchObject([{ id: 'u1001' }]);
  });

  test('a command gets more queues than one poll examines', async () => {
    await fill(`redis.call('RPUSH', 'queues:q' .. n, ${job(0)})`, 2100);
    expect((await run('queue', 'list')).data).toHaveLength(2100);
  });
});
