import { describe, test } from 'vitest';
import { beekeeperName, startBeekeeper, supervisorClass } from '../support/beekeeper.ts';
import { hivetop, jsonLines } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { cart, countServing, mail, survivors, untilBusy, watch } from './helpers.ts';

async function underLoad(workers) {
  const app = await startBeekeeper({ main: workers });
  const load = app.load(cart, 100);
  await untilBusy(app, cart);
  const restart = (...args) => hivetop(['restart', app.url, '--yes', '--watch=0', ...args]);
  return { app, load, restart, before: await app.pids(cart) };
}

describe.concurrent(`restart under 100 calls/s, on ${beekeeperName}`, { timeout: 120_000 }, () => {
  test('one class: one worker at a time, no call lost, other classes untouched', async ({ expect }) => {
    const { app, load, restart, before } = await underLoad({ [cart]: 2, [mail]: 1 });
    const others = [await app.pids(mail), await app.pids(supervisorClass)];
    const serving = await countServing(app, cart);
    const { session } = await watch(app.url);
    const shown = new Set();
    session.fleet.subscribe(() =>
      session.fleet.snapshot.workers.map((row) => shown.add(`${row.service} ${row.state}`)),
    );

    const refused = await restart('-c', mail);
    expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining('--allow-downtime')]);
    expect((await restart('-c', 'Shop::Cart')).code).toBe(0);
    expect(await load.stop()).toMatchObject({ lost: 0, failed: 0 });
    expect(survivors(before, await app.pids(cart))).toEqual([]);
    expect([await app.pids(mail), await app.pids(supervisorClass)]).toEqual(others);
    expect(serving.fewest).toBe(1);
    // A watcher sees the restart, and never its label.
    expect([...shown].sort()).toEqual(
      [supervisorClass, cart, mail].map((name) => `${name} running`).toSpliced(1, 0, `${cart} draining`),
    );
  });

  test('a pool: each step verified, no call lost, the supervisor left out', async ({ expect }) => {
    const { app, load, restart, before } = await underLoad({ [cart]: 3 });
    const supervisor = await app.pids(supervisorClass);
    const { code, stdout } = await restart('--pool', 'main', '--json');
    expect(code).toBe(0);
    expect(jsonLines(stdout).filter(({ phase }) => phase === 'done')).toHaveLength(3);
    expect(await load.stop()).toMatchObject({ lost: 0, failed: 0 });
    expect(survivors(before, await app.pids(cart))).toEqual([]);
    expect(await app.pids(supervisorClass)).toEqual(supervisor);
  });

  test('a deploy that does not compile takes down one worker of three', async ({ expect }) => {
    const { app, load, restart, before } = await underLoad({ [cart]: 3 });
    app.deploy(cart, 'broken');
    const { code, stdout } = await restart('-c', cart, '--timeout', '8');
    expect([code, stdout]).toEqual([
      1,
      expect.stringMatching(/no replacement came up.*bkpr --pool main restart.*Left untouched/s),
    ]);
    expect(await app.pids(cart)).toEqual(before.slice(1));
    expect(await load.stop()).toMatchObject({ lost: 0, failed: 0 });
  });

  test('a deploy that fails every call stops after one worker', async ({ expect }) => {
    const { app, restart, before } = await underLoad({ [cart]: 3 });
    app.deploy(cart, 'failing');
    const { code, stdout } = await restart('-c', cart);
    expect([code, stdout]).toEqual([1, expect.stringContaining('of jobs are failing')]);
    expect(survivors(before, await app.pids(cart))).toEqual(before.slice(1));
  });

  test('a stuck worker is known as such, can be skipped, and keeps its class in the table', async ({ expect }) => {
    const app = await startBeekeeper({ main: { [cart]: 3 } });
    const before = await app.pids(cart);
    const release = app.hang(cart);
    const { code, stdout } = await hivetop(['restart', app.url, '--yes', '-c', cart, '--timeout', '6', '--skip-stuck']);
    expect([code, stdout]).toEqual([1, expect.stringContaining('2 of 3 workers replaced')]);
    expect(survivors(before, await app.pids(cart))).toHaveLength(1);
    release();
    await eventually(async () => survivors(before, await app.pids(cart)).length === 0);
  });
});
