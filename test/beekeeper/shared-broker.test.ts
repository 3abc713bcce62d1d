import { join } from 'node:path';
import { beforeAll, describe, test } from 'vitest';
import { beekeeperHome, beekeeperName, logTailClass, startBeekeeper } from '../support/beekeeper.ts';
import { hivetop, jsonLines, startHivetop } from '../support/cli.ts';
import { eventually, start } from '../support/processes.ts';
import { openHivetop } from '../support/terminal.ts';
import { cart, mail, survivors, top } from './helpers.ts';

describe.concurrent(`several pools on one broker, on ${beekeeperName}`, () => {
  let app;
  beforeAll(async () => {
    app = await startBeekeeper({ east: { [cart]: 1, [mail]: 1, [logTailClass]: 1 }, west: { [cart]: 2 } });
  });

  test('a restart of one pool leaves the same class in the other alone', async ({ expect }) => {
    const load = app.load(cart, 50);
    const [east, west] = [await app.pids(cart, 'east'), await app.pids(cart, 'west')];
    const { code, stdout } = await hivetop(['restart', app.url, '--pool', 'west', '--yes']);
    expect(code, stdout).toBe(0);
    expect(survivors([...east, ...west], await app.pids(cart))).toEqual(east);
    expect((await load.stop()).lost).toBe(0);
  });

  test('a hivetop run pool is counted once, and its logs are given once, though Beekeeper holds them too', async ({
    expect,
  }) => {
    const script = 'echo "greetings from $$"; exec sleep 600';
    const pool = startHivetop(['run', '--name', 'poller', '--count', '2', '--to', app.url, '--', 'sh', '-c', script]);
    await eventually(async () => (await app.pids('poller')).length === 2);
    const pollers = (await top(app)).workers.filter((row) => row.service === 'poller');
    expect(pollers.map((row) => row.systems.length)).toEqual([1, 1]);
    const { stdout } = await hivetop(['logs', app.url, '--json', '-m', '^greetings']);
    expect(jsonLines(stdout)).toHaveLength(2);
    if (beekeeperHome) {
      const stock = start('perl', [join(beekeeperHome, 'bin/bkpr-log'), '-m', 'greetings'], { env: app.env });
      await eventually(() => stock.stdout.match(/\[poller\]/g)?.length === 2);
    }
    pool.signal('SIGTERM');
    await pool.exited;
  });

  test("the dashboard shows a class's log entries in its pane, whatever the worker's clock says", async ({
    expect,
  }) => {
    const screen = openHivetop(['-c', 'Shop::Mail'], { env: app.env });
    await screen.waitFor('Logs: Shop::Mail');
    await app.call(cart, 'log', { messages: ['of another class'] });
    await app.call(mail, 'log', { messages: ['letter sent'] });
    await screen.waitFor('letter sent');
    const params = { level: 7, service: 'shop-mail', message: 'an hour behind', tstamp: Date.now() / 1000 - 3600 };
    app.client.publish('log/7/shop-mail', JSON.stringify({ params }));
    expect(await screen.waitFor('an hour behind')).not.toContain('of another class');
  });
});
