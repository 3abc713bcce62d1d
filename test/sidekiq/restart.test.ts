import { describe, test } from 'vitest';
import { hivetop, jsonLines, startHivetop } from '../support/cli.ts';
import { eventually, onCleanup } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';

/** Two processes that something unknown to hivetop starts again, under load. */
async function loadedFleet(expect) {
  const redis = await startRedis();
  const app = sidekiqApp(redis);
  await Promise.all([app.start({ respawn: true }), app.start({ respawn: true })]);
  const pids = async () => (await app.livingProcesses()).map(({ pid }) => pid).sort((a, b) => a - b);
  const old = await pids();
  const feed = app.feed(5, { seconds: 0.5 });
  const quiet = async () => (await app.processes()).some((process) => process.quiet);
  let fewestServing = 2;
  const timer = setInterval(async () => {
    fewestServing = Math.min(fewestServing, (await app.processes()).filter(({ quiet }) => !quiet).length);
  }, 200);
  onCleanup(() => clearInterval(timer));
  return {
    redis,
    app,
    old,
    restart: (url = redis.url, ...flags) => [
      'restart',
      url,
      '--yes',
      '--json',
      ...(flags.length > 0 ? flags : ['--service', 'shop']),
    ],
    quiet,
    untilQuiet: () => eventually(quiet, 60_000),
    survivors: async () => (await pids()).filter((pid) => old.includes(pid)),
    async expectNoHarm() {
      const ids = Array.from({ length: await feed.stop() }, (_, id) => id);
      await eventually(() => app.ledger().length >= ids.length);
      expect([app.ledger('start'), app.ledger('done')]).toEqual([ids, ids]);
      expect(fewestServing).toBeGreaterThan(0);
    },
  };
}

const outcome = ({ code, stdout, stderr }) => `${code} ${JSON.stringify(jsonLines(stdout).at(-1)?.lines)} ${stderr}`;

// Each step waits for several heartbeats, so the cases run side by side.
describe.concurrent('a rolling restart', { timeout: 300_000 }, () => {
  test('under load runs every job exactly once, and keeps a second operator out', async ({ expect }) => {
    const fleet = await loadedFleet(expect);
    const first = hivetop(fleet.restart());
    await eventually(() => fleet.app.client.exists('hivetop:lease:shop'), 60_000);
    expect(outcome(await hivetop(fleet.restart()))).toMatch(/^[12] .*is restarting shop/s);
    const run = await first;
    expect(outcome(run)).toMatch(/^0 /);
    expect(run.stdout + run.stderr).toMatch(/cannot be undone/);
    expect(await fleet.survivors()).toEqual([]);
    expect(await fleet.app.client.keys('hivetop:*')).toEqual([]);
    await fleet.expectNoHarm();
  });

  test('is finished by a second run when hivetop is killed halfway', async ({ expect }) => {
    const fleet = await loadedFleet(expect);
    const first = startHivetop(fleet.restart());
    await fleet.untilQuiet();
    await first.kill();
    expect(outcome(await hivetop(fleet.restart()))).toMatch(/^0 /);
    expect(await fleet.survivors()).toEqual([]);
    await fleet.expectNoHarm();
  });

  test('rides out a connection that is lost halfway', async ({ expect }) => {
    const fleet = await loadedFleet(expect);
    const proxy = await startProxy(fleet.redis.port);
    const run = startHivetop(fleet.restart(`redis://127.0.0.1:${proxy.port}`, '--pid', String(fleet.old[0])));
    await eventually(
      async () => (await fleet.app.client.keys('*-signals')).length > 0 || (await fleet.quiet()),
      60_000,
    );
    proxy.mode = 'refuse';
    proxy.dropConnections();
    await fleet.untilQuiet();
    proxy.mode = 'pass';
    expect(await run.exited, run.stdout).toBe(0);
    expect(await fleet.survivors()).toEqual([fleet.old[1]]);
    await fleet.expectNoHarm();
  });

  test('goes on when its target dies by itself', async ({ expect }) => {
    const fleet = await loadedFleet(expect);
    // With no more permissions than the manual asks for.
    const rules = 'on >pw ~* +@read -@dangerous +multi +exec +lpush +expire +eval +evalsha +set +del';
    await fleet.app.client.acl('SETUSER', 'operator', ...rules.split(' '));
    const run = hivetop(fleet.restart(fleet.redis.url.replace('//', '//operator:pw@'), '--pid', String(fleet.old[0])));
    await eventually(async () => (await fleet.app.processes()).some(({ quiet, busy }) => quiet && busy === 0), 60_000);
    process.kill(fleet.old[0], 'SIGKILL');
    expect(outcome(await run)).toMatch(/^0 /);
    await fleet.expectNoHarm();
  });

  test.for([
    ['crash', /its replacement (died|is stuck)/],
    ['fail', /of jobs are failing/],
  ])(
    'stops at the first replacement when the new code is to %s, and can be finished',
    async ([kind, reason], { expect }) => {
      const fleet = await loadedFleet(expect);
      fleet.app.deploy(kind);
      const run = await hivetop(fleet.restart());
      expect(outcome(run)).toMatch(/^1 /);
      expect(run.stdout).toMatch(reason);
      expect(await fleet.app.processes()).toContainEqual(expect.objectContaining({ pid: fleet.old[1], quiet: false }));

      fleet.app.deploy('good');
      // A process that fails every job stays until it is told to go.
      for (const { pid } of await fleet.app.processes()) if (kind === 'fail' && pid !== fleet.old[1]) process.kill(pid);
      const seen = new Set((await fleet.app.processes()).map(({ pid }) => pid));
      await eventually(async () => (await fleet.app.processes()).some(({ pid }) => !seen.has(pid)), 60_000);
      expect(outcome(await hivetop(fleet.restart(fleet.redis.url, '--pid', String(fleet.old[1]))))).toMatch(/^0 /);
      expect(await fleet.survivors()).toEqual([]);
      expect(fleet.app.ledger('done', fleet.old)).toEqual(fleet.app.ledger('start', fleet.old));
    },
  );

  test("cuts no job that outlasts Sidekiq's own shutdown timeout", async ({ expect }) => {
    const redis = await startRedis();
    const app = sidekiqApp(redis);
    const options = { respawn: true, concurrency: 1, shutdownSec: 1 };
    await Promise.all([app.start(options), app.start(options)]);
    const [{ pid }] = await app.processes();
    await Promise.all([0, 1].map((id) => app.push('WorkJob', [id, 35])));
    await eventually(() => app.ledger('start').length === 2);
    expect(
      outcome(await hivetop(['restart', redis.url, '--pid', String(pid), '--yes', '--json', '--watch', '0'])),
    ).toMatch(/^0 /);
    expect([app.ledger('start'), app.ledger('done'), await app.client.get('stat:failed')]).toEqual([
      [0, 1],
      [0, 1],
      '0',
    ]);
  });

  test('never stops a last process on trust, which can still be dumped and quieted', async ({ expect }) => {
    const redis = await startRedis();
    const app = sidekiqApp(redis);
    const worker = await app.start();
    const run = (...args) => hivetop([...args, redis.url, '--service', 'shop', '--yes']);
    expect(await run('restart', '--allow-downtime')).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/last worker/),
    });
    expect(await run('worker', 'quiet')).toMatchObject({ code: 2, stderr: expect.stringMatching(/--allow-downtime/) });
    expect(await run('worker', 'dump')).toMatchObject({ code: 0 });
    await eventually(() => worker.stdout.includes('Thread TID-'));
    expect(await app.processes()).toMatchObject([{ quiet: false }]);
    expect(await run('worker', 'quiet', '--allow-downtime')).toMatchObject({ code: 0 });
    expect(await app.processes()).toMatchObject([{ quiet: true }]);
  });
});
