import { describe, test } from 'vitest';
import { beekeeperName, busUrl, startBeekeeper } from '../support/beekeeper.ts';
import { startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { cart, countServing, survivors, untilBusy } from './helpers.ts';

async function scene() {
  const app = await startBeekeeper({ main: { [cart]: 2 } });
  const load = app.load(cart, 50);
  await untilBusy(app, cart);
  const before = await app.pids(cart);
  return {
    app,
    load,
    before,
    serving: await countServing(app, cart),
    left: async () => survivors(before, await app.pids(cart)),
    restart(url = app.url) {
      const run = startHivetop(['restart', url, '--yes', '--watch=0', '-c', cart]);
      return Object.assign(run, { reaches: (phase) => eventually(() => run.stdout.includes(`  ${phase} `), 40_000) });
    },
  };
}

/** Resolves when a supervisor has been told to stop a worker. */
async function termSent(app) {
  const topic = 'msg/backend/_bkpr/supervisor/restart_workers';
  await app.client.subscribeAsync(topic);
  await new Promise((resolve) => app.client.on('message', (heard) => heard === topic && resolve()));
}

describe.concurrent(`restart under faults, on ${beekeeperName}`, { timeout: 120_000 }, () => {
  test('hivetop killed halfway: a second run finishes the work', async ({ expect }) => {
    const { app, load, serving, left, restart } = await scene();
    const first = restart();
    await termSent(app);
    await first.kill();
    expect(await restart().exited).toBe(0);
    expect([await left(), serving.fewest, (await load.stop()).lost]).toEqual([[], 1, 0]);
  });

  test('the connection lost halfway: it carries on once it is back', async ({ expect }) => {
    const { app, load, serving, left, restart } = await scene();
    const proxy = await startProxy(app.brokers[0].port);
    const run = restart(busUrl(proxy.port));
    await termSent(app);
    proxy.mode = 'refuse';
    proxy.dropConnections();
    await eventually(async () => (await left()).length === 1);
    proxy.mode = 'pass';
    expect(await run.exited, run.stdout).toBe(0);
    expect([await left(), serving.fewest, (await load.stop()).lost]).toEqual([[], 1, 0]);
  });

  test('two operators at once never take down more than one worker', async ({ expect }) => {
    const { load, serving, left, restart } = await scene();
    const runs = [restart(), restart()];
    expect(await Promise.all(runs.map((run) => run.exited)), runs.map((run) => run.stdout).join()).toEqual([0, 0]);
    expect([await left(), serving.fewest, (await load.stop()).lost]).toEqual([[], 1, 0]);
  });

  test('a target that dies by itself is taken as replaced', async ({ expect }) => {
    const { before, left, restart } = await scene();
    const run = restart();
    await run.reaches('settling');
    process.kill(before[1], 'SIGKILL');
    expect(await run.exited, run.stdout).toBe(0);
    expect(await left()).toEqual([]);
  });

  test('a replacement that dies after 3 s stops the rollout', async ({ expect }) => {
    const { app, before, left, restart } = await scene();
    app.deploy(cart, 'dying');
    const run = restart();
    expect([await run.exited, run.stdout]).toEqual([1, expect.stringMatching(/its replacement (died|is stuck)/)]);
    expect(await left()).toEqual([before[1]]);
  });
});
