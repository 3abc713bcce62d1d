import { describe, expect, test } from 'vitest';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { createHorizonApp } from '../support/horizon.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { changeCount, redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { startSupervisord } from '../support/supervisord.ts';
import { addFailures, beat } from './keys.ts';

/** Gives a function for the latest snapshot. */
async function watch(...sources) {
  const session = await Session.open({ ...defaultSettings, sources });
  onCleanup(() => session.close());
  await session.requireSources();
  return Object.assign(() => session.fleet.publish(), { session });
}

const named = (rows, name) => rows.find((row) => row.name === name);

describe.concurrent('watching Horizon', () => {
  test('no job is lost or counted twice across snapshots, by queue or by class', async () => {
    const app = await createHorizonApp();
    const submit = await app.producer();
    await app.startMaster();
    const fleet = await watch(app.url);
    await eventually(() => named(fleet().queues, 'default')?.jobsPerSec === 0);
    for (let round = 1; round <= 3; round++) {
      for (let job = 0; job < 30; job++) await submit({ ms: 100, fails: job % 10 === 0 });
      await eventually(() => app.runs().length > 27 * round - 18);
      await app.snapshot();
    }
    const classes = await eventually(() => {
      const { jobClasses } = fleet();
      return (
        named(jobClasses, 'App\\Jobs\\SendMail').jobsPerSec > 0 &&
        named(jobClasses, 'App\\Jobs\\ChargeCard') &&
        jobClasses
      );
    });
    expect(named(classes, 'App\\Jobs\\SendMail').meanMs).toBeGreaterThanOrEqual(100);
    await eventually(() => app.runs().length === 81 && named(fleet().queues, 'default').jobsPerSec === 0, 40_000);
    expect(named(fleet().queues, 'default')).toMatchObject({
      counters: { jobs: 90, errors: 9 },
      failed: 9,
      consumers: 2,
    });
    expect(fleet().totals.coveredServices).toBe(fleet().services.length);
  });

  test('two applications and a plain Laravel one each keep their own queues', async () => {
    const server = await startRedis();
    const shop = await createHorizonApp({ server });
    const blog = await createHorizonApp({ server, prefix: '{blog}:h:', queuePrefix: 'b-' });
    const plain = createLaravelApp({ redisPort: server.port, prefix: 'old_' });
    await Promise.all([shop.push({ count: 1 }), blog.push({ count: 2 }), plain.push({ count: 4 })]);
    const writes = await changeCount(shop.client);
    const { queues, totals, findings, systems } = await topJson(server.url);
    expect(queues.map(({ name, system, waiting }) => `${system} ${name} ${waiting}`).sort()).toEqual([
      'Horizon shop_horizon:default 1',
      'Horizon {blog}:h:default 2',
      'Laravel old_default 4',
    ]);
    expect([totals.queued, findings.map(({ kind }) => kind)]).toEqual([7, ['unserved', 'unserved']]);
    expect(JSON.stringify(systems.filter(({ name }) => name === 'Horizon'))).not.toMatch(
      /counts nothing|outside Redis/,
    );
    for (const prefix of ['shop_database_', 'shop_horizon:']) {
      await shop.client.sadd('shop_horizon:measured_queues', 'shop_horizon:queue:default');
      const one = await topJson(`${server.url}?prefix=${prefix}`);
      expect([one.systems.length, one.queues]).toMatchObject([1, [{ system: 'Horizon', name: 'default', waiting: 1 }]]);
    }
    expect(await changeCount(shop.client)).toBe(writes + 1);
  });

  test('supervisors that share a queue have bounds, and the total counts each job once', async () => {
    const supervisors = {
      a: { queue: ['default'], maxProcesses: 1 },
      b: { queue: ['default', 'mail'], maxProcesses: 1 },
    };
    const app = await createHorizonApp({ supervisors });
    await app.startMaster();
    await app.push({ ms: 200, count: 500 });
    await eventually(() => new Set(app.runs().map(({ pid }) => pid)).size === 2);
    const { services, totals, queues } = await topJson(app.url);
    expect(['a', 'b'].map((name) => named(services, name).bounds.jobsPerSec)).toEqual(['atMost', 'atMost']);
    expect([totals.jobsPerSec, totals.bounds.jobsPerSec]).toEqual([named(queues, 'default').jobsPerSec, undefined]);
    expect(totals.jobsPerSec).toBeGreaterThan(0);
  });

  test('attempts that will be tried again make errors a lower bound, which check does not judge', async () => {
    const app = await createHorizonApp({ supervisors: { main: { tries: 3, backoff: 600 } } });
    await app.startMaster();
    await app.push({ job: 'ChargeCard', count: 6 });
    await eventually(() => app.runs('failed').length === 6);
    expect(named((await topJson(app.url)).services, 'main').bounds.errorsPerSec).toBe('atLeast');
    expect((await hivetop(['check', app.url])).stdout).toContain('errors of main: only some are counted');
  });

  test('a plain worker beside Horizon gets the figures of its queue, once', async () => {
    const app = await createHorizonApp();
    await app.startMaster();
    const command = app.workerCommand({ queue: 'import' }).join(' ');
    const keeper = await startSupervisord({ importer: { command, directory: app.dir } });
    await app.push({ queue: 'import', ms: 100, count: 500 });
    await eventually(() => app.runs().length > 0);
    const { services, totals, findings } = await topJson(app.url, keeper.url, '--window', '4');
    expect([services.map(({ name }) => name), findings.filter(({ kind }) => kind === 'unserved')]).toEqual([
      ['horizon', 'importer', 'supervisor-1'],
      [],
    ]);
    expect(named(services, 'importer').queued).toBeGreaterThan(0);
    expect(totals.jobsPerSec).toBe(named(services, 'importer').jobsPerSec);
  });

  test('a Horizon that is killed is stuck and then down, and never well', async () => {
    const app = await createHorizonApp();
    const master = await app.startMaster();
    const fleet = await watch(app.url);
    await eventually(() => named(fleet().services, 'supervisor-1')?.workerCount === 2);
    await master.kill();
    const said = (kind) => fleet().findings.find((one) => one.kind === kind && one.subject === 'supervisor-1')?.text;
    expect(await eventually(() => said('stuck'))).toContain('no heartbeat for');
    expect(await eventually(() => said('down'), 40_000)).toContain('no worker is running');
  });

  test('failures are logged, stored and live, with their traces', async () => {
    const app = await createHorizonApp();
    await app.startMaster();
    await app.push({ job: 'ChargeCard' });
    await eventually(async () => (await app.client.zcard('shop_horizon:failed_jobs')) === 1);
    const logs = startHivetop(['logs', '-f', '--json', app.url]);
    await eventually(() => logs.stdout.includes('declined'));
    await app.push({ job: 'ChargeCard', count: 2 });
    await eventually(() => jsonLines(logs.stdout).length === 3);
    expect(jsonLines(logs.stdout)).toMatchObject(
      Array(3).fill({
        service: 'supervisor-1',
        level: 'error',
        message: expect.stringMatching(/^App\\Jobs\\ChargeCard failed: RuntimeException: card declined\n[\s\S]*#0 /),
      }),
    );
    await logs.kill();
  });
});

describe.concurrent("Horizon's keys", () => {
  async function setUp() {
    const server = await startRedis();
    const client = redisClient(server);
    await beat(client, { queues: ['mail', 'video'] });
    return { server, client };
  }

  test('failed jobs are counted by queue as they come and go, also from a host whose clock is behind', async () => {
    const { server, client } = await setUp();
    const old = await addFailures(client, { count: 3000, queue: 'mail', agoSec: 7200 });
    await addFailures(client, { count: 50, queue: 'video' });
    // An id outlives its hash.
    await client.del(`shop_horizon:${old[0]}`);
    const fleet = await watch(server.url);
    const counts = () =>
      fleet()
        .queues.map(({ failed, bounds, counters }) => `${bounds.failed ?? ''}${failed} ${counters.errors}`)
        .join();
    await eventually(() => counts() === '2999 0,50 0');
    await addFailures(client, { count: 500, queue: 'video' });
    await addFailures(client, { count: 2, queue: 'mail', agoSec: 30 });
    await eventually(() => counts() === '3001 2,550 500');
    await client.zrem('shop_horizon:failed_jobs', old.slice(0, 1000));
    await eventually(() => counts() === '2002 2,550 500');
  });

  test('its snapshots and failures fill the past of the charts', async () => {
    const { server, client } = await setUp();
    const now = Math.floor(Date.now() / 1000);
    for (const [agoSec, throughput] of [
      [900, '7'],
      [600, '3000'],
      [300, null],
    ]) {
      const snapshot = { throughput, runtime: throughput && '20.5', wait: 0, time: now - agoSec };
      await client.zadd('shop_horizon:snapshot:queue:mail', now - agoSec, JSON.stringify(snapshot));
    }
    await addFailures(client, { count: 600, queue: 'mail', agoSec: 450 });
    const { session } = await watch(server.url);
    const trend = (figure) => session.fleet.history.trend('service', 'main', figure, now * 1000, 1_200_000, 4);
    await eventually(() => trend('jobsPerSec')[1] !== null);
    expect(trend('jobsPerSec').slice(1, 3)).toEqual([expect.closeTo(10, 0), expect.closeTo(2, 0)]);
    expect(trend('errorsPerSec').slice(1, 3)).toEqual([0, expect.closeTo(2, 0)]);
  });

  test("a viewer's rights are enough, and a refused command costs one figure", async () => {
    const { server, client } = await setUp();
    await addFailures(client, { count: 2, queue: 'mail' });
    const rules = '~* +@read +@connection -@dangerous +time +script|exists'.split(' ');
    await client.acl('SETUSER', 'viewer', 'on', '>pw', ...rules);
    await client.acl('SETUSER', 'narrow', 'on', '>pw', ...rules, '-zcard');
    const top = (user) => topJson(`redis://${user}:pw@127.0.0.1:${server.port}`);
    expect((await top('viewer')).queues[0]).toMatchObject({ name: 'mail', failed: 2, errorsPerSec: 0 });
    const { queues, services } = await top('narrow');
    expect([queues[0], named(services, 'main')]).toMatchObject([{ failed: null, errorsPerSec: null }, { workers: 2 }]);
  });

  test('damaged keys stay text, and look-alikes are no Horizon', async () => {
    const { server, client } = await setUp();
    await client.zadd('other:failed_jobs', Date.now(), 'a');
    await client.sadd('other:supervisors', 'a');
    await client.zadd('shop_horizon:supervisors', 1, 'bad\x1b[2J');
    await client.hset('shop_horizon:supervisor:bad\x1b[2J', {
      status: 'running',
      pid: 'x',
      processes: '{"\\u001b[2J":[]}',
      options: '[',
    });
    await client.zadd('shop_horizon:failed_jobs', '-inf', 'masters', 5, 'gone');
    await client.zadd('shop_horizon:snapshot:queue:mail', 1, 'not JSON');
    for (const words of [['top'], ['logs'], ['queue', 'failed']]) {
      const { code, stdout, stderr } = await hivetop([...words, server.url]);
      expect([code, (stdout + stderr).includes('\x1b')], stderr).toEqual([0, false]);
    }
    expect((await topJson(server.url)).systems).toHaveLength(1);
  });
});
