import { describe, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import {
  commandsPerSecond,
  dangerousCommands,
  jobsJson,
  manualUserUrl,
  near,
  queueJson,
  watchQueue,
} from '../support/queue-views.ts';
import { redisClient, startCluster } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';

const daySec = 86_400;

/** Pushes as Laravel does, for a new job and for `queue:retry` alike: a job of each age in seconds. */
async function push(client, list, ...ages) {
  for (const [at, age] of ages.entries()) {
    const createdAt = Math.floor(Date.now() / 1000) - age;
    const job = {
      uuid: `u-${age}-${at}`,
      displayName: 'App\\Jobs\\Export',
      job: 'Handler@call',
      attempts: 0,
      createdAt,
    };
    await Promise.all([client.rpush(list, JSON.stringify(job)), client.rpush(`${list}:notify`, 1)]);
  }
}

describe.concurrent('Laravel as teams run it', { timeout: 120_000 }, () => {
  test('jobs from queue:retry have not waited for days, and a real backlog has', async ({ expect }) => {
    const server = await startRedis();
    const client = redisClient(server);
    await push(client, 'queues:one', 3 * daySec);
    await push(client, 'queues:all', daySec, 2 * daySec, 3 * daySec, 0);
    await push(client, 'queues:ahead-of-new', 3 * daySec, 2, 1, 0);
    await push(client, 'queues:backlog', 3600, 2700, 1800, 900, 0);
    await push(client, 'queues:untouched', 3600);
    const notify = 'queues:untouched:notify';
    await client.restore(notify, 0, await client.dumpBuffer(notify), 'REPLACE', 'IDLETIME', 3600);

    const { queues, findings } = await topJson(server.url);
    const waits = Object.fromEntries(queues.map((row) => [row.name, [row.oldestWaitSec, row.bounds.oldestWaitSec]]));
    const about = (sec) => expect.toSatisfy((value) => near(value, sec));
    const moments = expect.toSatisfy((value) => value < 60);
    expect(waits).toEqual({
      one: [moments, 'atLeast'],
      all: [moments, 'atLeast'],
      'ahead-of-new': [about(3 * daySec), 'atMost'],
      backlog: [about(3600), undefined],
      untouched: [about(3600), undefined],
    });
    expect(findings.map(({ text }) => text).sort()).toEqual([
      expect.stringMatching(/backlog.*has waited 1h/),
      expect.stringMatching(/untouched.*has waited 1h/),
    ]);
  });

  test('check passes whether or not the workers have kept up, but not on another database', async ({ expect }) => {
    const server = await startRedis();
    const client = redisClient(server);
    const app = createLaravelApp({ redisPort: server.port });
    await app.push({ count: 2 });
    expect((await hivetop(['check', server.url])).code).toBe(0);
    const worker = app.startWorker();
    await eventually(async () => app.runs().length === 2 && (await client.dbsize()) === 0);
    const viewer = await manualUserUrl(server, client, 'laravel', 'viewer');
    for (const url of [server.url, viewer]) expect(await hivetop(['check', url])).toMatchObject({ code: 0 });
    expect((await hivetop(['check', `${server.url}/1`])).code).toBe(1);
    await worker.kill();
  });

  test("the manual's users may run nothing dangerous, and its operator can change jobs", async ({ expect }) => {
    const server = await startRedis();
    const client = redisClient(server);
    const url = await manualUserUrl(server, client, 'laravel', 'operator');
    for (const user of ['viewer', 'operator']) expect(await dangerousCommands(client, user)).toEqual([]);
    await push(client, 'queues:mail', 0, 0);
    const deleted = await hivetop(['queue', 'delete', url, '-q', 'mail', '--state', 'waiting', '--all', '-y']);
    expect([deleted.code, await client.llen('queues:mail')], deleted.stderr).toEqual([0, 0]);
  });

  test.for([
    ['the PHP serializer', { serializer: 1 }],
    ['igbinary and zstd', { serializer: 2, compression: 2 }],
  ])('one delayed job under %s is a queue', async ([, phpredis], { expect }) => {
    const server = await startRedis();
    await createLaravelApp({ redisPort: server.port, phpredis }).push({ queue: 'mail', delaySec: 900 });
    const [member] = await redisClient(server).zrange('laravel_database_queues:mail:delayed', 0, 0);
    expect(member[0]).not.toBe('{');
    expect(await queueJson(server.url)).toMatchObject({ waiting: 0, delayed: 1, problem: null });
  });

  test('delayed jobs that no worker makes ready are a finding', async ({ expect }) => {
    const server = await startRedis();
    await createLaravelApp({ redisPort: server.port }).push({ delaySec: -60 });
    const { code, stdout } = await hivetop(['check', server.url]);
    expect([code, stdout]).toEqual([1, expect.stringContaining('overdue, so no worker is polling it')]);
  });

  test('on a cluster, queues:{default} answers to the name default', async ({ expect }) => {
    const cluster = await startCluster();
    await push(cluster.client, 'app-database-queues:{default}', 0);
    for (const url of [cluster.url, `${cluster.url}?prefix=app-database-`]) {
      expect(await jobsJson('waiting', url, '--queue', 'default')).toHaveLength(1);
    }
  });

  test('50 queues, 45 of them empty, cost under 30 commands a second and miss no job', async ({ expect }) => {
    const server = await startRedis();
    const client = redisClient(server);
    const lists = Array.from({ length: 50 }, (_, at) => `queues:q${at}`);
    for (const list of lists) await push(client, list, 0);
    const { session, row } = await watchQueue(server.url, 'q40', { onFinished: onCleanup });
    await client.del(lists.slice(5).flatMap((list) => [list, `${list}:notify`]));
    await eventually(() => session.fleet.snapshot.totals.queued === 5);
    await commandsPerSecond(client, 12);
    expect(await commandsPerSecond(client, 12)).toBeLessThan(30);
    expect(row().seenAt).toBeUndefined();
    await push(client, 'queues:q40', 3 * daySec);
    await eventually(() => row().waiting === 1);
    expect(row().oldestWaitSec).toBeLessThan(30);
    session.close();
  });
});
