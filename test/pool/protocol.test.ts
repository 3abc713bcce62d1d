import { describe, test } from 'vitest';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { changeCount, redisClient, startCluster } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { startPollers } from './support.ts';

describe.concurrent('the Redis keys', () => {
  test('can be written by any program, and bad ones are counted', async ({ expect }) => {
    const server = await startRedis();
    const redis = redisClient(server);
    const workers = [{ pid: 4112, jobsPerSec: 3.5 }];
    const status = { v: 1, id: 'mine', host: 'app-1', time: Date.now(), services: [{ name: 'mailer', workers }] };
    const batch = { host: 'app-1', entries: [[Date.now(), 4, 'mailer', 4112, 'no such mailbox']] };
    await redis.set('{hivetop}:v1:pool:mine', JSON.stringify(status), 'EX', 15);
    await redis.set('{hivetop}:v1:pool:bad', 'not JSON', 'EX', 15);
    await redis.sadd('{hivetop}:v1:pools', 'mine', 'bad', 'dead');
    await redis.xadd('{hivetop}:v1:logs', '*', 'batch', JSON.stringify(batch));
    await redis.xadd('{hivetop}:v1:logs', '*', 'batch', '[]');
    const changes = await changeCount(redis);

    const [top, logs] = await Promise.all(['top', 'logs'].map((command) => hivetop([command, server.url, '--json'])));
    expect(JSON.parse(top.stdout).workers).toMatchObject([{ service: 'mailer', pid: 4112, cpuPercent: null }]);
    expect(top.stderr).toContain('1 pool status that is malformed');
    expect(jsonLines(logs.stdout)).toMatchObject([{ service: 'mailer', message: 'no such mailbox' }]);
    expect(logs.stderr).toContain('malformed');
    expect(await changeCount(redis)).toBe(changes);
  });

  test('carry commands that expire, and that cannot run a program', async ({ expect }) => {
    const server = await startRedis();
    const redis = redisClient(server);
    const pool = await startPollers(server.url, { count: 1 });
    const [id] = await redis.smembers('{hivetop}:v1:pools');
    const scale = { action: 'scale', service: pool.name, count: 3 };
    const commands = [
      { ...scale, id: 'old', expires: Date.now() - 1 },
      { ...scale, id: 'far', expires: Date.now() + 3_600_000 },
      { ...scale, id: 'run', expires: Date.now() + 9000, action: 'run', command: ['true'] },
    ];
    await redis.rpush(`{hivetop}:v1:commands:${id}`, 'not JSON', ...commands.map((command) => JSON.stringify(command)));
    const acks = await eventually(async () => {
      const { acks } = JSON.parse(await redis.get(`{hivetop}:v1:pool:${id}`));
      return acks.length === 3 && acks;
    });
    expect(acks.map(({ error }) => /expired|too far ahead|malformed/.exec(error)?.[0])).toEqual([
      'expired',
      'too far ahead',
      'malformed',
    ]);
    expect(pool.started()).toHaveLength(1);
  });

  test('show a frozen pool as stuck, refuse to act on it, and then let it vanish', async ({ expect }) => {
    const server = await startRedis();
    const pool = await startPollers(server.url, { count: 1, manner: 'graceful' });
    pool.signal('SIGSTOP');
    await eventually(async () => (await pool.top()).workers[0].state === 'stuck');
    const [top, restart] = await Promise.all([pool.top(), hivetop(['restart', ...pool.target, '-y', '--watch', '0'])]);
    expect(top.workers[0].jobsPerSec).toBeNull();
    expect(restart).toMatchObject({ code: 2, stderr: expect.stringContaining('stopped reporting') });
    await eventually(async () => (await topJson(server.url)).workers.length === 0);
    expect(await redisClient(server).keys('*')).toEqual(['{hivetop}:v1:logs']);
  });

  test('give log entries the right time when the clock of their pool is an hour off', async ({ expect }) => {
    const { url } = await startRedis();
    await startPollers(url, { count: 1, clockOffMs: -3_600_000 });
    const [{ time }] = jsonLines((await hivetop(['logs', url, '--json', '-n', '1'])).stdout);
    expect(Math.abs(Date.now() - Date.parse(time))).toBeLessThan(30_000);
  });

  test('work on a cluster, under a prefix', async ({ expect }) => {
    const { url } = await startCluster();
    const pool = await startPollers(`${url}?prefix=staging`, { count: 1, manner: 'graceful' });
    expect(await hivetop(['restart', ...pool.target, '-y', '--watch', '0'])).toMatchObject({ code: 0 });
    expect((await hivetop(['logs', `${url}?prefix=staging`, '-m', 'polling'])).stdout).toContain('polling b, c');
    expect((await topJson(url)).services).toEqual([]);
  });
});
