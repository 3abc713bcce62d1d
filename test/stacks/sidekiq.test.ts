import { describe, expect, test } from 'vitest';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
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

    const { code, stdout, stderr } = await hivetop(['restart', ...urls, '--all', '--yes', '--watch', '0']);
    expect(code, stdout + stderr).toBe(0);
    expect(stdout + stderr).toContain('quiet it through Sidekiq');
    expect(oldPids.filter(isAlive)).toEqual([]);
    expect(await app.livingProcesses()).toHaveLength(2);

    const ids = Array.from({ length: await feed.stop() }, (_unused, id) => id);
    await eventually(() => app.ledger('done').length >= ids.length);
    expect([app.ledger('start'), app.ledger('done')]).toEqual([ids, ids]);
  });

  test('a failure is logged under the row that serves its queue, or under the tag if several do', async () => {
    const redis = await startRedis();
    const app = sidekiqApp(redis);
    const program = (queue) => ({ command: app.command({ queues: [queue, 'both'] }).join(' ') });
    const server = await startSupervisord({ mailer: program('mail'), encoder: program('video') }, { env: app.env });
    await eventually(async () => (await app.processes()).length === 2, 60_000);
    for (const queue of ['mail', 'video', 'both']) await app.push('FailJob', [`in ${queue}`], { queue, retry: 0 });
    await eventually(async () => (await app.client.zcard('dead')) === 3);
    const failures = async (...flags) =>
      jsonLines((await hivetop(['logs', redis.url, server.url, '--json', '-n', '500', ...flags])).stdout)
        .filter(({ host }) => host === null)
        .map(({ service, message }) => `${service} ${/in (mail|video|both)/.exec(message)[1]}`);
    expect((await failures()).sort()).toEqual(['encoder video', 'mailer mail', 'shop both']);
    expect(await failures('-s', 'mailer')).toEqual(['mailer mail']);
  });

  test('known only through Supervisord, it is quieted first, so a job outlasts its own time limit', async () => {
    const app = sidekiqApp(await startRedis());
    const jobs = { command: `${app.command().join(' ')} -t 1`, autorestart: true };
    const server = await startSupervisord({ jobs }, { env: app.env });
    const flags = ['--all', '--yes', '--watch', '0'];
    await app.push('WorkJob', [0, 12]);
    await eventually(() => app.ledger('start').length === 1, 40_000);
    const far = await hivetop(['restart', server.farUrl, ...flags, '--assume-drains']);
    expect([far.code, far.stdout]).toEqual([2, expect.stringContaining('Sidekiq cuts its jobs 1s after')]);
    const { code, stdout, stderr } = await hivetop(['restart', server.url, ...flags, '--allow-downtime']);
    expect(code, stdout + stderr).toBe(0);
    expect([app.ledger('start'), app.ledger('done')]).toEqual([[0], [0]]);
  });
});
