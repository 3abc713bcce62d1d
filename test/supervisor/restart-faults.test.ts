import { describe, expect, test, vi } from 'vitest';
import { hivetop, startHivetop } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { expectReplaced, isAlive, restartArgs, startPool } from '../support/supervisord.ts';

// These tests mostly wait.
vi.setConfig({ maxConcurrency: 9 });

const asIs = (command) => command;

async function killHalfway({ worker }, url) {
  const run = startHivetop(restartArgs(url));
  await eventually(async () => (await hivetop(['top', '--json', '--window', '0', url])).stdout.includes('draining'));
  await run.kill();
  expect(worker.pids('signal')).toHaveLength(1);
}

describe.concurrent.each([
  ['a worker', '', asIs],
  ['a worker behind a shell', '', (command) => `sh -c "${command}; exit $?"`],
  ['a worker on another machine', '?host=far-1', asIs],
])('a restart of %s', (_, query, wrap) => {
  test('killed while it drains, is finished by a second run', async () => {
    const pool = await startPool({ seconds: 6 }, { autorestart: 'unexpected' }, wrap);
    await killHalfway(pool, pool.server.url + query);
    const { code, stdout } = await hivetop(restartArgs(pool.server.url + query));
    expect(code, stdout).toBe(0);
    await expectReplaced(pool);
    expect(pool.worker.pids('signal')).toEqual(pool.oldPids);
  });

  test('carries on after the connection was lost', async () => {
    const pool = await startPool({ seconds: 2 }, { autorestart: 'unexpected' }, wrap);
    const proxy = await startProxy(pool.server.port);
    const run = startHivetop(restartArgs(`supervisor://127.0.0.1:${proxy.port}${query}`));
    await eventually(() => pool.worker.pids('signal').length > 0);
    await eventually(() => pool.worker.pids('exit').length > 0 || run.stdout.includes('draining'));
    proxy.mode = 'refuse';
    proxy.dropConnections();
    await eventually(() => pool.worker.pids('exit').length > 0);
    proxy.mode = 'pass';
    expect(await run.exited, run.stdout).toBe(0);
    await expectReplaced(pool);
  });

  test('does not take a target that dies by itself for its successor', async () => {
    const { server, worker, oldPids } = await startPool({ seconds: 1 }, {}, wrap);
    const run = startHivetop(restartArgs(server.url + query));
    await eventually(() => worker.pids('signal').length > 0);
    process.kill(oldPids[1], 'SIGKILL');
    expect(await run.exited, run.stdout).toBe(0);
    expect(worker.pids('signal')).toEqual([oldPids[0]]);
    expect(await server.states()).toEqual(['RUNNING', 'RUNNING']);
  });

  test('by two operators on different accounts is carried out by one, and loses no job', async () => {
    const pool = await startPool({ seconds: 2 }, {}, wrap);
    const args = restartArgs(pool.server.url + query);
    const runs = [0, 1].map(() => hivetop(args, { env: { XDG_STATE_HOME: tempDir() } }));
    const outputs = (await Promise.all(runs)).map(({ stdout }) => stdout);
    expect(outputs.filter((text) => text.includes('waiting for the rollout of another hivetop'))).toHaveLength(1);
    expect(outputs.some((text) => text.includes('done. 2 of 2'))).toBe(true);
    await expectReplaced(pool);
  });

  test('stops at a replacement that dies after a few seconds', async () => {
    const { server, worker, oldPids } = await startPool({}, {}, wrap);
    worker.deploy('crash');
    const { code, stdout, stderr } = await hivetop(restartArgs(server.url + query));
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('replacement died (exit status 3)')]);
    expect(oldPids.map(isAlive)).toEqual([false, true]);
  });
});

describe.concurrent('a restart', () => {
  test('killed with a slot left EXITED, is finished by a second run, also from another account', async () => {
    const pool = await startPool({ seconds: 4 }, { autorestart: 'unexpected' });
    await killHalfway(pool, pool.server.url);
    await eventually(async () => (await pool.server.states())[0] === 'EXITED');
    const { code, stdout } = await hivetop(restartArgs(pool.server.url), { env: { XDG_STATE_HOME: tempDir() } });
    expect(code, stdout).toBe(0);
    await expectReplaced(pool);
  });

  test('stops at a replacement that fails its jobs', async () => {
    const { server, worker, oldPids } = await startPool();
    worker.deploy('fail');
    const { code, stdout, stderr } = await hivetop(restartArgs(`${server.url}?ok=^finished&fail=^failed`));
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('of jobs are failing')]);
    expect(oldPids.map(isAlive)).toEqual([false, true]);
  });
});
