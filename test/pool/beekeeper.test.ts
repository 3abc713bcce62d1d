import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { beekeeperHome, beekeeperName, logTailClass, startBeekeeper } from '../support/beekeeper.ts';
import { hivetop, jsonLines, topJson } from '../support/cli.ts';
import { eventually, start } from '../support/processes.ts';
import { brokers, startPollers } from './support.ts';

describe(`a pool beside ${beekeeperName}`, () => {
  let app;
  let pool;
  beforeAll(async () => {
    app = await startBeekeeper({ shop: { 'Shop::Cart::Worker': 1, [logTailClass]: 1 } });
    pool = await startPollers(app.url, { manner: 'graceful' });
  }, 90_000);

  /** What a stock tool prints, or, with the stand-ins, the answer that it would print from. */
  async function stock(tool, args, standIn) {
    if (!beekeeperHome) return JSON.stringify(await standIn());
    const run = start('perl', [join(beekeeperHome, 'bin', tool), ...args], { env: { ...app.env, TERM: 'xterm' } });
    await new Promise((resolve) => run.child.on('close', resolve));
    expect(run.stderr).not.toContain('uninitialized');
    return run.stdout;
  }

  test("is in the supervisor's table, and in hivetop just once", async () => {
    await eventually(async () => {
      const rows = (await app.table()).filter((row) => row.class === pool.name);
      return rows.length === 2 && rows.every(({ cps, mem }) => Math.abs(cps - 20) < 2 && mem > 0);
    });
    const printed = await stock('bkpr-top', ['-b', '-l'], app.table);
    for (const pid of pool.living()) expect(printed).toContain(`${pid}`);
    expect(await stock('bkpr-top', ['-b'], app.table)).toContain(pool.name);
    const { workers } = await topJson(app.url);
    expect(workers.filter(({ service }) => service === pool.name)).toHaveLength(2);
    expect(workers.filter(({ service }) => service === 'Shop::Cart::Worker')).toHaveLength(1);
  });

  test('has its logs kept by LogTail, and shown by hivetop just once', async () => {
    const tail = () => app.call('_bkpr::logtail', 'tail', { count: 10 });
    expect(await stock('bkpr-log', ['-m', 'processing'], tail)).toContain('processing job');
    const entries = jsonLines((await hivetop(['logs', app.url, '--json', '-n', '100', '-m', 'processing'])).stdout);
    expect(new Set(entries.map(({ pid, message }) => `${pid} ${message}`)).size).toBe(100);
  });

  test('is restarted by its own pool, and the table follows', async () => {
    expect(await hivetop(['restart', ...pool.target, '-y', '--watch', '0'])).toMatchObject({ code: 0 });
    await eventually(
      async () =>
        (await app.pids(pool.name)).join() ===
        pool
          .living()
          .sort((a, b) => a - b)
          .join(),
    );
    expect(pool.lostJobs()).toEqual([]);
  });

  test('takes no command with the wrong token', async () => {
    const { url } = await brokers.Mosquitto();
    const other = await startPollers(`${url}&salt=pepper`, { manner: 'graceful', count: 1 });
    const { code, stdout, stderr } = await hivetop(['scale', url, '--service', other.name, '--count', '2', '-y']);
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('the token is wrong')]);
    expect(other.started()).toHaveLength(1);
  });
});
