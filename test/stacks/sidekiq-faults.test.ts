import { describe, expect, test, vi } from 'vitest';
import { hivetop, startHivetop } from '../support/cli.ts';
import { eventually, onCleanup, tempDir } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';
import { isAlive, startSupervisord } from '../support/supervisord.ts';

// These tests mostly wait.
vi.setConfig({ maxConcurrency: 6 });

/** Two processes that always have jobs in hand. */
async function startStack() {
  const redis = await startRedis();
  const app = sidekiqApp(redis);
  const jobs = { command: app.command().join(' '), numprocs: 2, autorestart: true, stopwaitsecs: 1 };
  const server = await startSupervisord({ jobs }, { env: app.env });
  await eventually(async () => (await app.processes()).length === 2, 60_000);
  const oldPids = await server.pids();
  const feed = app.feed(1, { seconds: 3 });
  let fewestServing = 2;
  const timer = setInterval(async () => {
    const serving = (await app.processes()).filter(({ quiet, pid }) => !quiet && isAlive(pid));
    fewestServing = Math.min(fewestServing, serving.length);
  }, 250);
  onCleanup(() => clearInterval(timer));
  return {
    redis,
    app,
    server,
    oldPids,
    args: (urls = [redis.url, server.url]) => ['restart', ...urls, '--all', '--yes', '--watch', '0'],
    quieted: () => eventually(async () => (await app.processes()).find(({ quiet }) => quiet)?.pid, 60_000),
    /** Every job ran once, and one process was serving throughout. */
    async expectNoLoss() {
      clearInterval(timer);
      const ids = Array.from({ length: await feed.stop() }, (_, id) => id);
      await eventually(() => app.ledger('done').length >= ids.length, 40_000);
      expect([app.ledger('start'), app.ledger('done'), fewestServing > 0]).toEqual([ids, ids, true]);
    },
  };
}

describe.concurrent('a restart of Sidekiq under Supervisord', { timeout: 240_000 }, () => {
  test('killed halfway, is finished by a second run', async () => {
    const stack = await startStack();
    const run = startHivetop(stack.args());
    await stack.quieted();
    await run.kill();
    const { code, stdout, stderr } = await hivetop(stack.args());
    expect([code, stack.oldPids.filter(isAlive)], stdout + stderr).toEqual([0, []]);
    await stack.expectNoLoss();
  });

  test.each(['redis', 'server'])('is finished after the connection to %s was lost', async (name) => {
    const stack = await startStack();
    const proxy = await startProxy(stack[name].port);
    const urls = [stack.redis.url, stack.server.url].map((url) =>
      url.replace(`:${stack[name].port}`, `:${proxy.port}`),
    );
    const run = startHivetop(stack.args(urls));
    await stack.quieted();
    proxy.mode = 'refuse';
    proxy.dropConnections();
    await new Promise((resolve) => setTimeout(resolve, 3000));
    proxy.mode = 'pass';
    // Whether a request was under way is a matter of chance.
    if ((await run.exited) !== 0) {
      expect(run.stdout).toContain('Run the restart again');
      const { code, stdout, stderr } = await hivetop(stack.args(urls));
      expect(code, stdout + stderr).toBe(0);
    }
    expect(stack.oldPids.filter(isAlive)).toEqual([]);
    await stack.expectNoLoss();
  });

  test('stops, and says so, when the quieted process is killed with a job in hand', async () => {
    const stack = await startStack();
    await stack.app.push('WorkJob', [-1, 600]);
    await eventually(
      async () => stack.app.ledger('start').includes(-1) && (await stack.app.processes()).every(({ busy }) => busy > 0),
      60_000,
    );
    const pid = stack.oldPids.find((one) => stack.app.ledger('start', [one]).includes(-1));
    const run = startHivetop([...stack.args().filter((word) => word !== '--all'), '--pid', String(pid)]);
    await eventually(() => /jobs? left/.test(run.stdout), 60_000);
    process.kill(pid, 'SIGKILL');
    expect([await run.exited, run.stdout]).toEqual([1, expect.stringMatching(/jobs? w(?:as|ere) cut/)]);
    await stack.server.kill();
  });

  test('by two operators is carried out by one', async () => {
    const stack = await startStack();
    const runs = await Promise.all([0, 1].map(() => hivetop(stack.args(), { env: { XDG_STATE_HOME: tempDir() } })));
    expect(runs.map(({ code }) => code).sort(), JSON.stringify(runs)).toEqual([0, 2]);
    expect(stack.oldPids.filter(isAlive)).toEqual([]);
    await stack.expectNoLoss();
  });

  test('stops at a replacement that dies after a few seconds', async () => {
    const stack = await startStack();
    stack.app.deploy('crash');
    const { code, stdout, stderr } = await hivetop(stack.args());
    expect([code, stack.oldPids.filter(isAlive).length], stdout + stderr).toEqual([1, 1]);
    await stack.server.kill();
  });
});
