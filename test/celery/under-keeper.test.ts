import { expect, test } from 'vitest';
import { appFor, startPm2 } from '../pm2/support.ts';
import { celeryApp } from '../support/celery.ts';
import { hivetop, jsonLines, startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { awaitWorkers } from './rollout.ts';

test('under a keeper, the advice, the warnings and the failures are those of the merged row', async () => {
  const redis = await startRedis();
  const app = celeryApp(redis);
  const pm2 = await startPm2([appFor('tasks', app.command('-c', 1, '-n', 'shop@%h'), { env: app.env })]);
  const urls = [pm2.url, redis.url];
  await awaitWorkers(urls, 1, 2);
  const feed = app.feed(5, { seconds: 0.05 });
  const advice = await eventually(async () => {
    const { stdout } = await hivetop(['check', ...urls, '--window', '5']);
    return /not judged: errors of tasks: (.*)/.exec(stdout)?.[1];
  }, 60_000);
  expect.soft(advice).toMatch(/^task events are off; .*enable-events.* -E$/);
  await feed.stop();

  const preview = async (...sources) =>
    (await hivetop(['restart', ...sources, '--all', '--allow-downtime', '--dry-run'])).stdout;
  const quieted = await preview(...urls);
  expect(quieted).toContain('quiet it through Celery');
  expect.soft(quieted).not.toContain('may lose a task');
  expect(await preview(pm2.url)).toContain('may lose a task');

  expect((await hivetop(['worker', 'enable-events', ...urls, '--all', '--yes'])).code).toBe(0);
  const logs = startHivetop(['logs', ...urls, '-f', '--json', '-m', '^\\S+\\[\\S+\\] failed']);
  // One that comes before the keeper's first answer keeps Celery's name.
  await eventually(async () => {
    await app.send('fail', [1]);
    expect(jsonLines(logs.stdout).at(-1)?.service).toBe('tasks');
    return true;
  }, 60_000);
}, 180_000);
