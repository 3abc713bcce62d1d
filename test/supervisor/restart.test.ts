import { describe, expect, test } from 'vitest';
import { hivetop, startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { expectReplaced, isAlive, restartArgs, startPool, startSupervisord } from '../support/supervisord.ts';

describe.concurrent('a rolling restart', () => {
  test.each([
    ['url', 'true'],
    ['farUrl', 'unexpected'],
  ])('lets 3 s jobs finish with stopwaitsecs=1 (%s, autorestart=%s)', async (url, autorestart) => {
    const pool = await startPool({ seconds: 3 }, { autorestart, stopsignal: 'QUIT' });
    const { code, stdout, stderr } = await hivetop(restartArgs(pool.server[url]));
    expect(code, stdout + stderr).toBe(0);
    expect(stdout + stderr).toContain('send QUIT');
    await expectReplaced(pool);
    expect(pool.worker.pids('signal')).toEqual(pool.oldPids);
    expect(pool.server.log()).not.toContain('SIGKILL');
    expect((await hivetop(['check', pool.server.url])).code).toBe(0);
  });

  test.each([
    ['sh -c', (command) => `sh -c "${command}; true"`],
    ['a pipeline', (command) => `sh -c "${command} | cat"`],
    ['a shell loop', (command) => `sh -c "while :; do ${command}; sleep 1; done"`, '--assume-drains'],
  ])('drains the worker behind %s, and leaves none behind', async (_, wrap, ...flags) => {
    const pool = await startPool({ seconds: 2 }, {}, wrap);
    const { code, stdout, stderr } = await hivetop(restartArgs(pool.server.url, ...flags));
    expect(code, stdout + stderr).toBe(0);
    await expectReplaced(pool);
    expect(pool.worker.pids('boot').filter(isAlive)).toHaveLength(2);
  });

  test('waits for the child of a wrapper that passes the signal on and leaves', async () => {
    const pool = await startPool(
      { seconds: 9 },
      {},
      (command) => `sh -c "trap 'kill $!' TERM; ${command} >/dev/null & wait"`,
    );
    const { code } = await hivetop(restartArgs(pool.server.url, '--pool', 'work_00'));
    expect(code).toBe(0);
    expect(pool.worker.pids('exit')).toHaveLength(1);
    expect(pool.worker.pids('signal')).toHaveLength(1);
  });

  test('is refused for a wrapper on another machine', async () => {
    const pool = await startPool({}, {}, (command) => `sh -c "${command}; true"`);
    const { code, stderr } = await hivetop(restartArgs(pool.server.farUrl));
    expect([code, stderr]).toEqual([2, expect.stringContaining('put exec before the command')]);
    expect(await pool.server.pids()).toEqual(pool.oldSlotPids);
  });

  test('needs --allow-downtime for a worker that the signal kills at once, and skips stopped slots', async () => {
    const server = await startSupervisord({
      work: { command: 'sleep 1000', numprocs: 2 },
      migrate: { command: 'true', startsecs: 0, autorestart: false },
    });
    const before = await server.slots();
    const refused = await hivetop(restartArgs(server.url));
    expect([refused.code, refused.stdout + refused.stderr]).toEqual([
      2,
      expect.stringContaining('no handler for TERM'),
    ]);
    expect((await hivetop(restartArgs(server.url, '--allow-downtime'))).code).toBe(0);
    const after = await server.slots();
    expect(after.map(({ start }, at) => start !== before[at].start)).toEqual([false, true, true]);
    expect((await hivetop(['check', server.url])).code).toBe(0);
  });

  test('never kills a slow worker unless told to, and signals it only once', async () => {
    const { server, worker, oldPids } = await startPool({ seconds: 600 });
    const args = restartArgs(server.url, '--pool', 'work_00');
    expect((await hivetop([...args, '--timeout', '1'])).code).toBe(1);
    expect(isAlive(oldPids[0])).toBe(true);
    const run = startHivetop([...args, '--kill-after', '1']);
    await eventually(() => !isAlive(oldPids[0]));
    expect(await run.exited).toBe(0);
    expect(worker.pids('signal')).toEqual([oldPids[0]]);
  });

  test('writes nothing with --dry-run or --read-only', async () => {
    const { server, worker } = await startPool();
    expect((await hivetop(restartArgs(server.url, '--dry-run'))).code).toBe(0);
    expect((await hivetop(restartArgs(server.url, '--read-only'))).code).toBe(2);
    expect(worker.pids('signal')).toEqual([]);
  });
});
