import { describe, expect, test } from 'vitest';
import { createBullQueue } from '../support/bullmq.ts';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { dangerousCommands, jobsJson, manualUserUrl, near, queueJson, readOnlyUrl } from '../support/queue-views.ts';
import { changeCount, redisClient, startCluster } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

/** A queue with a job in every state, and one worker that is held up by a long job. */
async function busyQueue(server, options) {
  const mail = await createBullQueue(server, options);
  await mail.add(4);
  await mail.add(3, { job: 'charge', failTimes: 1, logs: ['calling the bank', '\x1b[31mdeclined'], order: 7 });
  await mail.add(1, { job: 'export', ms: 600_000 });
  await mail.startWorker({ name: 'w1' });
  await eventually(() => mail.runs('start').length === 8);
  await mail.add(5);
  await mail.add(2, { job: 'urgent', opts: { priority: 1 } });
  await mail.add(6, { job: 'remind', opts: { delay: 600_000 } });
  return mail;
}

const busyCounts = { waiting: 7, active: 1, delayed: 6, failed: 3 };

describe.each([5, 6])('BullMQ %i', (major) => {
  test("counts, workers and jobs agree with the library's own, and looking writes nothing", async () => {
    const server = await startRedis();
    const client = redisClient(server);
    const mail = await busyQueue(server, { major, streams: { events: { maxLen: 5000 } } });
    await mail.queue.pause();
    const own = await mail.queue.getJobCounts();
    const workers = await mail.queue.getWorkers();
    // The worker renews its lock now and then.
    const { pid } = mail.runs('start')[0];
    process.kill(pid, 'SIGSTOP');
    const changes = await changeCount(client);

    const top = await topJson(server.url);
    const counts = { ...own, waiting: own.waiting + (own.paused ?? 0) + own.prioritized };
    expect(counts).toMatchObject(busyCounts);
    expect(top.queues).toMatchObject([{ name: 'mail', ...busyCounts, paused: true, consumers: workers.length }]);
    expect(top.services).toMatchObject([{ name: 'mail', workers: 1, queued: 7, cpuPercent: null, loadPercent: null }]);
    expect(top.workers).toMatchObject([{ service: 'mail', name: 'w1', pid: null, jobsPerSec: null }]);

    const ids = async (set) => (await jobsJson(set, server.url)).map((job) => job.id);
    expect(await ids('failed')).toEqual((await mail.queue.getFailed()).map((job) => job.id));
    expect(await ids('waiting')).toEqual(['9', '10', '11', '12', '13', '14', '15']);
    expect(await jobsJson('active', server.url)).toMatchObject([{ id: '8', name: 'export', state: 'active' }]);
    const [due] = await jobsJson('delayed', server.url);
    expect(Date.parse(due.time)).toBe((await mail.queue.getJob(due.id)).timestamp + 600_000);

    const [detail] = await jobsJson('failed', server.url, '--id', '5');
    expect(detail).toMatchObject({ name: 'charge', error: 'card declined', attempts: 1, facts: { Worker: 'w1' } });
    expect(JSON.parse(detail.arguments).order).toBe(7);
    expect(detail.backtrace[0]).toBe('Error: card declined');
    expect(detail.logs).toEqual(['calling the bank', 'declined']);
    expect((await hivetop(['logs', server.url])).stdout).toContain('charge (job 7) failed: card declined');
    expect(await changeCount(client)).toBe(changes);
  });

  test('a cluster with hash-tag prefixes is read and changed on each master', async () => {
    const cluster = await startCluster();
    const mail = await busyQueue(cluster, { major, prefix: '{a}' });
    const video = await createBullQueue(cluster, { major, prefix: '{b}', name: 'video' });
    await video.add(2);
    for (const { client } of cluster.nodes) expect(await client.dbsize()).toBeGreaterThan(0);
    expect((await topJson(cluster.url)).queues).toMatchObject([
      { name: 'mail', ...busyCounts, consumers: 1 },
      { name: 'video', waiting: 2, consumers: 0 },
    ]);
    expect((await hivetop(['queue', 'retry', cluster.url, '-q', 'mail', '--all', '-y'])).code).toBe(0);
    expect((await hivetop(['queue', 'pause', cluster.url, '-q', 'video', '-y'])).code).toBe(0);
    expect(await mail.queue.getJobCounts('failed', 'wait')).toMatchObject({ failed: 0, wait: 8 });
    expect(await video.queue.isPaused()).toBe(true);
  });
});

test('queues are found under any prefix and in their own database only', async () => {
  const server = await startRedis();
  const places = [{}, { prefix: 'acme:eu' }, { prefix: '{x}', name: '邮件 out' }, { db: 3 }];
  const queues = await Promise.all(places.map((place) => createBullQueue(server, place)));
  await Promise.all([queues[1].startWorker(), queues[2].startWorker(), queues[3].startWorker()]);
  await queues[0].add(2);
  await redisClient(server).hset('shop:cart:meta', 'version', '3');

  const rows = async (url) =>
    Object.fromEntries((await topJson(url)).queues.map((queue) => [queue.name, [queue.waiting, queue.consumers]]));
  expect(await rows(server.url)).toEqual({ mail: [2, 0], 'acme:eu:mail': [0, 1], '邮件 out': [0, 1] });
  expect(await rows(`${server.url}?prefix=acme:eu`)).toEqual({ mail: [0, 1] });
  expect(await rows(`${server.url}/3`)).toEqual({ mail: [0, 1] });
  expect((await hivetop(['check', server.url])).stdout).toContain('2 jobs waiting, and no worker serves it');
});

test('a read-only user sees all that can be read, and why the workers are unknown', async () => {
  const server = await startRedis();
  const url = await readOnlyUrl(server, redisClient(server));
  const mail = await busyQueue(server, {});
  const steady = await createBullQueue(server, { name: 'steady' });
  await steady.startWorker();
  const feed = steady.feed(20);

  const top = await topJson(url);
  expect(top.queues[0]).toMatchObject({ ...busyCounts, consumers: null, problem: null });
  expect(top.services.map((service) => service.workers)).toEqual([null, null]);
  expect(top.systems[0].unknown.workers).toBe('this Redis user may not run CLIENT LIST');
  await eventually(async () => near((await queueJson(url, 'steady')).jobsPerSec, 20), 40_000);
  await feed.stop();
  expect((await jobsJson('failed', url, '--id', '5'))[0].logs).toHaveLength(2);

  const retry = await hivetop(['queue', 'retry', url, '-q', 'mail', '--all', '-y']);
  expect(retry.code).not.toBe(0);
  expect(retry.stderr).toMatch(/may not run EVAL/);
  expect(await mail.queue.getFailedCount()).toBe(3);
});

test("the manual's users can do what it says, within their keys, and nothing dangerous", async () => {
  const server = await startRedis();
  const client = redisClient(server);
  const viewer = await manualUserUrl(server, client, 'bullmq', 'viewer');
  const operator = viewer.replace('viewer', 'operator');
  // These only read, and the manual says what they show.
  for (const user of ['viewer', 'operator'])
    expect((await dangerousCommands(client, user)).sort()).toEqual(['client|list', 'role']);
  await client.call('acl', 'setuser', 'viewer', 'resetkeys', '~bull:mail:*');
  const mail = await busyQueue(server, {});
  await createBullQueue(server, { name: 'secret' });
  const { queues, sources, totals } = await topJson(viewer);
  expect(totals.bounds.queued).toBe('atLeast');
  expect(queues).toMatchObject([{ ...busyCounts, consumers: 1 }]);
  expect(sources[0].notices.join()).toContain('may not read bull:secret:meta');
  expect((await hivetop(['queue', 'delete', viewer, '--all', '-q', 'mail', '-y'])).code).not.toBe(0);
  for (const action of ['retry --id 5', 'delete --all', 'pause', 'resume']) {
    expect(await hivetop(['queue', ...action.split(' '), operator, '-q', 'mail', '-y'])).toMatchObject({ code: 0 });
  }
  expect(await mail.queue.getJobCounts('failed', 'wait')).toMatchObject({ failed: 0, wait: 6 });
});

test('workers that may not name their connection are unknown, not absent', async () => {
  const server = await startRedis();
  const mail = await createBullQueue(server);
  await mail.add(1);
  expect((await queueJson(server.url)).consumers).toBe(0);
  const feed = mail.feed(20);
  await redisClient(server).call('acl', 'setuser', 'default', '-client|setname');
  await mail.startWorker();
  await eventually(() => mail.runs().length > 20);
  const top = await topJson(server.url);
  expect([top.queues[0].consumers, top.services[0].workers, top.findings]).toEqual([null, null, []]);
  await feed.stop();
});

test('the oldest wait counts from when a job became ready, whatever clock stamped it', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  const hour = 3_600_000;
  const [old, behind, ahead, retried] = await Promise.all(
    ['old', 'behind', 'ahead', 'retried'].map((name) => createBullQueue(server, { name })),
  );
  await old.add(1, { opts: { timestamp: Date.now() - hour } });
  await client.del('bull:old:events');
  await behind.add(1, { opts: { timestamp: Date.now() - hour } });
  await ahead.add(1, { opts: { timestamp: Date.now() + hour } });
  const [id] = await retried.add(1, { failTimes: 1, opts: { timestamp: Date.now() - hour } });
  const worker = await retried.startWorker();
  await eventually(() => retried.queue.getFailedCount());
  worker.signal('SIGTERM');
  await worker.exited;
  await (await retried.queue.getJob(id)).retry();

  const waits = Object.fromEntries((await topJson(server.url)).queues.map((row) => [row.name, row.oldestWaitSec]));
  expect(near(waits.old, 3600, 0.03)).toBe(true);
  for (const name of ['behind', 'ahead', 'retried']) expect(near(waits[name], 45, 1), name).toBe(true);
});
