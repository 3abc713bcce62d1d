import { beforeAll, describe, expect, test } from 'vitest';
import { beekeeperName, logTailClass, startBeekeeper } from '../support/beekeeper.ts';
import { hivetop, startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { cart, survivors, top } from './helpers.ts';

describe(`two pools on two brokers of one group, on ${beekeeperName}`, () => {
  let app;
  let loads;
  beforeAll(async () => {
    app = await startBeekeeper({ east: { [cart]: 2, [logTailClass]: 1 }, west: { [cart]: 2 } }, { group: true });
    loads = [0, 1].map((at) => app.load(cart, 50, { at }));
  });

  test("both brokers' logs are shown, each entry once", async () => {
    const say = (text) => Promise.all([0, 1].map((at) => app.call(cart, 'log', { messages: [`${text} ${at}`] }, at)));
    await say('earlier');
    const follow = startHivetop(['logs', '-f', '-s', 'cart'], { env: app.env });
    await eventually(() => follow.stdout.includes('earlier 1'));
    await say('later');
    const said = () => follow.stdout.match(/(earlier|later) \d/g).sort();
    await eventually(() => said().length >= 4);
    expect(said()).toEqual(['earlier 0', 'earlier 1', 'later 0', 'later 1']);
  });

  test('they are one fleet, also seen from one broker, which cannot restart the other pool', async () => {
    await eventually(async () => (await top(app)).service(cart).jobsPerSec > 92);
    const [atOnce, confirmed, fromOne, restart] = await Promise.all([
      top(app),
      top(app, '--window', '9'),
      top(app, app.url, '--window', '9'),
      hivetop(['restart', app.url, '--pool', 'west', '-c', cart, '--yes']),
    ]);
    for (const fleet of [atOnce, confirmed, fromOne]) {
      expect(fleet.workers).toHaveLength(7);
      expect(fleet.findings).toEqual([]);
      expect(fleet.service(cart).jobsPerSec).toBeGreaterThan(90);
      expect(fleet.service(cart).jobsPerSec).toBeLessThan(110);
    }
    expect(confirmed.service(cart).expectedWorkers).toBe(4);
    expect([restart.code, restart.stderr]).toEqual([2, expect.stringContaining('does not report to this broker')]);
  });

  test('both pools restart', async () => {
    const before = await app.pids(cart);
    const { code, stdout } = await hivetop(['restart', '-c', cart, '--yes', '--watch=0'], { env: app.env });
    expect(code, stdout).toBe(0);
    expect(survivors(before, await app.pids(cart))).toEqual([]);
    for (const load of loads) expect((await load.stop()).lost).toBe(0);
  });
});

test(`two buses of one role on one broker are one source, on ${beekeeperName}`, async () => {
  const app = await startBeekeeper({ east: { [cart]: 2 }, west: { [cart]: 2 } }, { group: true, oneBroker: true });
  const fleet = await top(app, '--window', '7');
  expect([fleet.service(cart), fleet.findings]).toMatchObject([{ workers: 4, expectedWorkers: 4 }, []]);
  const follow = startHivetop(['logs', '-f', '-s', 'cart'], { env: app.env });
  await eventually(() => follow.stderr.includes('no history'));
  for (const text of ['first', 'second']) await app.call(cart, 'log', { messages: [text] });
  await eventually(() => follow.stdout.includes('second'));
  expect(follow.stdout.match(/first|second/g)).toEqual(['first', 'second']);
  const restart = await hivetop(['restart', '-c', cart, '--pool', 'west', '--yes', '--watch', '0'], { env: app.env });
  expect(restart.code, restart.stdout).toBe(0);
});
