import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startSupervisord, watch } from '../support/supervisord.ts';
import { openHivetop } from '../support/terminal.ts';
import { startStack } from './laravel-stack.ts';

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

    // A listener boots PHP for every job, so its pace follows the machine's load, and only the same seconds compare.
    const top = await topJson(...urls, '--window', '5');
    const end = Date.parse(top.time);
    const truth = app.runs('failed').filter(({ at }) => at > end - 5000 && at <= end).length / 5;
    expect(top.services).toMatchObject([{ name: 'mailer', workers: 2 }]);
    const [{ jobsPerSec, errorsPerSec, cpuPercent, memoryBytes, loadPercent }] = top.services;
    // Each worker may have a job on either edge of the window.
    expect(Math.abs(jobsPerSec - truth)).toBeLessThan(0.2 * truth + 4 / 5);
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

  test('a worker whose queue is not named, or is elsewhere, is given no tube', async () => {
    const { app, beanstalkd } = await startStack({});
    await app.push({ count: 7 });
    const fake = (words) => ({ command: `perl -e "sleep 600" artisan queue:work ${words}` });
    const server = await startSupervisord({
      plain: fake(''),
      sqs: fake('sqs --queue=default'),
      redis: fake('redis --queue=default'),
    });
    const { services, totals } = await topJson(beanstalkd.url, server.url);
    const queued = Object.fromEntries(services.map((service) => [service.name, service.queued]));
    expect([queued, totals.queued]).toMatchObject([{ plain: null, sqs: null, redis: null }, 7]);
  });

  test('two programs of one group, each on a log of its own, show no errors in bursts', async () => {
    const { app } = await startStack({ queue: 'unused' });
    const program = (queue, numprocs) => ({
      command: app.workerCommand({ queue }).join(' '),
      numprocs,
      stdout_logfile: join(app.dir, `${queue}.log`),
    });
    const server = await startSupervisord(
      { a: program('a', 3), b: program('b', 1) },
      { extra: '[group:shop]\nprograms=a,b\n' },
    );
    const snapshot = await watch(server.url);
    const seen = [];
    for (const burst of [1, 2]) {
      await Promise.all([app.push({ queue: 'a', ms: 1500, count: 3 }), app.push({ queue: 'b', ms: 100, count: 10 })]);
      await eventually(
        () => seen.push(snapshot().services[0].metrics) && app.runs('done').length === 13 * burst,
        40_000,
      );
    }
    expect([seen.some(({ jobsPerSec }) => jobsPerSec > 0), seen.some(({ errorsPerSec }) => errorsPerSec > 0)]).toEqual([
      true,
      false,
    ]);
  });

  test('the dashboard has the whole stack on one line, with its logs below', async () => {
    const { app, urls } = await startStack({ queue: 'high,mail' });
    await app.push({ job: 'ChargeCard', queue: 'mail', ms: 100, count: 900 });
    const screen = openHivetop(urls, { columns: 150 });
    await screen.waitFor(/mailer +! ERRORS +2\/2 +[1-9][\d.]* .* [1-9][\d.]* .*100% .*% +\d+M .* [1-9]\d* /);
    await screen.waitFor(/ERROR .*Failed: +App\\Jobs\\ChargeCard/);
  });
});
