import { describe, expect, test } from 'vitest';
import { hivetop, startHivetop } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { expectReplaced, isAlive, restartArgs, startPool } from '../support/supervisord.ts';

describe.concurrent('a restart under faults', () => {
  async function killHalfway({ server, worker }) {
    const run = startHivetop(restartArgs(server.url));
    await eventually(async () =>
      (await hivetop(['top', '--json', '--window', '0', server.url])).stdout.includes('draining'),
    );
    await run.kill();
    expect(worker.pids('signal')).toHaveLength(1);
  }

  test.each([
    ['a worker', undefined],
    ['a worker behind a shell', (command) => `sh -c "${command}; true"`],
  ])('killed while %s drains, a second run finishes the work', async (_, wrap) => {
    const pool = await startPool({ seconds: 6 }, { autorestart: 'unexpected' }, wrap);
    await killHalfway(pool);
    const { code, stdout } = await hivetop(restartArgs(pool.server.url));
    expect(code, stdout).toBe(0);
    await expectReplaced(pool);
    expect(pool.worker.pids('signal')).toEqual(pool.oldPids);
  });

  test('killed with a slot left EXITED, a second run starts it, also from another account', async () => {
    const pool = await startPool({ seconds: 4 }, { autorestart: 'unexpected' });
    await killHalfway(pool);
    await eventually(async () => (await pool.server.states())[0] === 'EXITED');
    const { code, stdout } = await hivetop(restartArgs(pool.server.url), { env: { XDG_STATE_HOME: tempDir() } });
    expect(code, stdout).toBe(0);
    await expectReplaced(pool);
  });

  test('it carries on after the connection was lost', async () => {
    const pool = await startPool({ seconds: 2 }, { autorestart: 'unexpected' });
    const proxy = await startProxy(pool.server.port);
    const run = startHivetop(restartArgs(`supervisor://127.0.0.1:${proxy.port}`));
    await eventually(() => pool.worker.pids('signal').length > 0);
    await eventually(() => pool.worker.pids('exit').length > 0 || run.stdout.includes('draining'));
    proxy.mode = 'refuse';
    proxy.dropConnections();
    await eventually(() => pool.worker.pids('exit').length > 0);
    proxy.mode = 'pass';
    expect(await run.exited, run.stdout).toBe(0);
    await expectReplaced(pool);
  });

  test('a target that dies by itself is not taken for its successor', async () => {
    const { server, worker, oldPids } = await startPool({ seconds: 1 }, { numprocs: 3 });
    const run = startHivetop(restartArgs(server.url));
    await eventually(() => worker.pids('signal').length > 0);
    process.kill(oldPids[2], 'SIGKILL');
    expect(await run.exited, run.stdout).toBe(0);
    expect(worker.pids('signal')).toEqual(oldPids.slice(0, 2));
    expect(await server.states()).toEqual(['RUNNING', 'RUNNING', 'RUNNING']);
  });

  test('two operators on different accounts lose no job, and take down one worker at a time', async () => {
    const pool = await startPool({ seconds: 2 }, { numprocs: 3 });
    const runs = [0, 1].map(() => hivetop(restartArgs(pool.server.url), { env: { XDG_STATE_HOME: tempDir() } }));
    expect((await Promise.all(runs)).map(({ code }) => code)).toEqual([0, 0]);
    await expectReplaced(pool);
  });

  test.each([
    ['crash', '', /replacement died \(exit status 3\)/],
    ['fail', '?ok=^finished&fail=^failed', /of jobs are failing/],
  ])('a replacement that is set to %s stops it', async (kind, query, reason) => {
    const { server, worker, oldPids } = await startPool();
    worker.deploy(kind);
    const { code, stdout, stderr } = await hivetop(restartArgs(server.url + query));
    expect([code, stdout + stderr]).toEqual([1, expect.stringMatching(reason)]);
    expect(oldPids.map(isAlive)).toEqual([false, true]);
  });
});
