import { hostname } from 'node:os';
import { describe, test, vi } from 'vitest';
import { appFor, startPm2 } from '../pm2/support.ts';
import { startRun } from '../pool/support.ts';
import { celeryApp } from '../support/celery.ts';
import { hivetop, jsonLines } from '../support/cli.ts';
import { eventually, start } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { startSupervisord } from '../support/supervisord.ts';
import { awaitWorkers, expectExactRestart } from './rollout.ts';

vi.setConfig({ maxConcurrency: 8, testTimeout: 400_000 });

async function setUp(settings) {
  const redis = await startRedis();
  return { url: redis.url, app: celeryApp(redis, { settings }) };
}

/** A keeper that hivetop knows nothing of. */
const keepInLoop = (app, ...args) =>
  start('sh', ['-c', 'while "$@"; do :; done', 'sh', ...app.command('-c', 2, ...args)], { env: app.env });

describe.concurrent('a restart of Celery runs each task once', () => {
  test.for([
    ['as it comes', {}, []],
    ['with acks_late and task events', { task_acks_late: true }, ['-E']],
  ])('through Redis alone, %s', async ([, settings, args], { expect }) => {
    const { url, app } = await setUp(settings);
    for (const host of ['one', 'two']) keepInLoop(app, '-n', `shop@${host}`, ...args);
    expect(await expectExactRestart(expect, app, [url], { systems: 1 })).toContain('no supervisor is known');
  });

  test('under Supervisord, which would signal the whole group and kill it after a second', async ({ expect }) => {
    const { url, app } = await setUp();
    const command = app.command('-c', 2, '-n', 'shop%(process_num)s@%%h').join(' ');
    const shop = { command, numprocs: 2, stopasgroup: true, killasgroup: true, stopwaitsecs: 1 };
    const server = await startSupervisord({ shop }, { env: app.env });
    expect(await expectExactRestart(expect, app, [url, server.url])).toContain('quiet it through Celery');
  });

  test('under pm2', async ({ expect }) => {
    const { url, app } = await setUp();
    const command = ['sh', '-c', `exec ${app.command('-c', 2).join(' ')} -n shop$NODE_APP_INSTANCE@%h`];
    const server = await startPm2([appFor('shop', command, { instances: 2, exec_mode: 'fork', env: app.env })]);
    expect(await expectExactRestart(expect, app, [url, server.url])).toContain('quiet it through Celery');
  });

  test('under hivetop run, which names each worker and so keeps all in service', async ({ expect }) => {
    const { url, app } = await setUp();
    startRun(['--name', 'shop', '--count', '2', '--settle', '1', '--to', url, '--', ...app.command('-c', 2)], {
      env: app.env,
    });
    expect(await expectExactRestart(expect, app, [url])).toContain('none out of service');
    expect((await awaitWorkers([url], 2)).workers.map(({ host }) => host)).toEqual([hostname(), hostname()]);
  });

  test('under hivetop run, where the replacement has the same name', async ({ expect }) => {
    const { url, app } = await setUp();
    startRun(['--name', 'shop', '--settle', '1', '--to', url, '--', ...app.command('-c', 2, '-n', 'shop@%h')], {
      env: app.env,
    });
    await expectExactRestart(expect, app, [url], { count: 1, flags: ['--allow-downtime'] });
  });

  test('or is refused, where two workers share a name', async ({ expect }) => {
    const { url, app } = await setUp();
    const shop = { command: app.command('-c', 1).join(' '), numprocs: 2 };
    const server = await startSupervisord({ shop }, { env: app.env });
    const pids = (await awaitWorkers([url, server.url], 2, 2)).workers.map(({ pid }) => pid);
    const { code, stdout, stderr } = await hivetop(['restart', url, server.url, '--all', '--yes']);
    expect([code, stdout + stderr]).toEqual([2, expect.stringMatching(/give each its own name\s+with -n/)]);
    expect(await server.pids()).toEqual(pids);
  });

  test('or is refused, where only TERM would be sent', async ({ expect }) => {
    const { url, app } = await setUp();
    const command = app.command('-c', 1, '-n', 'shop%(process_num)s@%%h').join(' ');
    const server = await startSupervisord({ shop: { command, numprocs: 2 } }, { env: app.env });
    const pids = (await awaitWorkers([url, server.url], 2, 2)).workers.map(({ pid }) => pid);
    for (const words of [
      ['restart', server.url, '--all'],
      ['worker', 'stop', url, server.url, '--pid', String(pids[0])],
      ['scale', url, server.url, '--service', 'shop', '--count', '1'],
    ]) {
      const { code, stdout, stderr } = await hivetop([...words, '--yes']);
      expect([code, stdout + stderr]).toEqual([2, expect.stringMatching(/may lose a task.*--assume-drains/s)]);
    }
    expect(await server.pids()).toEqual(pids);
  });

  test('or stops at the first worker, where nothing starts it again', async ({ expect }) => {
    const { url, app } = await setUp();
    const workers = await Promise.all(['one', 'two'].map((host) => app.start('-c', 1, '-n', `shop@${host}`)));
    await awaitWorkers([url], 2);
    const { code, stdout } = await hivetop(['restart', url, '--all', '--yes', '--json', '--timeout', '30']);
    expect([code, jsonLines(stdout).at(-1)], stdout).toMatchObject([1, { outcome: 'failed', restarted: [] }]);
    expect(stdout).toContain('Celery does not start itself again');
    expect(workers.map(({ child }) => child.exitCode).sort()).toEqual([0, null]);
    await app.send('work', [1]);
    await eventually(async () => (await app.ledger()).length === 1);
  });
});
