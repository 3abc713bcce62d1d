import { expect, test } from 'vitest';
import { createBullQueue } from '../support/bullmq.ts';
import { hivetop, startHivetop, topJson } from '../support/cli.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { eventually } from '../support/processes.ts';
import { costOf, jobsJson, near, queueJson, readOnlyUrl, watchQueue } from '../support/queue-views.ts';
import { changeCount, redisClient, startCluster } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

const megabyte = 1024 * 1024;

function payload(fields = {}) {
  return JSON.stringify({ uuid: 'u-1', displayName: 'App\\Jobs\\Export', job: 'Handler@call', attempts: 0, ...fields });
}

test('ready, delayed and reserved jobs show by class, also to a read-only user, and looking writes nothing', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  const app = createLaravelApp({ redisPort: server.port });
  await app.push({ queue: 'mail', job: 'ChargeCard' });
  await app.push({ queue: 'mail', ms: 600_000 });
  await app.push({ queue: 'mail', count: 3 });
  await app.push({ queue: 'mail', count: 2, delaySec: 900 });
  app.startWorker({ queue: 'mail', args: ['--tries=2', '--backoff=300', '--timeout=0'] });
  await eventually(() => app.runs('start').length === 2);
  const urls = [server.url, await readOnlyUrl(server, client)];
  const changes = await changeCount(client);

  for (const url of urls) {
    const unknown = { failed: null, jobsPerSec: null, errorsPerSec: null, consumers: null, oldestWaitSec: null };
    expect((await topJson(url)).queues).toMatchObject([
      { name: 'mail', system: 'Laravel', waiting: 3, delayed: 3, active: 1, ...unknown },
    ]);
    const [ready, delayed, reserved] = await Promise.all(
      ['waiting', 'delayed', 'active'].map((set) => jobsJson(set, url)),
    );
    expect(ready).toMatchObject(Array(3).fill({ name: 'App\\Jobs\\SendMail', state: 'ready', attempts: 0 }));
    expect(reserved).toMatchObject([{ name: 'App\\Jobs\\SendMail', state: 'reserved', attempts: 1 }]);
    expect(delayed[0]).toMatchObject({ name: 'App\\Jobs\\ChargeCard', attempts: 1 });
    expect(near(Date.parse(delayed[0].time) - Date.now(), 300_000, 0.3)).toBe(true);
    const { stdout } = await hivetop(['queue', 'active', url, '--id', reserved[0].id]);
    expect(stdout).toMatch(/Reservation: expires in \d+ s/);
    expect(stdout).not.toContain('private-argument');
  }
  expect((await hivetop(['queue', 'failed', server.url])).stderr).toContain('php artisan queue:failed');
  expect((await hivetop(['queue', 'retry', server.url, '-q', 'mail', '--all', '-y'])).stderr).toContain('not offered');
  expect(await changeCount(client)).toBe(changes);
});

test.each(['work', 'listen'])('a queue that queue:%s empties stays on screen, also after a reconnect', async (mode) => {
  const server = await startRedis();
  const client = redisClient(server);
  const app = createLaravelApp({ redisPort: server.port });
  await app.push({ count: 3 });
  const { row, readings, session } = await watchQueue(server.url, 'default');
  expect(row().waiting).toBe(3);
  const worker = app.startWorker({ mode });
  await eventually(async () => app.runs().length === 3 && (await client.dbsize()) === 0);
  await worker.kill();
  await server.kill();
  await eventually(() => session.fleet.snapshot.sources[0].state === 'retrying');
  await server.restart();
  await eventually(() => session.fleet.snapshot.sources[0].state === 'connected');
  // Long enough for a new scan of the keys.
  const polls = readings.length;
  await eventually(() => readings.length > polls + 5);
  expect(row()).toMatchObject({ waiting: 0, active: 0, delayed: 0, oldestWaitSec: 0 });
});

test("any prefix is found, and other systems' keys are not taken for Laravel's", async () => {
  const server = await startRedis();
  const client = redisClient(server);
  await createLaravelApp({ redisPort: server.port, prefix: '' }).push({ queue: 'mail:high' });
  await createLaravelApp({ redisPort: server.port, prefix: 'shop-database-' }).push({ count: 2 });
  await createLaravelApp({ redisPort: server.port, prefix: 'blog:' }).push({ delaySec: 60 });
  await client.sadd('queues', 'queues:x');
  for (const key of ['queue:queues:x', 'queues:queue:default']) await client.lpush(key, '{"class":"Mail","jid":"1"}');
  await (await createBullQueue(server, { prefix: 'queues' })).add(2, { opts: { delay: 60_000 } });

  const names = async (url) =>
    (await topJson(url)).queues.filter(({ system }) => system === 'Laravel').map(({ name }) => name);
  expect(await names(server.url)).toEqual(['blog:default', 'mail:high', 'shop-database-default']);
  expect(await names(`${server.url}?prefix=shop-database-`)).toEqual(['default']);
});

test('queues with hash tags are found on each master of a cluster', async () => {
  const cluster = await startCluster();
  for (const name of ['{a}', '{b}']) await cluster.client.rpush(`app_queues:${name}`, payload());
  expect((await topJson(cluster.url)).queues).toMatchObject([
    { name: '{a}', waiting: 1 },
    { name: '{b}', waiting: 1 },
  ]);
});

test('the wait is known where the payload has a creation time that can be trusted', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  const createdAt = Math.floor(Date.now() / 1000) - 3600;
  const jobs = {
    plain: {},
    delayed: { delay: 1800 },
    retried: { attempts: 1 },
    ahead: { createdAt: createdAt + 7200 },
  };
  for (const [name, fields] of Object.entries(jobs))
    await client.rpush(`queues:${name}`, payload({ createdAt, ...fields }));
  const waits = Object.fromEntries((await topJson(server.url)).queues.map((row) => [row.name, row.oldestWaitSec]));
  expect([near(waits.plain, 3600), near(waits.delayed, 1800), waits.retried, waits.ahead]).toEqual([
    true,
    true,
    null,
    null,
  ]);
});

test('after a flush, a job from a clock that is an hour behind gets no false wait, and the queue no rate', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  await client.rpush('queues:mail', payload({ createdAt: Math.floor(Date.now() / 1000) }));
  const { row, readings } = await watchQueue(server.url);
  await client.flushdb();
  await eventually(() => row().waiting === 0);
  await client.rpush('queues:mail', payload({ createdAt: Math.floor(Date.now() / 1000) - 3600 }));
  await eventually(() => row().waiting === 1 && row().oldestWaitSec !== null);
  expect(row().oldestWaitSec).toBeLessThan(60);
  expect(readings.filter(({ jobsPerSec }) => jobsPerSec !== null)).toEqual([]);
});

test('a 30 MB job, one that is not JSON and a key of the wrong type show as what they are', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  await createLaravelApp({ redisPort: server.port, prefix: '' }).push({ queue: 'mail', bytes: 30 * megabyte });
  await client.rpush('queues:mail', 'O:3:"Job"private-argument', '{"to":1}');
  await client.set('queues:mail:delayed', 'text');
  expect(await queueJson(server.url)).toMatchObject({
    waiting: 3,
    delayed: null,
    problem: expect.stringMatching(/type/),
  });
  const jobs = await jobsJson('waiting', server.url);
  expect(jobs.map((job) => job.name)).toEqual(['App\\Jobs\\SendMail', '(not JSON)', '(not a Laravel job)']);
  const details = await jobsJson('waiting', server.url, '--id', jobs[0].id, '--id', jobs[1].id);
  expect(details[0].facts.Size).toBe('30M');
  expect(JSON.stringify(details)).not.toContain('private-argument');

  const { readings } = await watchQueue(server.url);
  const { bytes } = await costOf(client, () => eventually(() => readings.length > 3));
  expect(bytes).toBeLessThan(megabyte);
});

test('1,000 queues and a million jobs are read with no KEYS, no unbounded read and nothing slow', async () => {
  const server = await startRedis();
  const client = redisClient(server);
  const fill = `for _ = 1, 1000 do redis.call('RPUSH', KEYS[1], ARGV[1]) end`;
  await Promise.all(Array.from({ length: 1000 }, (_, at) => client.eval(fill, 1, `queues:q${at}`, payload())));
  const cost = await costOf(client, async () => {
    const { queues, totals } = await topJson(server.url);
    expect([queues.length, totals.queued]).toEqual([1000, 1_000_000]);
    expect(await jobsJson('waiting', server.url, '-q', 'q7', '-n', '300')).toHaveLength(300);
  });
  expect(cost.commands).not.toContain('keys');
  expect(cost.slow).toEqual([]);
  expect(cost.bytes).toBeLessThan(2 * megabyte);
});

test('under hivetop run, workers have backlog and rates in one row, and a restart runs every job once', async () => {
  const server = await startRedis();
  const app = createLaravelApp({ redisPort: server.port });
  const ids = await app.push({ count: 150, ms: 200 });
  const patterns = ['--ok', 'Processed:|DONE', '--fail', 'Failed:|FAIL'];
  const flags = ['--name', 'shop', '--count', '2', '--queue', 'default', '--settle', '1', '--to', server.url];
  const pool = startHivetop(['run', ...flags, ...patterns, '--', ...app.workerCommand()]);
  await eventually(async () => {
    const [shop] = (await topJson(server.url)).services;
    return shop.workers === 2 && shop.queued > 0 && shop.jobsPerSec > 0;
  });
  const restart = await hivetop(['restart', server.url, '--service', 'shop', '--yes', '--watch', '0']);
  expect(restart.code, restart.stdout + restart.stderr).toBe(0);
  await eventually(() => app.runs().length >= ids.length, 60_000);
  expect(
    app
      .runs('start')
      .map((run) => run.id)
      .sort(),
  ).toEqual(ids.toSorted());
  pool.signal('SIGTERM');
  await pool.exited;
});
