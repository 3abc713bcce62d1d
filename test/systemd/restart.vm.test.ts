import { beforeAll, describe, test, vi } from 'vitest';
import { hivetop, startHivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { keepWorkers, patienceMs, patterns, systemManager, userManager } from './support.ts';

vi.setConfig({ maxConcurrency: 3 });

const managers = {};
beforeAll(async () => {
  managers.system = systemManager();
  managers.user = await userManager();
});

/** Two workers with jobs of 3 s, which systemd gives 1 s. */
async function keep({ onTestFinished }, { scope = 'system', ...settings } = {}) {
  const app = await keepWorkers(managers[scope], settings);
  onTestFinished(app.end);
  const target = [app.url(patterns), '--service', app.name];
  async function run(...args) {
    const { code, stdout, stderr } = await hivetop([...args, ...target, '--yes']);
    return { code, said: stdout + stderr };
  }
  async function service() {
    const { services, findings } = await topJson(...target);
    return { ...services[0], findings };
  }
  return { app, target, run, service };
}

describe.concurrent('systemd', () => {
  test("cuts jobs in its own restart, which is what hivetop's must not do", async (context) => {
    const { app } = await keep(context);
    await eventually(async () => {
      await managers.system.systemctl(`restart ${app.name}@1`);
      return (await app.look()).cutJobs.length > 0;
    }, patienceMs);
    context.expect((await app.look()).cutJobs).not.toEqual([]);
  });

  test.for([
    ['system', 'on-failure'],
    ['user', 'always'],
  ])('is restarted with no job cut, as a %s unit with Restart=%s', async ([scope, Restart], context) => {
    const { app, run, service } = await keep(context, { scope, Restart });
    const { code, said } = await run('restart', '--watch', '0');
    const { living, cutJobs } = await app.look();
    context.expect([code, cutJobs], said).toEqual([0, []]);
    context.expect(living.filter((pid) => !app.old.includes(pid))).toHaveLength(2);
    context.expect(await service()).toMatchObject({ workers: 2, findings: [] });
  });

  test('stops a bad deploy at the first worker', async (context) => {
    const { app, run } = await keep(context, { RestartSec: 3 });
    await app.deployBadly();
    const { code, said } = await run('restart', '--watch', '0');
    context.expect([code, said]).toEqual([1, context.expect.stringMatching(/died \(exit \d+/)]);
    const { living, cutJobs } = await app.look();
    context.expect([cutJobs, living.filter((pid) => app.old.includes(pid)).length]).toEqual([[], 1]);
  });

  test.for(['system', 'user'])('is scaled down and up with no job cut, as a %s unit', async (scope, context) => {
    const { app, run, service } = await keep(context, { scope });
    for (const count of [1, 3]) {
      const { code, said } = await run('scale', '--count', `${count}`);
      context.expect(code, said).toBe(0);
      await app.living(count);
      context.expect((await app.look()).cutJobs, said).toEqual([]);
      context.expect(await service()).toMatchObject({ workers: count, expectedWorkers: count, findings: [] });
    }
  });

  test('takes its stop back when that is interrupted, and cuts no job', async (context) => {
    const { app, target } = await keep(context, { seconds: 600, count: 1 });
    const jobs = async () => (await managers.system.systemctl('list-jobs --no-legend')).includes(app.name);
    const run = startHivetop(['worker', 'stop', ...target, '--pid', `${app.old[0]}`, '--yes', '--allow-downtime']);
    await eventually(() => /waiting for/.test(run.stdout + run.stderr), patienceMs);
    context.expect(await jobs()).toBe(true);
    run.signal('SIGINT');
    await run.exited;
    await eventually(async () => !(await jobs()), patienceMs);
    context.expect(await app.look()).toMatchObject({ living: app.old, cutJobs: [] });
  });

  test('refuses a worker that only its ExecStop is known to drain', async (context) => {
    const { app, run } = await keep(context, { ExecStop: 'touch stop' });
    const { code, said } = await run('restart');
    context.expect([code, said]).toEqual([2, context.expect.stringContaining('?stopsignal=')]);
    context.expect((await app.look()).living).toEqual(app.old);
  });
});
