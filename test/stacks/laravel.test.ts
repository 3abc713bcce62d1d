import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { startBeanstalkd } from '../support/beanstalkd.ts';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { eventually } from '../support/processes.ts';
import { isAlive, startSupervisord } from '../support/supervisord.ts';
import { openHivetop } from '../support/terminal.ts';

async function startStack(worker, configOf = () => ({})) {
  const beanstalkd = await startBeanstalkd();
  const app = createLaravelApp({ beanstalkPort: beanstalkd.port });
  const command = app.workerCommand({ queue: 'mail', ...worker }).join(' ');
  const server = await startSupervisord({
    mailer: { command, directory: app.dir, numprocs: 2, autorestart: true, stopwaitsecs: 1, ...configOf(app) },
  });
  return { app, server, urls: [beanstalkd.url, server.url] };
}

const oneFile = (app) => ({ redirect_stderr: true, stdout_logfile: join(app.dir, 'worker.log') });

describe('Laravel on Beanstalkd under Supervisord', () => {
  test.each([
    ['queue:work', { mode: 'work' }, undefined],
    ['queue:work with one log for all', { mode: 'work' }, oneFile],
    ['queue:listen', { mode: 'listen' }, undefined],
  ])('%s shows as one row with no flags', async (_, worker, configOf) => {
    const { app, urls } = await startStack(worker, configOf);
    await app.push({ queue: 'mail', count: 8 });
    await app.push({ job: 'ChargeCard', queue: 'mail', ms: 100, count: 400 });
    await eventually(() => app.runs('done').length === 8 && app.runs('failed').length > 4, 40_000);

    const [began, before] = [performance.now(), app.runs('failed').length];
    const top = await topJson(...urls, '--window', '4');
    const truth = ((app.runs('failed').length - before) * 1000) / (performance.now() - began);
    expect(top.services).toMatchObject([{ name: 'mailer', workers: 2 }]);
    const [{ jobsPerSec, errorsPerSec, cpuPercent, memoryBytes, loadPercent }] = top.services;
    expect(Math.abs(jobsPerSec / truth - 1)).toBeLessThan(0.3);
    expect(errorsPerSec).toBe(jobsPerSec);
    expect([cpuPercent > 0, memoryBytes > 0]).toEqual([true, true]);
    // Between two jobs, a listener has no connection for Beanstalkd to count.
    if (worker.mode === 'work') expect(loadPercent).not.toBeNull();
    expect(top.queues).toMatchObject([{ name: 'mail' }]);
    expect(top.queues[0].waiting).toBeGreaterThan(100);

    const logs = jsonLines((await hivetop(['logs', '--json', '-n', '1000', ...urls])).stdout);
    const levelsOf = (pattern) => [
      ...new Set(
        logs.filter(({ message }) => pattern.test(message)).map(({ service, level }) => `${service} ${level}`),
      ),
    ];
    expect([levelsOf(/Processed:.*SendMail/), levelsOf(/Failed:.*ChargeCard/)]).toEqual([
      ['mailer info'],
      ['mailer error'],
    ]);
  });

  test('attempts that will be retried count as errors, although Laravel prints no end for them', async () => {
    const { app, urls } = await startStack({ args: ['--tries=3', '--backoff=600'] });
    await app.push({ job: 'ChargeCard', queue: 'mail', ms: 100, count: 400 });
    await eventually(() => app.runs('start').length > 4);
    const [service] = (await topJson(...urls)).services;
    expect(service.errorsPerSec).toBeGreaterThan(1);
    expect(service.errorsPerSec).toBe(service.jobsPerSec);
  });

  test.concurrent.each(['work', 'listen'])(
    'a restart of queue:%s waits for the job, and each job runs once',
    async (mode) => {
      const { app, server, urls } = await startStack({ mode }, () => ({ stopsignal: 'INT' }));
      const oldPids = await server.pids();
      const long = await app.push({ queue: 'mail', ms: 12_000, count: 2 });
      const working = await eventually(() => app.runs('start').length === 2 && app.runs('start').map(({ pid }) => pid));
      const short = await app.push({ queue: 'mail', ms: 50, count: 20 });

      const { code, stdout, stderr } = await hivetop(['restart', ...urls, '--yes', '--pool', 'mailer_00']);
      expect(code, stdout + stderr).toBe(0);
      expect(stdout + stderr).not.toContain('not known to drain');
      expect(app.runs('done').filter(({ id }) => long.includes(id)).length).toBeGreaterThan(0);
      expect((await hivetop(['restart', ...urls, '--yes', '--pool', 'mailer_01'])).code).toBe(0);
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
    },
  );

  test('the dashboard has the whole stack on one line, and its logs a key away', async () => {
    const { app, urls } = await startStack({ queue: 'high,mail' });
    await app.push({ job: 'ChargeCard', queue: 'mail', ms: 100, count: 900 });
    const screen = openHivetop(urls, { columns: 150 });
    console.log(await screen.waitFor(/mailer.*errors.* [1-9]\d?\.\d .*\d+M/));
    await screen.press('l');
    console.log(await screen.waitFor(/Failed: +App.*ChargeCard|Failed: +ChargeCard/));
  });

  test('queue:listen on another machine is not restarted, as its child cannot be seen', async () => {
    const { server } = await startStack({ mode: 'listen' });
    const { code, stderr } = await hivetop(['restart', server.farUrl, '--all', '--yes']);
    expect([code, stderr]).toEqual([2, expect.stringContaining('child of queue:listen')]);
  });
});
