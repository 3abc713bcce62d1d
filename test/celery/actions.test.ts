import { describe, test, vi } from 'vitest';
import { celeryApp } from '../support/celery.ts';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { jobsJson, manualUserUrl, queueJson } from '../support/queue-views.ts';
import { startRedis } from '../support/servers.ts';
import { awaitWorkers } from './rollout.ts';

vi.setConfig({ maxConcurrency: 8, testTimeout: 200_000 });
const soon = (check) => eventually(check, 60_000);

/** Actions run as the manual's operator, whose permissions must be enough. */
async function setUp(expect, settings) {
  const server = await startRedis();
  const app = celeryApp(server, { settings });
  const url = await manualUserUrl(server, app.client, 'celery', 'operator');
  const attempt = (noun, verb, ...args) => hivetop([noun, verb, url, '--yes', '--json', ...args.map(String)]);
  async function act(...words) {
    const { code, stdout, stderr } = await attempt(...words);
    expect(code, stdout + stderr).toBe(0);
    return jsonLines(stdout).at(-1);
  }
  async function refused(...words) {
    const { code, stdout, stderr } = await attempt(...words);
    expect(code, stdout + stderr).toBe(2);
    return stdout + stderr;
  }
  return { server, url, app, act, refused };
}

describe.concurrent('acting on Celery', () => {
  test('a paused queue keeps its tasks while the others flow, and goes back only to its own workers', async ({
    expect,
  }) => {
    const { url, app, act } = await setUp(expect);
    await Promise.all([app.start('-c', 1, '-n', 'both@%h', '-Q', 'mail,celery'), app.start('-c', 1, '-n', 'web@%h')]);
    await awaitWorkers([url], 2);
    expect((await act('queue', 'pause', '-q', 'mail')).text).toBe('queue mail is paused: 1 worker let go of it');
    await app.send('work', [1], { queue: 'mail' });
    await app.send('work', [2]);
    await soon(async () => (await app.ledger()).includes(2));
    await soon(async () => (await queueJson(url)).paused);
    expect([await app.ledger(), await app.client.llen('mail')]).toEqual([[2], 1]);

    expect((await act('queue', 'resume', '-q', 'mail')).text).toBe('queue mail is resumed: 1 worker took it up again');
    await soon(async () => (await app.ledger()).length === 2);
    expect(await app.client.keys('*hivetop*')).toEqual([]);
  });

  test('a quiet worker takes no task until it is resumed', async ({ expect }) => {
    const { url, app, act, refused } = await setUp(expect);
    await Promise.all([app.start('-c', 1), app.send('work', [0])]);
    await awaitWorkers([url], 1);
    expect(await refused('worker', 'quiet', '--all')).toContain('--allow-downtime');
    await act('worker', 'quiet', '--all', '--allow-downtime');
    await app.send('work', [1]);
    await soon(async () => (await topJson(url, '--window', '5')).workers[0].state === 'draining');
    expect(await app.ledger()).toEqual([0]);
    await act('worker', 'resume', '--all');
    await soon(async () => (await app.ledger()).length === 2);
  });

  test('a pool grows and shrinks, and one that cannot says why', async ({ expect }) => {
    const { url, app, act, refused } = await setUp(expect);
    await Promise.all([app.start('-c', 1), app.start('-P', 'threads', '-c', 1, '-n', 'threads@%h', '-Q', 'other')]);
    await awaitWorkers([url], 2);
    expect(await refused('worker', 'grow', '-c', 'threads')).toContain('only a prefork pool');
    expect((await act('worker', 'grow', '-c', 'celery', '--by', 3)).text).toMatch(/has 4 processes$/);
    for (const number of [1, 2, 3]) await app.send('work', [number, 600]);
    await soon(async () => (await app.ledger('start')).length === 3);
    expect(await refused('worker', 'shrink', '-c', 'celery', '--by', 4)).toContain('needs at least one');
    expect((await act('worker', 'shrink', '-c', 'celery')).text).toMatch(/has 3 processes$/);
    expect(await app.client.keys('*hivetop*')).toEqual([]);
  });

  test('waiting tasks are searched, deleted and restored, each in its priority, and then run once', async ({
    expect,
  }) => {
    const { url, app, act, refused } = await setUp(expect);
    const numbers = Array.from({ length: 60 }, (_, at) => 700 + at);
    const ids = await Promise.all(
      numbers.map((number) => app.send('work', [number], { priority: number % 9, kwargs: { password: 'hunter22' } })),
    );
    const found = await jobsJson('find', url, '--args', '\\b712\\b');
    expect(found).toMatchObject([{ id: ids[12], name: 'shop.work', queue: 'celery', state: 'waiting' }]);
    expect(found[0].arguments).not.toContain('hunter22');
    expect(await refused('queue', 'retry', '-q', 'celery', '--all')).toContain('Celery keeps no failed tasks');

    const lists = ['celery', 'celery\x06\x163', 'celery\x06\x166'];
    const stored = () => Promise.all(lists.map(async (list) => (await app.client.lrange(list, 0, -1)).sort()));
    const before = await stored();
    const { backup, count } = await act(
      'queue',
      'delete',
      '-q',
      'celery',
      '--state',
      'waiting',
      '--args',
      '\\b7\\d7\\b',
    );
    expect([count, (await jobsJson('waiting', url)).length]).toEqual([6, 54]);
    for (const _ of [1, 2]) await act('queue', 'restore', '--file', backup);
    expect(await stored()).toEqual(before);
    await app.start('-c', 2);
    await soon(async () => (await app.ledger()).length >= numbers.length);
    expect(await app.ledger()).toEqual(numbers);
  });

  test('a pickled task is listed by its headers, and comes back byte for byte', async ({ expect }) => {
    const { url, app, act } = await setUp(expect);
    await app.send('work', [4127], { serializer: 'pickle' });
    const stored = await app.client.lrange('celery', 0, -1);
    expect(await jobsJson('find', url, '--args', '4127')).toMatchObject([{ name: 'shop.work' }]);
    const { backup } = await act('queue', 'delete', '-q', 'celery', '--state', 'waiting', '--all');
    await act('queue', 'restore', '--file', backup);
    expect(await app.client.lrange('celery', 0, -1)).toEqual(stored);
  });

  test('a delete that would leave a chord waiting for ever is refused', async ({ expect }) => {
    const { app, refused } = await setUp(expect, { result_backend: 'cache+memory://' });
    await app.send('work', [1], { chord: 2 });
    expect(await refused('queue', 'delete', '-q', 'celery', '--state', 'waiting', '--all')).toContain('chain or chord');
  });
});
