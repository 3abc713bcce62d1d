import { beforeAll, describe, test, vi } from 'vitest';
import { inGuest } from '../matrix/guest.ts';
import { topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { fleetOnce, hasRunning, keepMail, patienceMs, said } from './app.ts';
import { image, startDocker } from './keepers.ts';

vi.setConfig({ maxConcurrency: 3, testTimeout: 420_000 });

let docker;
beforeAll(async () => {
  docker = await startDocker();
});

describe.concurrent('Docker', () => {
  test('names a project that is not there in one line', { retry: 2 }, async ({ expect }) => {
    const { code, text } = await said('top', `docker://${docker.socket}?project=nowhere`);
    expect([code, text]).toEqual([3, expect.stringMatching(/^hivetop: .*no Compose project nowhere.*\n$/)]);
  });

  test("gives the CPU and memory of a container's cgroup", async ({ expect, onTestFinished }) => {
    const cwd = await inGuest.makeFolder({
      'spin.pl': 'vec($kept, 40 * 2**20, 8) = 1; print "ready\\n"; close STDOUT; 1 while 1',
    });
    const { source, end } = await docker.keep({
      name: 'spin',
      command: ['perl', 'spin.pl'],
      cwd,
      count: 1,
      more: { cpus: 0.1 },
    });
    onTestFinished(end, patienceMs);
    await eventually(async () => {
      const [{ cpuPercent, memoryBytes }] = (await topJson(source)).workers;
      expect(
        [Math.round(cpuPercent / 5), Math.floor(memoryBytes / 2 ** 20 / 10)],
        `${cpuPercent}%, ${memoryBytes}`,
      ).toEqual([2, 4]);
      return true;
    }, patienceMs);
  });

  test('groups containers by a label, and reads long lines and a terminal whole', async ({
    expect,
    onTestFinished,
  }) => {
    const label = `role-${process.pid}`;
    const script = `printf 'long %040000d end\\n' 1; echo oops >&2; exec worker`;
    for (const options of [[], ['--tty']]) {
      const settings = ['--detach', '--network=none', `--label=${label}=mail`, ...options];
      const id = (await docker.run('run', ...settings, image, 'sh', '-c', script)).trim();
      onTestFinished(() => docker.run('rm', '--force', id), patienceMs);
    }
    const source = `docker://${docker.socket}?label=${label}`;
    expect((await fleetOnce(source, hasRunning(2))).services).toMatchObject([{ name: 'mail', workers: 2 }]);
    await eventually(async () => {
      const { text } = await said('logs', source, '-n', '1000');
      expect([text.match(/long 0/g)?.length, text.match(/oops/g)?.length, text.match(/\dT\d|mail +0/)]).toEqual([
        2,
        2,
        null,
      ]);
      return true;
    }, patienceMs);
  });

  test('stops a worker behind an init with no job cut, and starts it again', async (context) => {
    const { expect } = context;
    const { source, look, act } = await keepMail(docker, context, { more: { init: true } });
    const [{ pool }] = (await fleetOnce(source, hasRunning(2))).workers;
    for (const [action, count] of [
      ['stop', 1],
      ['start', 2],
    ]) {
      const { code, text } = await act('worker', action, '--pool', pool);
      expect([code, (await look()).cutJobs], text).toEqual([0, []]);
      expect((await fleetOnce(source, hasRunning(count))).findings).toEqual([]);
    }
  });
});
