import { describe, expect, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';
import { isAlive, startSupervisord } from '../support/supervisord.ts';

describe.concurrent('Sidekiq under Supervisord', { timeout: 180_000 }, () => {
  test.each([
    ['directly', (command) => command],
    ['behind a shell', (command) => `sh -c "${command}; true"`],
  ])('started %s is one row a process, and a rolling restart runs each job once', async (_, wrap) => {
    const redis = await startRedis();
    const app = sidekiqApp(redis);
    const jobs = { command: wrap(app.command().join(' ')), numprocs: 2, autorestart: true, stopwaitsecs: 1 };
    const server = await startSupervisord({ jobs }, { env: app.env });
    const urls = [redis.url, server.url];
    await eventually(async () => (await app.processes()).length === 2, 40_000);
    const oldPids = (await app.processes()).map(({ pid }) => pid);
    const feed = app.feed(1.5, { seconds: 2 });

    const top = await topJson(...urls);
    expect(top.services).toMatchObject([{ name: 'jobs', workers: 2 }]);
    expect(top.workers.map(({ pid }) => pid)).toEqual(await server.pids());
    for (const { loadPercent, cpuPercent, memoryBytes } of top.workers) {
      expect([loadPercent, cpuPercent, memoryBytes]).not.toContain(null);
    }

    const { code, stdout, stderr } = await hivetop(['restart', ...urls, '--all', '--yes']);
    expect(code, stdout + stderr).toBe(0);
    expect(stdout + stderr).toContain('quiet it through Sidekiq');
    expect(oldPids.filter(isAlive)).toEqual([]);
    expect(await app.processes()).toHaveLength(2);

    const ids = Array.from({ length: await feed.stop() }, (_unused, id) => id);
    await eventually(() => app.ledger('done').length >= ids.length);
    expect([app.ledger('start'), app.ledger('done')]).toEqual([ids, ids]);
  });
});
