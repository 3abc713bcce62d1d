import { expect, test } from 'vitest';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';

test('under hivetop run, one row has jobs, CPU, logs and a restart', { timeout: 180_000 }, async () => {
  const redis = await startRedis();
  const app = sidekiqApp(redis);
  const pool = startHivetop(['run', '--name', 'workers', '--count', '1', '--to', redis.url, '--', ...app.command()], {
    env: app.env,
  });
  try {
    const [{ pid }] = await eventually(async () => (await app.processes()).length > 0 && app.processes(), 40_000);
    const feed = app.feed(10, { seconds: 0.2 });
    await eventually(async () => (await app.client.get('stat:processed')) > 0);

    const { services, workers, totals } = await topJson(redis.url, '--window', '12');
    expect(workers).toMatchObject([
      { service: 'workers', pid, cpuPercent: expect.any(Number), busy: expect.any(Number) },
    ]);
    expect(workers[0].systems).toContain('Sidekiq');
    expect(services).toMatchObject([{ name: 'workers', workers: 1 }]);
    for (const { jobsPerSec } of [services[0], totals]) expect(Math.abs(jobsPerSec - 10)).toBeLessThan(1.5);
    const logs = jsonLines((await hivetop(['logs', redis.url, '--json'])).stdout);
    expect(logs).toContainEqual(
      expect.objectContaining({ service: 'workers', pid, message: expect.stringContaining('WorkJob') }),
    );

    // Alone, a last process is refused; the pool can start its replacement first.
    const restart = await hivetop(['restart', redis.url, '--service', 'workers', '--yes']);
    expect(restart.code, restart.stdout + restart.stderr).toBe(0);
    expect(pool.stderr, pool.stdout.replace(/.*class=WorkJob.*\n/g, '')).toContain(`${pid}: stopped: exit 0`);
    expect(await app.livingProcesses()).toMatchObject([{ pid: expect.not.toBeOneOf([pid]), quiet: false }]);
    const ids = Array.from({ length: await feed.stop() }, (_, id) => id);
    await eventually(() => app.ledger().length >= ids.length);
    expect([app.ledger('start'), app.ledger('done')]).toEqual([ids, ids]);
  } finally {
    pool.signal('SIGTERM');
    await pool.exited;
  }
});
