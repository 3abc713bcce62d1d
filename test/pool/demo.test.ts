import { readdirSync } from 'node:fs';
import { describe, test } from 'vitest';
import { ProcessSampler } from '../../src/process/processes.ts';
import { hivetop, startHivetop, topJson } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { openHivetop } from '../support/terminal.ts';
import { brokers, isAlive } from './support.ts';

const descendants = (pid) => new ProcessSampler().sample([pid]).get(pid).childPids;

describe.concurrent('on a terminal', () => {
  test('the demo has a failing and a saturated service, which a restart, a retry and scaling help', async ({
    expect,
  }) => {
    const temp = tempDir();
    const screen = openHivetop(['demo'], { env: { TMPDIR: temp }, cwd: temp });
    await screen.waitFor('7 workers');
    await screen.waitFor(/payments: \d+% of jobs failing/, 40_000);
    await screen.waitFor(/reports +! BUSY/);

    await screen.type('/payments');
    await screen.press('enter', 'r');
    await screen.waitFor('Restart payments?');
    await screen.press('y');
    await screen.waitFor('2 of 2 workers replaced', 60_000);
    await screen.press('escape', 'escape');

    await screen.type('Fclass:ChargeCard state:failed');
    await screen.press('enter');
    await screen.waitFor('delete all');
    await screen.press('x');
    const [, count] = /Delete (\d+) failed jobs?.*> No </s.exec(await screen.waitFor('> No <'));
    await screen.press('y');
    await screen.waitFor(/DONE.*No job matches|No job matches.*DONE/s);
    await screen.press('u');
    await screen.waitFor(new RegExp(`Restore ${count} job.*> No <`, 's'));
    await screen.press('y');
    await screen.waitFor(new RegExp(`state:failed/ \\(${count}\\).*DONE`, 's'));
    await screen.press('escape', 'r');
    await screen.waitFor(new RegExp(`Retry ${count} failed job.*> No <`, 's'));
    await screen.press('y');
    await screen.waitFor(/No job matches.*DONE/s);
    await screen.press('escape', 'escape');

    await screen.type('/reports');
    await screen.press('enter', '+');
    await screen.waitFor('Scale reports to 2 workers?');
    await screen.press('y');
    await screen.waitFor('reports now has 2 workers');

    const pids = descendants(screen.pid);
    expect(pids.length).toBeGreaterThanOrEqual(8);
    await screen.press('q');
    expect([await screen.exited, screen.isRestored(), readdirSync(temp)]).toEqual([0, true, []]);
    await eventually(() => !pids.some(isAlive));
  });

  test.for(['SIGHUP', 'SIGTERM'])(
    'run shows its own pool, and leaves no worker after %s',
    async (signal, { expect }) => {
      const code = 'print "processing\\n" and select undef, undef, undef, 0.1 while 1';
      const screen = openHivetop([
        'run',
        '--name',
        'ticker',
        '--count',
        '2',
        '--ok',
        'processing',
        '--fail',
        'ERROR',
        '--',
        'perl',
        '-e',
        code,
      ]);
      await screen.waitFor(/ticker +ok +2\/2 +(1[6-9]|2[01])\.\d/);
      await screen.waitFor(/INFO +processing/);
      const pids = descendants(screen.pid);
      screen.signal(signal);
      await screen.exited;
      await eventually(() => !pids.some(isAlive));
      expect(screen.isRestored()).toBe(true);
    },
  );
});

describe('with no terminal', () => {
  test('the demo prints its figures once', async ({ expect }) => {
    const { code, stdout } = await hivetop(['demo']);
    expect([code, stdout]).toEqual([0, expect.stringContaining('4 services   7 workers')]);
  });

  test('the demo publishes to a broker', async ({ expect }) => {
    const { url } = await brokers.Redis();
    const demo = startHivetop(['demo', '--to', url]);
    await eventually(async () => (await topJson(url)).services.filter(({ jobsPerSec }) => jobsPerSec > 0).length === 4);
    demo.signal('SIGTERM');
    expect([await demo.exited, (await topJson(url)).workers]).toEqual([0, []]);
  });
});
