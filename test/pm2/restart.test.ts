import { beforeAll, describe, test, vi } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { appFor, nodeApp, patterns, startPm2 } from './support.ts';

vi.setConfig({ maxConcurrency: 12, testTimeout: 180_000 });

let server;
beforeAll(async () => {
  server = await startPm2();
});

const setUps = {
  'fork mode': ({ script }) => ({ script, exec_mode: 'fork' }),
  'cluster mode': ({ script }) => ({ script, exec_mode: 'cluster', time: true }),
  'npm start': () => ({ ...appFor('', ['npm', 'start']), exec_mode: 'fork', merge_logs: true }),
  'no autorestart': ({ script }) => ({ script, exec_mode: 'fork', autorestart: false }),
  'a restart delay': ({ script }) => ({ script, exec_mode: 'fork', restart_delay: 1000 }),
};

let apps = 0;
/** Two workers with jobs of 3 s, which pm2 gives 1 s. */
async function keep(setUp, { onTestFinished }, settings = {}) {
  const [app, name] = [nodeApp({ jobMs: 3000 }), `mail${++apps}`];
  await server.start({ ...setUps[setUp](app), name, cwd: app.cwd, instances: 2, kill_timeout: 1000, ...settings });
  onTestFinished(() => server.run('delete', name));
  await eventually(() => app.living().length === 2, 90_000);
  const source = `${server.url}?${patterns}`;
  async function run(...args) {
    const { code, stdout, stderr } = await hivetop([...args, source, '--yes']);
    return { code, said: stdout + stderr };
  }
  async function service() {
    const { services, findings } = await topJson(source, '--service', name);
    return { ...services[0], findings };
  }
  return { app, name, old: app.living(), run, service };
}

describe.concurrent('pm2', () => {
  test("cuts jobs in its own restart, which is what hivetop's must not do", async (context) => {
    const { app, name } = await keep('fork mode', context);
    app.deploy({ jobMs: 3000 });
    await eventually(async () => (await server.run('restart', name)) && app.cutJobs().length > 0, 90_000);
    context.expect(app.cutJobs()).not.toEqual([]);
  });

  test.for(Object.keys(setUps))('is restarted with no job cut, in %s', async (setUp, context) => {
    const { app, name, old, run, service } = await keep(setUp, context);
    const { code, said } = await run('restart', '--service', name, '--assume-drains');
    context.expect([code, app.cutJobs()], said).toEqual([0, []]);
    context.expect(app.living().filter((pid) => !old.includes(pid))).toHaveLength(2);
    context.expect(await service()).toMatchObject({ workers: 2, findings: [] });
  });

  test('stops a bad deploy at the first worker', async (context) => {
    const { app, name, old, run } = await keep('cluster mode', context, { restart_delay: 3000 });
    app.deploy({ crashes: true });
    const { code, said } = await run('restart', '--service', name, '--assume-drains');
    context.expect([code, said]).toEqual([1, context.expect.stringContaining('died (exit 1')]);
    context.expect([app.cutJobs(), app.living().filter((pid) => old.includes(pid)).length]).toEqual([[], 1]);
  });

  test.for([
    ['a Node worker that is not declared to drain', {}, [], '--assume-drains'],
    ['a worker that is stopped by a message', { shutdown_with_message: true }, ['--assume-drains'], '?stopsignal='],
  ])('refuses %s', async ([, settings, flags, advice], context) => {
    const { app, name, old, run } = await keep('fork mode', context, settings);
    const { code, said } = await run('restart', '--service', name, ...flags);
    context.expect([code, said, app.living()]).toEqual([2, context.expect.stringContaining(advice), old]);
  });

  test.for(Object.keys(setUps))('is scaled down and up with no job cut, in %s', async (setUp, context) => {
    const { app, name, run, service } = await keep(setUp, context);
    for (const count of [1, 3]) {
      const { code, said } = await run('scale', '--service', name, '--count', `${count}`, '--assume-drains');
      context.expect([code, app.cutJobs()], said).toEqual([0, []]);
      await eventually(() => app.living().length === count, 60_000);
      context.expect(await service()).toMatchObject({ workers: count, expectedWorkers: count, findings: [] });
    }
  });
});
