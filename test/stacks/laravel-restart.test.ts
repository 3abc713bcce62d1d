import { describe, expect, test } from 'vitest';
import { hivetop, startHivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { isAlive } from '../support/supervisord.ts';
import { startStack } from './laravel-stack.ts';

describe.concurrent('Laravel on Beanstalkd under Supervisord', () => {
  test.each(['work', 'listen'])('a restart of queue:%s waits for the job, and each job runs once', async (mode) => {
    const { app, server, urls } = await startStack({ mode }, () => ({ stopsignal: 'INT' }));
    const oldPids = await server.pids();
    const long = await app.push({ queue: 'mail', ms: 12_000, count: 2 });
    const working = await eventually(() => app.runs('start').length === 2 && app.runs('start').map(({ pid }) => pid));
    const short = await app.push({ queue: 'mail', ms: 50, count: 20 });

    const { code, stdout, stderr } = await hivetop([
      'restart',
      ...urls,
      '--yes',
      '--watch',
      '0',
      '--pool',
      'mailer_00',
    ]);
    expect(code, stdout + stderr).toBe(0);
    expect(stdout + stderr).not.toContain('not known to drain');
    expect(app.runs('done').filter(({ id }) => long.includes(id)).length).toBeGreaterThan(0);
    expect((await hivetop(['restart', ...urls, '--yes', '--watch', '0', '--pool', 'mailer_01'])).code).toBe(0);
    expect([...oldPids, ...working].filter(isAlive)).toEqual([]);

    await eventually(() => app.runs('done').length === 22);
    for (const event of ['start', 'done']) {
      expect(
        app
          .runs(event)
          .map(({ id }) => id)
          .sort(),
      ).toEqual([...long, ...short].sort());
    }
    expect((await hivetop(['check', server.url])).code).toBe(0);
  });

  test('a restart of queue:listen that is killed while the child works is finished by a second run', async () => {
    const { app, server, urls } = await startStack({ mode: 'listen' });
    const oldPids = await server.pids();
    const ids = await app.push({ queue: 'mail', ms: 15_000, count: 2 });
    const children = await eventually(() => app.runs('start').length === 2 && app.runs('start').map(({ pid }) => pid));
    const args = ['restart', ...urls, '--yes', '--watch', '0', '--all'];
    const first = startHivetop(args);
    await eventually(async () =>
      (await topJson(server.url, '--window', '0')).workers.some(({ state }) => state === 'draining'),
    );
    await first.kill();
    expect([oldPids.map(isAlive), children.map(isAlive)]).toEqual([
      [false, true],
      [true, true],
    ]);
    const { code, stdout } = await hivetop(args);
    expect(code, stdout).toBe(0);
    expect([...oldPids, ...children].filter(isAlive)).toEqual([]);
    expect(
      app
        .runs('done')
        .map(({ id }) => id)
        .sort(),
    ).toEqual(ids);
  });

  test.each(['work', 'listen'])('scaling queue:%s down lets the job finish', async (mode) => {
    const { app, server, urls } = await startStack({ mode });
    await app.push({ queue: 'mail', ms: 5000, count: 2 });
    await eventually(() => app.runs('start').length === 2);
    const { code, stderr } = await hivetop([
      'scale',
      ...urls,
      '--service',
      'mailer',
      '--count',
      '0',
      '--allow-downtime',
      '--yes',
    ]);
    expect(code, stderr).toBe(0);
    expect([await server.states(), app.runs('done').length]).toEqual([['STOPPED', 'STOPPED'], 2]);
  });

  test('queue:listen on another machine is not restarted, as its child cannot be seen', async () => {
    const { server } = await startStack({ mode: 'listen' });
    const { code, stderr } = await hivetop(['restart', server.farUrl, '--all', '--yes']);
    expect([code, stderr]).toEqual([2, expect.stringContaining('child of queue:listen')]);
  });
});
