import { hostname } from 'node:os';
import { beforeAll, describe, expect, test } from 'vitest';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { links, startProxy } from '../support/proxy.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';
import { processesUnder, startSshd } from '../support/sshd.ts';
import { expectReplaced, isAlive, restartArgs, startPool, startSupervisord } from '../support/supervisord.ts';
import { spy } from './spy.ts';

let sshd;

beforeAll(async () => {
  sshd = await startSshd();
});

const behindShell = (command) => `bash -c "cd / && ${command}; echo bye"`;

describe.concurrent('Supervisord through SSH', () => {
  test('has CPU, memory, rates and logs, and no process or log file is looked up here', async () => {
    const { server } = await startPool({ seconds: 0.05 }, {}, behindShell);
    const url = `supervisor://${server.socket}?ok=^finished`;
    const [here, there] = [spy(server.dir), spy(server.dir)];
    await hivetop(['top', '--json', url], { env: here.env });
    expect(here.touched()).toEqual(
      expect.arrayContaining([expect.stringMatching(/^\/proc\/\d/), expect.stringMatching(/stdout/)]),
    );

    const run = (...args) => hivetop([...args, '--json', url, '--ssh', sshd.host], { env: there.env });
    const figures = {
      host: hostname(),
      cpuPercent: expect.any(Number),
      memoryBytes: expect.any(Number),
      jobsPerSec: expect.any(Number),
    };
    expect(JSON.parse((await run('top')).stdout).workers).toMatchObject([figures, figures]);
    expect(jsonLines((await run('logs', '-n', '5')).stdout)).toMatchObject(Array(5).fill({ service: 'work' }));
    expect(there.touched()).toEqual([]);
  });

  test('restarts workers behind a shell over a slow link, cuts no job, and leaves nothing there', async () => {
    const own = await startSshd();
    const host = own.alias({ Port: (await startProxy(own.port, links['30 ms'])).port });
    const pool = await startPool({ seconds: 3 }, {}, behindShell);
    const { env, touched } = spy(pool.server.dir);
    const { code, stdout, stderr } = await hivetop(restartArgs(pool.server.url, '--ssh', host), { env });
    expect([code, touched(), own.logins()], stdout + stderr).toEqual([0, [], 1]);
    await expectReplaced(pool);
    await eventually(() => processesUnder(own).length === 0);
  });

  test('goes on with a restart after the login was cut, and signals nobody twice', async () => {
    const proxy = await startProxy(sshd.port);
    const pool = await startPool({ seconds: 3 }, {}, behindShell);
    const run = startHivetop(restartArgs(pool.server.url, '--ssh', sshd.alias({ Port: proxy.port })));
    await eventually(() => pool.worker.pids('signal').length > 0, 60_000);
    proxy.dropConnections();
    expect(await run.exited, run.stdout + run.stderr).toBe(0);
    await expectReplaced(pool);
    expect(pool.worker.pids('signal').sort()).toEqual(pool.oldPids.toSorted());
  });

  test('stops and kills a worker with its children', async () => {
    const { server, worker, oldPids } = await startPool({ seconds: 2 }, {}, behindShell);
    const act = (verb, pool) =>
      hivetop(['worker', verb, server.url, '--pool', pool, '--yes', '--allow-downtime', '--ssh', sshd.host]);
    const stopped = await act('stop', 'work_00');
    expect([stopped.code, await server.states(), worker.lost()], stopped.stderr).toEqual([
      0,
      ['STOPPED', 'RUNNING'],
      [],
    ]);
    const killed = await act('kill', 'work_01');
    expect([killed.code, oldPids.filter(isAlive)], killed.stderr).toEqual([0, []]);
  });

  test('with no shell, it is watched as any far one is, and a wrapped worker is not restarted', async () => {
    const { host } = await startSshd(['ForceCommand /usr/sbin/nologin']);
    const { server, worker } = await startPool({}, {}, behindShell);
    const { env, touched } = spy(server.dir);
    const { stdout } = await hivetop(['top', '--json', `supervisor://${server.socket}?ssh=${host}`], { env });
    expect(JSON.parse(stdout).workers).toMatchObject(Array(2).fill({ host, state: 'running', cpuPercent: null }));
    const refused = await hivetop(restartArgs(server.url, '--ssh', host, '--assume-drains'), { env });
    expect([refused.code, refused.stderr, worker.pids('signal'), touched()]).toEqual([
      2,
      expect.stringContaining('behind'),
      [],
      [],
    ]);
  });

  test('and Sidekiq are one row, with jobs and CPU', async () => {
    const redis = await startRedis();
    const app = sidekiqApp(redis);
    const server = await startSupervisord(
      { shop: { command: behindShell(app.command().join(' ')) } },
      { env: app.env },
    );
    app.feed(5);
    await eventually(async () => (await app.processes()).length > 0, 60_000);
    const { workers } = await topJson(redis.url, server.url, '--ssh', sshd.host);
    expect(workers).toMatchObject([{ service: 'shop', cpuPercent: expect.any(Number) }]);
    expect(workers[0].systems.toSorted()).toEqual(['Sidekiq', 'Supervisord']);
  });
});
