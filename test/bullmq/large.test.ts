import { once } from 'node:events';
import { connect } from 'node:net';
import { beforeAll, describe, expect, test } from 'vitest';
import { searchJobs } from '../../src/operations/jobs/search.ts';
import { createBullQueue, fillBullQueue, fillLargeFleet } from '../support/bullmq.ts';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { costOf, jobsJson, queueJson, watchQueue } from '../support/queue-views.ts';
import { addKeys, redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

const megabyte = 1024 * 1024;

async function listJobs(session, queue, set, limit) {
  const jobs = [];
  const options = { withoutArguments: true, onJobs: (found) => jobs.push(...found) };
  const { total } = await searchJobs(session, { queues: [queue], states: [set], limit }, options);
  return { jobs, total };
}

describe('1,000 queues, a million jobs waiting and 100,000 failed', () => {
  let server;
  let client;
  beforeAll(async () => {
    server = await startRedis();
    client = redisClient(server);
    await fillLargeFleet(client);
  });

  test('are counted, listed and logged with no KEYS, no unbounded read and nothing slow', async () => {
    const cost = await costOf(client, async () => {
      const { session, row } = await watchQueue(server.url, 'mail', { once: true });
      await eventually(() => session.fleet.snapshot.queues.length === 1000);
      const sum = (field) => session.fleet.snapshot.queues.reduce((total, queue) => total + queue[field], 0);
      expect([sum('waiting'), sum('failed')]).toEqual([1_000_000, 100_000]);
      expect(row().oldestWaitSec).toBeGreaterThan(60);
      for (const set of ['failed', 'waiting']) {
        const { jobs, total } = await listJobs(session, row(), set, 1000);
        expect([jobs.length, total]).toEqual([1000, row()[set]]);
      }
      const history = [];
      await session.readLogs({ history: 500, follow: false, sink: { entry: (e) => history.push(e), notice() {} } });
      expect(history).toHaveLength(500);
      session.close();
    });
    expect(cost.commands).not.toContain('keys');
    expect(cost.slow).toEqual([]);
    // The names of the keys alone are 25 MB.
    expect(cost.bytes).toBeLessThan(45 * megabyte);
  }, 150_000);

  test('an action finds its queue among them', async () => {
    const retry = await hivetop(['queue', 'retry', server.url, '-q', 'tenant-500', '--all', '--yes']);
    expect(retry).toMatchObject({ code: 0, stdout: expect.stringContaining('retried 10 of 10 jobs') });
  });
});

test('1,000 workers are listed, and a crowded server is not asked for its clients at every poll', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  await createBullQueue(server);
  // Each worker holds two connections, and names one.
  const sockets = [];
  for (let at = 0; at < 2000; at++) {
    const socket = connect(server.port, '127.0.0.1');
    socket.write(at % 2 ? 'PING\r\n' : `CLIENT SETNAME bull:bWFpbA==:w:w${at}\r\n`);
    await once(socket, 'data');
    sockets.push(socket);
  }
  const { row, readings, session } = await watchQueue(server.url);
  expect([row().consumers, session.fleet.snapshot.workers.length]).toEqual([1000, 1000]);
  const { slow, bytes } = await costOf(client, () => eventually(() => readings.length > 8));
  expect(slow).toEqual([]);
  // One list is over 600 kB.
  expect(bytes).toBeLessThan(3 * megabyte);
  for (const socket of sockets) socket.destroy();
  await eventually(() => row().consumers === 0);
});

test('a 30 MB payload, error or return value shows as its size, and is not read again and again', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  const mail = await createBullQueue(server);
  const { row, readings, session } = await watchQueue(server.url);
  await mail.add(1, { failTimes: 1, padding: 'x'.repeat(30 * megabyte) });
  await mail.add(1, { returnBytes: 30 * megabyte });
  const worker = await mail.startWorker();
  await eventually(() => row().failed === 1 && row().facts['Completed jobs kept'] === '1');
  await worker.kill();
  await client.hset('bull:mail:1', 'failedReason', 'e'.repeat(30 * megabyte));
  await mail.add(1, { padding: 'x'.repeat(30 * megabyte) });
  await eventually(() => row().waiting === 1);

  await listJobs(session, row(), 'failed', 10);
  const polls = readings.length;
  const watching = await costOf(client, async () => {
    await eventually(() => readings.length > polls + 3);
    await listJobs(session, row(), 'failed', 10);
  });
  expect(watching.bytes).toBeLessThan(megabyte);
  expect(await queueJson(server.url)).toMatchObject({ waiting: 1, failed: 1, problem: null });
  const tooLarge = '(30M, too large to show)';
  expect(await jobsJson('failed', server.url, '--id', '1')).toMatchObject([{ arguments: tooLarge, error: tooLarge }]);
  expect((await hivetop(['queue', 'retry', server.url, '-q', 'mail', '--all', '-y'])).code).toBe(0);
  expect(await client.hstrlen('bull:mail:1', 'data')).toBeGreaterThan(30 * megabyte);
});

test('data that is not JSON, an id with no hash and keys of the wrong type show as what they are', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  const [mail] = await Promise.all(['mail', 'broken'].map((name) => createBullQueue(server, { name })));
  await mail.add(1);
  await client.hset('bull:mail:raw', 'name', 'im\x1b]0;title\x07port', 'data', '<xml', 'stacktrace', 'line 1\nline 2');
  await client.set('bull:mail:text', 'no hash');
  await client.zadd('bull:mail:failed', 3, 'raw', 2, 'ghost', 1, 'text');
  await client.rpush('bull:mail:wait', 'ghost', '0:0');
  for (const part of ['wait', 'failed', 'events']) await client.set(`bull:broken:${part}`, 'text');

  const { queues, findings } = await topJson(server.url);
  expect(queues).toMatchObject([
    { name: 'broken', waiting: null, failed: null, delayed: 0, jobsPerSec: null },
    { name: 'mail', waiting: 2, failed: 3, oldestWaitSec: null, problem: null },
  ]);
  expect(findings.find(({ kind }) => kind === 'unreadable').text).toContain('its key "wait" has the wrong type');
  const names = async (set) => (await jobsJson(set, server.url)).map((job) => job.name);
  expect(await names('failed')).toEqual(['import', '(job data is missing)', '(the key holds another type of value)']);
  expect(await names('waiting')).toEqual(['(job data is missing)', 'send']);
  expect(await jobsJson('failed', server.url, '--id', 'raw', '--id', 'ghost', '--id', 'text')).toMatchObject([
    { arguments: '(not JSON) <xml', backtrace: ['line 1', 'line 2'] },
    { arguments: null },
    { arguments: null },
  ]);
  expect(jsonLines((await hivetop(['logs', server.url, '--json'])).stdout)).toHaveLength(3);
});

test('the logs hold the stored failures of a queue that the search finds late', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  await addKeys(client, 5000);
  await fillBullQueue(client, 'mail', { failed: 3 });
  const { port } = await startProxy(server.port, { roundTripMs: 150 });
  const { stdout, stderr } = await hivetop(['logs', `redis://127.0.0.1:${port}`, '--json']);
  expect(jsonLines(stdout), stderr).toHaveLength(3);
});

test('many jobs are read alike with and without the right to run scripts, odd ones among them', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  await fillBullQueue(client, 'mail', { failed: 900 });
  await client.hset('bull:mail:200', 'failedReason', 'e'.repeat(20_000));
  await client.hset('bull:mail:201', 'name', '請求書', 'data', JSON.stringify('x'.repeat(megabyte)));
  await client.multi().del('bull:mail:150').set('bull:mail:151', 'text').exec();
  await client.acl('SETUSER', 'plain', 'on', '>secret', '~*', '+@all', '-@scripting');
  const list = async (url) => (await jobsJson('failed', url, '-n', '900')).map(({ time, ...job }) => job);
  const jobs = await list(server.url);
  expect(await client.info('commandstats')).toMatch(/cmdstat_eval/);
  expect(await list(server.url.replace('//', '//plain:secret@'))).toEqual(jobs);
  expect([jobs.length, jobs[149].name, jobs[150].name, jobs[199].error, jobs[200].name, jobs[500].error]).toEqual([
    900,
    '(job data is missing)',
    '(the key holds another type of value)',
    expect.stringContaining('too large'),
    '請求書',
    'timeout after 501 ms',
  ]);
});
