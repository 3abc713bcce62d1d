import { hostname } from 'node:os';
import { describe, test, vi } from 'vitest';
import { celeryApp } from '../support/celery.ts';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { jobsJson, watchQueue } from '../support/queue-views.ts';
import { changeCount } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { openHivetop } from '../support/terminal.ts';
import { awaitWorkers } from './rollout.ts';

vi.setConfig({ maxConcurrency: 8, testTimeout: 200_000 });
const soon = (check) => eventually(check, 60_000);

async function watch(url, onFinished, queue = 'celery') {
  const { session, row } = await watchQueue(url, queue, { onFinished });
  const logs = [];
  await session.readLogs({ history: 0, follow: true, sink: { entry: (entry) => logs.push(entry), notice() {} } });
  return { logs, queue: row, fleet: () => session.fleet.snapshot };
}

describe.concurrent('watching Celery', () => {
  test('with events off shows workers, busy counts, priorities, held and scheduled tasks, and sends nothing', async ({
    expect,
  }) => {
    const server = await startRedis();
    const app = celeryApp(server);
    const [worker] = await Promise.all([app.start('-c', 2), app.send('work', [0], { countdown: 3600 })]);
    for (let number = 1; number <= 12; number++) await app.send('work', [number, 600]);
    await soon(async () => (await app.client.llen('celery')) === 2 && (await app.ledger('start')).length === 2);
    for (const priority of [0, 5, 9]) await app.send('work', [20], { queue: 'mail', priority });

    await app.client.acl('SETUSER', 'viewer', 'on', '>look', '~*', '&*', '+@read', '+psubscribe', '+ping', '+time');
    const top = await soon(async () => {
      const seen = await topJson(`redis://viewer:look@127.0.0.1:${server.port}`);
      return seen.workers[0]?.busy === 2 && seen;
    });
    expect(top.services).toMatchObject([{ name: 'celery', workers: 1 }]);
    expect(top.workers).toMatchObject([{ pid: worker.pid, host: hostname(), state: 'running', loadPercent: null }]);
    expect(top.queues).toMatchObject([
      { name: 'celery', waiting: 2, delayed: 1, failed: null, oldestWaitSec: null },
      { name: 'mail', waiting: 3, delayed: 0, facts: { Priorities: expect.stringMatching(/1 at 0, 1 at 3.* 1 at 9/) } },
    ]);
    expect(top.queues[0].facts['Held by workers']).toMatch(/^8 prefetched/);
    expect(await jobsJson('delayed', server.url)).toMatchObject([{ name: 'shop.work', state: 'scheduled' }]);

    const listener = app.client.duplicate();
    const published = [];
    await listener.on('pmessage', (_, channel) => published.push(channel)).psubscribe('*pidbox*');
    await Promise.all(
      [['top'], ['check'], ['queue', 'find', '-m', 'work']].map((words) => hivetop([...words, server.url])),
    );
    await listener.quit();
    expect([published, await app.client.keys('*hivetop*')]).toEqual([[], []]);
  });

  test('writes nothing, and finds queues that no worker has run for', async ({ expect }) => {
    const server = await startRedis();
    const app = celeryApp(server, { db: 3 });
    await app.send('work', [0], { queue: 'mail' });
    const before = await changeCount(app.client);
    const { queues, totals, findings } = await topJson(`${server.url}/3`);
    expect([queues, totals.workers]).toMatchObject([[{ name: 'mail', waiting: 1, consumers: 0 }], 0]);
    expect(findings).toMatchObject([{ subject: 'mail' }]);
    expect(await changeCount(app.client)).toBe(before);
  });

  test('keeps two key prefixes apart, each with its own separator', async ({ expect }) => {
    const server = await startRedis();
    const options = [
      { global_keyprefix: 'shop:' },
      { global_keyprefix: 'bl[o]g_', sep: ':', priority_steps: [0, 1, 2, 3, 4] },
    ];
    const [shop, blog] = options.map((one) => celeryApp(server, { settings: { broker_transport_options: one } }));
    const [shopWorker] = await Promise.all([shop.start('-c', 1), blog.start('-c', 1)]);
    await Promise.all([
      shop.send('work', [0], { queue: 'idle', priority: 6 }),
      blog.send('work', [0], { queue: 'idle' }),
    ]);
    await blog.send('work', [0], { queue: 'idle', priority: 4 });
    const { services, queues } = await awaitWorkers([server.url], 2);
    expect(services.map(({ name }) => name).sort()).toEqual(['bl[o]g_celery', 'shop:celery']);
    const waiting = Object.fromEntries(queues.map(({ name, waiting }) => [name, waiting]));
    expect(waiting).toMatchObject({ 'shop:idle': 1, 'bl[o]g_idle': 2 });
    const one = await awaitWorkers([`${server.url}?prefix=shop`], 1);
    expect(one.workers).toMatchObject([{ service: 'celery', pid: shopWorker.pid }]);
    const grown = await hivetop(['worker', 'grow', `${server.url}?prefix=shop`, '--all', '--yes']);
    expect([grown.code, grown.stdout]).toEqual([0, expect.stringContaining('has 2 processes')]);
  });

  test('says that events are off; the action turns them on, for errors, tracebacks, running tasks and durations', async ({
    expect,
    onTestFinished,
  }) => {
    const server = await startRedis();
    const app = celeryApp(server);
    const worker = await app.start('-c', 3);
    const { fleet, logs } = await watch(server.url, onTestFinished);
    const feed = app.feed(5, { seconds: 0.05 });
    await soon(() => fleet().totals.metrics.jobsPerSec && fleet().totals.metrics.errorsPerSec === null);
    const screen = openHivetop([server.url]);
    await screen.waitFor('> celery', 60_000);
    screen.child.write('d');
    await screen.waitFor(/Errors.s +- unknown: task events are off/, 60_000);
    screen.child.kill();

    const turnOn = (...flags) => hivetop(['worker', 'enable-events', server.url, '--all', ...flags]);
    expect((await turnOn('--dry-run')).stdout).toContain('three events for each task');
    expect((await turnOn('--yes', '--read-only')).code).toBe(2);
    expect(worker.stderr).not.toContain('enabled by remote');
    expect((await turnOn('--yes')).code).toBe(0);
    await soon(() => fleet().totals.metrics.errorsPerSec === 0);
    const [failed, , long] = await Promise.all([app.send('fail', [7]), app.send('flaky'), app.send('work', [-1, 600])]);
    await soon(() => fleet().totals.metrics.errorsPerSec > 0);
    await soon(() => logs.length === 3);
    expect(logs.find(({ message }) => message.includes(failed))).toMatchObject({
      service: 'celery',
      pid: worker.pid,
      message: expect.stringMatching(/^shop.fail.* failed: ValueError.*\nTraceback.*shop\.py.*card 7 declined$/s),
    });
    expect(logs.filter(({ message }) => message.includes('will be retried'))).toHaveLength(1);
    await soon(() => fleet().workers[0].jobs.some(({ id, name }) => id === long && name === 'shop.work'));
    const { meanMs, duration } = await soon(() =>
      fleet().jobClasses.find(({ name, meanMs }) => name === 'shop.work' && meanMs),
    );
    expect(Math.min(meanMs, duration.p50Ms)).toBeGreaterThanOrEqual(50);
    await feed.stop();
  });

  test('with ?inspect=true knows pools, queues and silent workers, and leaves no key behind', async ({ expect }) => {
    const server = await startRedis();
    const app = celeryApp(server);
    await Promise.all([
      app.start('-c', 2, '-n', 'mail@%h', '-Q', 'mail', '--without-heartbeat', '--without-gossip'),
      app.start('-c', 4, '-P', 'threads', '-n', 'web@%h'),
      app.send('work', [0, 600], { queue: 'mail' }),
    ]);
    await soon(async () => (await app.ledger('start')).length === 1);
    const unasked = await awaitWorkers([server.url], 1);
    expect(unasked.totals.bounds.workers).toBe('atLeast');
    expect(unasked.sources[0].notices.join()).toMatch(/workers of mail are unknown.*inspect=true/);

    const keys = await app.client.keys('*');
    const { workers, queues } = await awaitWorkers([`${server.url}?inspect=true`], 2);
    expect(workers[0]).toMatchObject({ service: 'mail', busy: 1, loadPercent: 50 });
    expect(workers[1]).toMatchObject({ service: 'web', facts: { Pool: '4 tasks at once' } });
    expect(queues.find(({ name }) => name === 'mail')).toMatchObject({ consumers: 1, active: 1 });
    await eventually(
      async () => (await app.client.keys('*')).every((key) => keys.includes(key) || key === 'unacked_mutex'),
      30_000,
    );
  });

  test('does not take a busy solo pool for an idle one', async ({ expect, onTestFinished }) => {
    const server = await startRedis();
    const app = celeryApp(server);
    await app.start('-P', 'solo');
    const backlog = app.keepBacklog(10, { seconds: 0.2 });
    const { fleet } = await watch(`${server.url}?inspect=true`, onTestFinished);
    const { metrics } = await soon(() =>
      fleet().workers.find((row) => row.metrics.jobsPerSec && row.parts[0].worker.facts.Pool),
    );
    expect(metrics.loadPercent).toBeNull();
    await backlog.stop();
    await soon(() => fleet().workers[0].metrics.loadPercent === 0);
  });

  test("counts a prefork worker once, with its children's memory, and sees it killed", async ({
    expect,
    onTestFinished,
  }) => {
    const server = await startRedis();
    const app = celeryApp(server);
    const [, large] = await Promise.all([app.start('-c', 1, '-n', 'small@%h'), app.start('-c', 6, '-n', 'large@%h')]);
    const { fleet } = await watch(server.url, onTestFinished);
    const memory = (name) => fleet().workers.find(({ service }) => service === name)?.metrics.memoryBytes;
    await soon(() => memory('small') && memory('large') > memory('small'));
    expect(fleet().totals.workers).toBe(2);
    await large.kill();
    await soon(() => fleet().totals.workers === 1);
  });
});
