import { test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { createLaravelApp } from '../support/laravel.ts';
import { eventually } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';
import { startRun } from './support.ts';

test.concurrent('Sidekiq behind a shell is quieted, so its own time limit cuts no job', async ({ expect }) => {
  const redis = await startRedis();
  const app = sidekiqApp(redis);
  const run = startRun(['--', 'sh', '-c', '"$@" 2>&1 | cat', 'sh', ...app.command(), '-t', '2'], { env: app.env });
  await app.push('WorkJob', [0, 8]);
  await eventually(() => app.ledger('start').length, 60_000);
  run.signal('SIGTERM');
  expect([await run.exited, app.ledger('start'), app.ledger('done')]).toEqual([0, [0], [0]]);
});

test.concurrent.for(['work', 'listen'])(
  'Laravel queue:%s needs no patterns and no --drains',
  async (mode, { expect }) => {
    const { url, port } = await startRedis();
    const app = createLaravelApp({ redisPort: port });
    await app.push({ count: 100, ms: 1000 });
    const flags = ['--name', 'shop', '--settle', '1', '--cwd', app.dir, '--to', url];
    const run = startRun([...flags, '--', ...app.workerCommand({ mode })]);
    await eventually(async () => {
      const [shop] = (await topJson(url)).services;
      return shop.jobsPerSec > 0 && shop.queued > 0;
    }, 60_000);
    const restart = await hivetop(['restart', url, '--service', 'shop', '--yes', '--watch', '0']);
    expect(restart.code, restart.stdout + restart.stderr).toBe(0);
    run.signal('SIGTERM');
    await run.exited;
    expect(app.runs('done').length).toBe(app.runs('start').length);
  },
);
