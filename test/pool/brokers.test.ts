import { hostname } from 'node:os';
import { beforeAll, describe, test } from 'vitest';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { brokers, startPollers } from './support.ts';

describe.each(Object.keys(brokers))('a pool on %s', (kind) => {
  let url;
  beforeAll(async () => {
    ({ url } = await brokers[kind]());
  });

  test.concurrent('two unmodified pollers read 40 jobs a second, with CPU, memory and logs', async ({ expect }) => {
    const pool = await startPollers(url);
    const { services, workers } = await eventually(async () => {
      const top = await pool.top();
      return Math.abs(top.services[0].jobsPerSec - 40) < 4 && top;
    });
    expect(services).toMatchObject([{ name: pool.name, workers: 2, errorsPerSec: 0, loadPercent: null }]);
    expect(workers.map(({ pid }) => pid).sort()).toEqual(pool.living().sort());
    for (const worker of workers) {
      expect(worker).toMatchObject({ host: hostname(), pool: pool.name, cpuPercent: expect.any(Number) });
      expect(worker.memoryBytes).toBeGreaterThan(1e6);
    }

    const { stdout } = await hivetop(['logs', url, '-n', '5', '-m', 'processing', '-s', `^${pool.name}$`]);
    expect(stdout.trimEnd().split('\n')).toEqual(Array(5).fill(expect.stringContaining('processing job')));

    const tail = startHivetop(['logs', url, '-f', '--json', '-m', 'processing', '-s', `^${pool.name}$`]);
    await eventually(() => tail.stdout.split('\n').length > 100);
    await tail.kill();
    const entries = jsonLines(tail.stdout).filter(({ pid }) => pid === workers[0].pid);
    const jobs = entries.map(({ message }) => Number(message.split(' ').at(-1)));
    expect(jobs).toEqual(jobs.map((_, index) => jobs[0] + index));

    pool.signal('SIGTERM');
    expect(await pool.exited).toBe(0);
    expect((await topJson(url)).services.map(({ name }) => name)).not.toContain(pool.name);
  });

  test.concurrent('restart and scale let a worker that handles its signal finish every job', async ({ expect }) => {
    const pool = await startPollers(url, { manner: 'graceful' });
    const old = pool.living();
    expect(await hivetop(['restart', ...pool.target, '-y', '--watch', '0'])).toMatchObject({ code: 0 });
    expect(pool.living()).toHaveLength(2);
    expect(pool.living().filter((pid) => old.includes(pid))).toEqual([]);
    for (const count of [4, 1]) {
      expect(await hivetop(['scale', ...pool.target, '--count', `${count}`, '-y'])).toMatchObject({ code: 0 });
      expect(pool.living()).toHaveLength(count);
    }
    expect(pool.lostJobs()).toEqual([]);
    await pool.end();
  });

  test.concurrent('the preview says that a worker with no handler would die in mid-job', async ({ expect }) => {
    const pool = await startPollers(url);
    for (const command of [['restart'], ['scale', '--count', '1']]) {
      const { code, stdout, stderr } = await hivetop([...command, ...pool.target, '-y']);
      expect(code).toBe(2);
      expect(stdout + stderr).toMatch(/no handler for TERM, so it would die in mid-job.*--idle/s);
    }
    expect(pool.started()).toHaveLength(2);
    expect(await hivetop(['restart', ...pool.target, '-y', '--watch', '0', '--allow-downtime'])).toMatchObject({
      code: 0,
    });
    await pool.end();
  });

  test.concurrent('with --idle, a worker with no handler is stopped between jobs', async ({ expect }) => {
    const pool = await startPollers(url, { count: 3, flags: ['--idle', 'polling', '--start', 'processing'] });
    const [service] = (await pool.top()).services;
    expect(service.loadPercent).toBeGreaterThan(20);
    expect(service.loadPercent).toBeLessThan(95);
    expect(await hivetop(['restart', ...pool.target, '-y', '--watch', '0'])).toMatchObject({ code: 0 });
    expect(await hivetop(['scale', ...pool.target, '--count', '2', '-y'])).toMatchObject({ code: 0 });
    pool.signal('SIGTERM');
    await pool.exited;
    expect([pool.started().length, pool.living(), pool.lostJobs()]).toEqual([6, [], []]);
  });

  test.concurrent('a broken deploy exits 1, and leaves the old workers and nothing else', async ({ expect }) => {
    const pool = await startPollers(url, { manner: 'graceful', flags: ['--settle', '4'] });
    const old = pool.living();
    const releases = { broken: 'cannot load Poller.pm', dying: 'lost the database', failing: 'fail' };
    for (const [release, reason] of Object.entries(releases)) {
      pool.deploy(release);
      const { code, stdout, stderr } = await hivetop(['restart', ...pool.target, '-y', '--watch', '0']);
      expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(reason)]);
      await eventually(async () => (await pool.top()).workers.length === 2);
      expect(pool.living()).toEqual(old);
    }
    expect(pool.started()).toHaveLength(5);
    expect(await hivetop(['check', ...pool.target])).toMatchObject({ code: 0 });
    pool.deploy('broken');
    const grown = await hivetop(['scale', ...pool.target, '--count', '3', '-y']);
    expect([grown.code, grown.stdout + grown.stderr]).toEqual([1, expect.stringContaining(releases.broken)]);
    await pool.end();
  });

  test.concurrent('pools with one name form one service, also when a clock is an hour off', async ({ expect }) => {
    const options = { name: 'shared', count: 1, manner: 'graceful' };
    const pools = await Promise.all(
      [3_600_000, -3_600_000].map((clockOffMs) => startPollers(url, { ...options, clockOffMs })),
    );
    const [{ target, top }] = pools;
    const { services, workers } = await top();
    expect(services).toMatchObject([{ name: 'shared', workers: 2 }]);
    for (const { startedAt } of workers) expect(Math.abs(Date.now() - Date.parse(startedAt))).toBeLessThan(120_000);
    expect(await hivetop(['restart', ...target, '-y', '--watch', '0'])).toMatchObject({ code: 0 });
    expect(await hivetop(['scale', ...target, '--count', '4', '-y'])).toMatchObject({ code: 0 });
    expect(pools.map((pool) => [pool.started().length, pool.living().length])).toEqual([
      [3, 2],
      [3, 2],
    ]);
    await Promise.all(pools.map((pool) => pool.end()));
  });

  test.concurrent('a worker that ignores TERM is killed only when the user says so', async ({ expect }) => {
    const pool = await startPollers(url, { manner: 'deaf', count: 1 });
    const [old] = pool.living();
    const { code, stdout, stderr } = await hivetop([
      'restart',
      ...pool.target,
      '-y',
      '--watch',
      '0',
      '--timeout',
      '4',
      '--assume-drains',
    ]);
    expect([code, stdout + stderr]).toEqual([1, expect.stringMatching(/ignores TERM.*left to finish/s)]);
    expect((await pool.top()).workers.find(({ pid }) => pid === old)).toMatchObject({ state: 'draining' });
    expect(await hivetop(['worker', 'kill', url, '--pid', `${old}`, '-y', '--allow-downtime'])).toMatchObject({
      code: 0,
    });
    expect(
      await hivetop(['restart', ...pool.target, '-y', '--watch', '0', '--kill-after', '1', '--assume-drains']),
    ).toMatchObject({
      code: 0,
    });
    expect(pool.living()).toEqual([pool.started()[2]]);
    await pool.end();
  });

  test.concurrent('a pool started with --read-only takes no commands', async ({ expect }) => {
    const pool = await startPollers(url, { manner: 'graceful', count: 1, flags: ['--read-only'] });
    for (const command of [['restart'], ['scale', '--count', '3']]) {
      const result = await hivetop([...command, ...pool.target, '-y']);
      expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('started with --read-only') });
    }
    expect(pool.started()).toHaveLength(1);
    await pool.end();
  });
});
