import { describe, expect, test } from 'vitest';
import { hivetop, startHivetop } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { drainArgs, isAlive, startPool, startSupervisord } from '../support/supervisord.ts';

async function succeeds(...args) {
  const { code, stdout, stderr } = await hivetop([...args, '--yes']);
  expect(code, stdout + stderr).toBe(0);
}

const scaleTo = (url, count) => ['scale', url, '--service', 'work', '--count', String(count), ...drainArgs(url)];
const inShell = (command) => `sh -c "${command}; true"`;

describe.concurrent('actions', () => {
  test.each([
    ['url', 'true', undefined],
    ['url', 'unexpected', undefined],
    ['farUrl', 'true', undefined],
    ['url', 'true', inShell],
  ])(
    'scale down lets a long job finish, and scale up fills the slots (%s, autorestart=%s) %#',
    async (url, autorestart, wrap) => {
      const { server, worker, oldPids } = await startPool({ seconds: 2 }, { numprocs: 3, autorestart }, wrap);
      await succeeds(...scaleTo(server[url], 1));
      expect(await server.states()).toEqual(['RUNNING', 'STOPPED', 'STOPPED']);
      expect(worker.pids('exit')).toEqual(expect.arrayContaining(oldPids.slice(1)));
      expect(worker.pids('boot').filter(isAlive)).toEqual([oldPids[0]]);
      expect(worker.lost()).toEqual([]);
      expect(server.log()).not.toContain('SIGKILL');
      expect((await hivetop(['check', server.url])).code).toBe(0);

      await succeeds(...scaleTo(server[url], 3));
      expect(await server.states()).toEqual(['RUNNING', 'RUNNING', 'RUNNING']);
    },
  );

  test.each([
    ['url', undefined],
    ['url', inShell],
    ['farUrl', undefined],
  ])('a successor that takes a long job at once finishes it (%s) %#', async (url, wrap) => {
    const { server, worker, oldPids } = await startPool({ seconds: 1.5 }, {}, wrap);
    worker.deploy('eager');
    const run = startHivetop([...scaleTo(server[url], 1), '--yes']);
    // Locally its signal may come before its job. Else the backlog ends after two of them.
    await eventually(() => run.child.exitCode !== null || worker.pids('signal').length >= 3, 60_000);
    worker.deploy('good');
    expect(await run.exited, run.stdout + run.stderr).toBe(0);
    expect([await server.states(), worker.lost()]).toEqual([['RUNNING', 'STOPPED'], []]);
    expect(worker.pids('boot').filter(isAlive)).toEqual([oldPids[0]]);
    expect(worker.pids('signal')).toEqual([...new Set(worker.pids('signal'))]);
  });

  test('when every successor is busy, the stop fails and the slot keeps running', async () => {
    const { server, worker } = await startPool({ seconds: 1.2 });
    worker.deploy('eager');
    const { code, stderr } = await hivetop([...scaleTo(server.farUrl, 1), '--yes']);
    expect([code, stderr]).toEqual([1, expect.stringContaining('is still running')]);
    expect([(await server.pids()).every(isAlive), worker.lost()]).toEqual([true, []]);
  });

  test.each([
    ['url', 'good', undefined],
    ['url', 'eager', undefined],
    ['url', 'good', inShell],
    ['farUrl', 'good', undefined],
  ])('with startsecs=0 a slot is stopped, and stopwaitsecs cuts no job (%s, %s) %#', async (url, kind, wrap) => {
    const { server, worker, oldPids } = await startPool({ seconds: 2 }, { startsecs: 0 }, wrap);
    worker.deploy(kind);
    const run = startHivetop([...scaleTo(server[url], 1), '--yes']);
    await eventually(() => run.child.exitCode !== null || worker.pids('signal').length >= 3, 60_000);
    worker.deploy('good');
    expect(await run.exited, run.stdout + run.stderr).toBe(0);
    expect([await server.states(), worker.lost()]).toEqual([['RUNNING', 'STOPPED'], []]);
    expect(worker.pids('boot').filter(isAlive)).toEqual([oldPids[0]]);
    expect(server.log()).not.toContain('SIGKILL');
  });

  test('a slot that keeps failing to start is stopped between two tries', async () => {
    const server = await startSupervisord({ work: { command: 'false', autostart: false, startretries: 100 } });
    await server.call('startProcess', 'work', false);
    await eventually(async () => (await server.states())[0] === 'BACKOFF');
    await succeeds(...scaleTo(server.url, 0), '--allow-downtime');
    expect(await server.states()).toEqual(['STOPPED']);
  });

  test('scale refuses to pass numprocs, to empty a service, or to mix programs', async () => {
    const sleeper = { command: 'sleep 1000' };
    const server = await startSupervisord(
      { work: { ...sleeper, numprocs: 2 }, a: sleeper, b: sleeper },
      { extra: '[group:mixed]\nprograms=a,b\n' },
    );
    for (const [args, reason] of [
      [scaleTo(server.url, 3), 'raise numprocs'],
      [scaleTo(server.url, 0), '--allow-downtime'],
      [['scale', server.url, '--service', 'mixed', '--count', '1'], 'different programs'],
    ]) {
      const { code, stderr } = await hivetop([...args, '--yes']);
      expect([code, stderr]).toEqual([2, expect.stringContaining(reason)]);
    }
    expect(new Set(await server.states())).toEqual(new Set(['RUNNING']));
  });

  test('one worker is stopped and started', async () => {
    const { server, worker, oldPids } = await startPool({ seconds: 2 });
    await succeeds('worker', 'stop', server.url, '--pid', String(oldPids[0]));
    expect([await server.states(), worker.lost()]).toEqual([['STOPPED', 'RUNNING'], []]);
    await succeeds('worker', 'start', server.url, '--service', 'work');
    expect(await server.states()).toEqual(['RUNNING', 'RUNNING']);
  });

  test('kill takes the children too, and is no crash', async () => {
    const { server, oldPids, oldSlotPids } = await startPool({ seconds: 600 }, {}, inShell);
    await succeeds('worker', 'kill', server.url, '--pid', String(oldSlotPids[0]));
    expect(oldPids.map(isAlive)).toEqual([false, true]);
    await eventually(async () => (await server.states())[0] === 'RUNNING');
  });

  test('a start that does not last fails', async () => {
    const server = await startSupervisord({
      broken: { command: 'sh -c "exit 3"', autostart: false },
      missing: { command: '/no/such/program', autostart: false },
    });
    for (const [service, reason] of [
      ['broken', /did not (stay up|start)/],
      ['missing', /command was not found/],
    ]) {
      const { code, stderr } = await hivetop(['worker', 'start', server.url, '--service', service, '--yes']);
      expect([code, stderr]).toEqual([1, expect.stringMatching(reason)]);
    }
  });
});
