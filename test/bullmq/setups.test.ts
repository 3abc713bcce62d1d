import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, test } from 'vitest';
import { createBullQueue, fillBullQueue } from '../support/bullmq.ts';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually, freePort, onCleanup } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { commandsPerSecond, near, queueJson, watchQueue } from '../support/queue-views.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

/** A connection as another language's worker makes it. `then` is its last command, which may block. */
async function namedConnection(server, name, then) {
  const socket = connect(server.port, '127.0.0.1').on('error', () => {});
  onCleanup(() => socket.destroy());
  socket.write(`${name ? `CLIENT SETNAME ${name}` : 'PING'}\r\n${then}\r\n`);
  await once(socket, 'data');
}

describe.concurrent('BullMQ as teams run it', { timeout: 120_000 }, () => {
  test('a hung job with 30 waiting is a finding, also where its worker has no name', async ({ expect }) => {
    const server = await startRedis();
    const client = redisClient(server);
    const mail = await createBullQueue(server);
    await client.call('acl', 'setuser', 'default', '-client|setname');
    await mail.add(1, { job: 'export', ms: 600_000 });
    await mail.add(30);
    await mail.startWorker();
    await eventually(() => mail.runs('start').length === 1);
    // As it is two minutes later, with its events trimmed.
    const later = client.multi().hincrby('bull:mail:1', 'processedOn', -125_000).del('bull:mail:events');
    for (let id = 1; id <= 31; id++) later.hincrby(`bull:mail:${id}`, 'timestamp', -125_000);
    await later.exec();
    const { code, stdout } = await hivetop(['check', server.url]);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/1 job running for 2m.*nothing finishing/)]);
    expect(stdout).not.toContain('no worker');
    expect((await topJson(server.url)).services[0].state).not.toMatch(/idle|ok/);
  });

  test('workers in other languages count once each, and those that cannot be seen are unknown', async ({ expect }) => {
    const server = await startRedis();
    const client = redisClient(server);
    // "bill" is valid base64 too.
    for (const name of ['mail', 'bill', 'quiet'])
      await fillBullQueue(client, name, { waiting: name === 'quiet' ? 0 : 3 });
    for (const name of ['bull:mail', 'bull:mail', 'bull:bill:w:one']) {
      await namedConnection(server, name, 'BZPOPMIN marker 0');
      await namedConnection(server, name, 'EVAL "return 1" 0');
    }
    const consumers = async (url) => (await topJson(url)).queues.map((queue) => [queue.name, queue.consumers]);
    expect(await consumers(server.url)).toEqual([
      ['bill', 1],
      ['mail', 2],
      ['quiet', 0],
    ]);
    await namedConnection(server, null, 'BZPOPMIN marker 0');
    expect(await consumers(server.url)).toEqual([
      ['bill', 1],
      ['mail', 2],
      ['quiet', null],
    ]);

    await client.config('SET', 'repl-diskless-sync-delay', 0);
    const replica = await startRedis(['--replicaof', '127.0.0.1', server.port]);
    const replicaClient = redisClient(replica);
    await eventually(async () => (await replicaClient.info('replication')).includes('master_link_status:up'));
    const top = await topJson(replica.url);
    expect(top.queues.map((queue) => queue.consumers)).toEqual([null, null, null]);
    expect(top.findings.filter(({ kind }) => kind === 'unserved')).toEqual([]);
  });

  test("BullMQ 4's retries count, and its postponements do not", async ({ expect }) => {
    const server = await startRedis();
    const mail = await createBullQueue(server, { major: 4 });
    await mail.startWorker({ concurrency: 4 });
    const { session } = await watchQueue(server.url, 'mail', { onFinished: onCleanup });
    const entries = [];
    await session.readLogs({ history: 0, follow: true, sink: { entry: (entry) => entries.push(entry), notice() {} } });
    await mail.add(5, { job: 'postponed', postponeTimes: 2 });
    await eventually(() => mail.runs().length === 5);
    await mail.add(5, { job: 'atOnce', failTimes: 2, opts: { attempts: 3 } });
    await mail.add(5, { job: 'later', failTimes: 9, opts: { attempts: 3, backoff: 100 } });
    await eventually(() => entries.length >= 25);
    const count = (pattern) => entries.filter(({ message }) => pattern.test(message)).length;
    expect([/^atOnce.*retried/, /^later.*retried/, /^later.*failed:/, /^postponed/].map(count)).toEqual([10, 10, 5, 0]);
    expect(session.fleet.snapshot.queues[0].errorsPerSec).toBeGreaterThan(0);
    session.close();
  });

  test('a job back from a backoff whose event was trimmed has a bound that holds', async ({ expect }) => {
    const server = await startRedis();
    const client = redisClient(server);
    const mail = await createBullQueue(server);
    const readyAt = Date.now();
    const [id] = await mail.add(1);
    const hourAgo = readyAt - 3_600_000;
    await client.hset(`bull:mail:${id}`, 'timestamp', hourAgo, 'processedOn', hourAgo, 'ats', 1, 'atm', 1);
    await client.del('bull:mail:events');
    await mail.add(3);
    const { oldestWaitSec, bounds } = await queueJson(server.url);
    expect(bounds.oldestWaitSec).toBe('atLeast');
    expect(oldestWaitSec).toBeLessThanOrEqual((Date.now() - readyAt) / 1000);
  });

  test('delayed jobs that no worker makes ready are a finding', async ({ expect }) => {
    const server = await startRedis();
    await (await createBullQueue(server)).add(2, { opts: { delay: 1000, timestamp: Date.now() - 60_000 } });
    const { code, stdout } = await hivetop(['check', server.url]);
    expect([code, stdout]).toEqual([1, expect.stringContaining('2 delayed jobs overdue, and no worker serves it')]);
  });

  test('one endpoint with hash slots, and INFO, TIME and CLIENT refused, stays live', async ({ expect }) => {
    const server = await startRedis(['--cluster-enabled', 'yes', '--cluster-port', await freePort()]);
    const client = redisClient(server);
    await client.call('cluster', 'addslotsrange', 0, 16_383);
    await eventually(async () => (await client.cluster('INFO')).includes('state:ok'));
    for (const name of ['{mail}', '{video}']) {
      await client.hset(`bull:${name}:meta`, 'opts.maxLenEvents', 10_000);
      await client.rpush(`queues:${name}:notify`, 1);
    }
    await client.call('acl', 'setuser', 'default', '-info', '-time', '-client', '-cluster');
    const { session, readings } = await watchQueue(server.url, '{mail}', { onFinished: onCleanup });
    await eventually(() => readings.length > 2);
    await client.lpush('bull:{video}:wait', 1);
    await client.xadd('bull:{video}:events', '*', 'event', 'waiting', 'jobId', 1);
    await client.rpush('queues:{video}', '{}');
    const waiting = () => session.fleet.snapshot.queues.map((queue) => queue.waiting);
    await eventually(() => waiting().join() === '0,1,0,1');
    expect(session.fleet.snapshot.sources[0]).toMatchObject({ state: 'connected', notices: [] });
    session.close();
  });

  test('queues are found beside 200,000 cache keys that end in :meta, and by name without SCAN', async ({ expect }) => {
    const server = await startRedis();
    const client = redisClient(server);
    await client.eval("for at = 1, 200000 do redis.call('SET', 'bull_cache:' .. at .. ':meta', 1) end", 0);
    for (let at = 0; at < 10; at++) await fillBullQueue(client, `q${at}`, { waiting: 1 });
    expect((await topJson(`${server.url}?prefix=bull`)).queues).toHaveLength(10);
    await client.call('acl', 'setuser', 'default', '-scan');
    expect((await topJson(`${server.url}?queues=q1,q2`)).queues.map(({ name }) => name)).toEqual(['q1', 'q2']);
  });

  test.for([
    [undefined, 15],
    [5000, 12],
  ])(
    'five idle queues with an interval of %s cost under %i commands a second',
    async ([intervalMs, most], { expect }) => {
      const server = await startRedis();
      const client = redisClient(server);
      for (const name of ['mail', 'a', 'b', 'c', 'd']) await fillBullQueue(client, name, { waiting: 3, failed: 2 });
      const { session } = await watchQueue(server.url, 'mail', { intervalMs, onFinished: onCleanup });
      await commandsPerSecond(client, 7);
      expect(await commandsPerSecond(client, 20)).toBeLessThan(most);
      session.close();
    },
  );

  test('500 queues stay live over 1 Mbit/s', async ({ expect }) => {
    const server = await startRedis();
    const client = redisClient(server);
    for (let at = 0; at < 500; at++) await fillBullQueue(client, `tenant-${at}`, { waiting: 5, failed: 1 });
    const proxy = await startProxy(server.port, links['1 Mbit/s']);
    const { session } = await watchQueue(`redis://127.0.0.1:${proxy.port}`, 'tenant-0', { onFinished: onCleanup });
    await eventually(() => session.fleet.snapshot.queues.length === 500, 60_000);
    const states = [];
    session.fleet.subscribe(() => states.push(session.fleet.snapshot.sources[0].state));
    for (let round = 1; round <= 5; round++) {
      await client.lpush('bull:tenant-400:wait', 1);
      await client.xadd('bull:tenant-400:events', '*', 'event', 'waiting', 'jobId', 1);
      await eventually(() => session.fleet.snapshot.totals.queued === 2500 + round);
    }
    expect(new Set(states)).toEqual(new Set(['connected']));
    session.close();
  });
});

describe.concurrent('job classes', () => {
  test.for([5, 6])(
    'of BullMQ %i have failures, durations and waits, though jobs are removed',
    async (major, { expect }) => {
      const server = await startRedis();
      const mail = await createBullQueue(server, { major });
      const opts = { removeOnComplete: true, removeOnFail: true };
      const addedAt = Date.now();
      await mail.add(18, { ms: 300, opts });
      await mail.add(2, { ms: 2000, opts });
      await mail.add(10, { job: 'charge', ms: 1000, failTimes: 1, opts });
      await mail.startWorker({ concurrency: 30 });
      await eventually(() => mail.runs('start').length === 30);
      const waitedMs = Date.now() - addedAt;
      await eventually(() => mail.runs().length === 20);
      const { row, session } = await watchQueue(server.url, 'mail', { onFinished: onCleanup });
      const { jobClasses } = await eventually(() => row().active === 0 && session.fleet.snapshot);
      session.close();
      const [charge, send] = jobClasses.toSorted((a, b) => a.name.localeCompare(b.name));
      expect([charge, send]).toMatchObject([
        { name: 'charge', queue: 'mail', errorsPerSec: charge.jobsPerSec },
        { name: 'send', errorsPerSec: 0 },
      ]);
      expect(charge.jobsPerSec + send.jobsPerSec).toBeCloseTo(row().jobsPerSec);
      // A busy machine can only lengthen a job.
      expect(send.duration.p50Ms).toSatisfy((ms) => ms >= 299 && ms < 1000);
      expect(send.duration.p95Ms).toSatisfy((ms) => ms >= 1999 && ms < 3000);
      expect(charge.duration.p50Ms).toSatisfy((ms) => ms >= 999 && ms < 2000);
      expect(send.wait.p95Ms).toSatisfy((ms) => ms > 50 && ms <= waitedMs);
    },
  );

  test('are named in a backlog whose events are gone, and whose jobs are removed as they end', async ({ expect }) => {
    const server = await startRedis();
    const mail = await createBullQueue(server);
    await mail.add(3000, { opts: { removeOnComplete: true, timestamp: Date.now() - 600_000 } });
    await redisClient(server).del('bull:mail:events');
    await mail.startWorker({ limiter: { max: 2, duration: 100 } });
    const { row, session } = await watchQueue(server.url, 'mail', { onFinished: onCleanup });
    const classes = () => session.fleet.snapshot.jobClasses;
    await eventually(() => classes().length === 1 && classes()[0].name === 'send', 40_000);
    expect(classes()[0].jobsPerSec).toBeCloseTo(row().jobsPerSec);
    expect(near(classes()[0].wait.p50Ms, 600_000)).toBe(true);
    session.close();
  });
});
