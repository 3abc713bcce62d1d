import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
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

  test('the dashboard has the whole stack on one line, with its logs below', async () => {
    const { app, urls } = await startStack({ queue: 'high,mail' });
    await app.push({ job: 'ChargeCard', queue: 'mail', ms: 100, count: 900 });
    const screen = openHivetop(urls, { columns: 150 });
    await screen.waitFor(/mailer +! ERRORS +2\/2 +[1-9][\d.]* .* [1-9][\d.]* .*100% .*% +\d+M .* [1-9]\d* /);
    await screen.waitFor(/ERROR .*Failed: +App\\Jobs\\ChargeCard/);
  });
});
