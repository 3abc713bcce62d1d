import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hivetop, topJson } from '../support/cli.ts';
import { eventually, onCleanup, tempDir } from '../support/processes.ts';
import {
  expectReplaced,
  isAlive,
  ledgerWorker,
  restartArgs,
  startPool,
  startSupervisord,
} from '../support/supervisord.ts';

const asGroup = { stopasgroup: true, killasgroup: true };

async function expectDone(args) {
  const { code, stdout, stderr } = await hivetop(args);
  expect(code, stdout + stderr).toBe(0);
}

async function expectRefused({ server, worker, oldSlotPids }, args, reason) {
  const { code, stdout, stderr } = await hivetop(args);
  expect([code, stdout + stderr]).toEqual([2, expect.stringContaining(reason)]);
  expect([await server.pids('work'), worker.pids('signal')]).toEqual([oldSlotPids, []]);
}

function behindNpm(command) {
  const dir = tempDir();
  writeFileSync(join(dir, 'package.json'), JSON.stringify({ scripts: { start: command } }));
  return `npm start --no-update-notifier --prefix ${dir}`;
}

function behindParent(command) {
  const script = join(tempDir(), 'parent.pl');
  writeFileSync(script, `exec qw(${command}) unless fork; $SIG{TERM} = sub { exit }; sleep 1 while 1;`);
  return `perl ${script}`;
}

/** Ignores TERM until the file `gate` exists. */
function bootingUntil(gate, worker) {
  const boot = `$SIG{TERM} = 'IGNORE'; mkdir '${gate}.waiting'; select undef, undef, undef, 0.05 until -e '${gate}'`;
  return `perl -e "${boot}; exec @ARGV" ${worker.command}`;
}

describe.concurrent('the stop signal', () => {
  test.each([
    ['npm start', asGroup, behindNpm, 'behind npm'],
    ['a parent that exits on TERM', asGroup, behindParent, 'stopasgroup'],
    ['bash -c with INT', { stopsignal: 'INT' }, (command) => `bash -c "${command}; true"`, 'put exec before'],
  ])('reaches the worker behind %s once, and from afar is refused', async (_, config, wrap, reason) => {
    const pool = await startPool({ seconds: 2 }, config, wrap);
    await expectRefused(pool, restartArgs(pool.server.farUrl), reason);
    await expectDone(restartArgs(pool.server.url, '--assume-drains', '--pool', 'work_00'));
    const { worker, oldPids } = pool;
    expect([worker.pids('signal'), worker.pids('exit'), worker.lost()]).toEqual([[oldPids[0]], [oldPids[0]], []]);
    expect(worker.pids('boot').filter(isAlive)).toHaveLength(2);
  });

  test("is not guessed when another program's settings overflow the reply", async () => {
    const worker = ledgerWorker();
    const server = await startSupervisord({
      work: { command: worker.command, numprocs: 2, stopsignal: 'QUIT' },
      big: { command: 'sleep 1000', stdout_logfile_maxbytes: '2GB' },
    });
    const pool = { server, worker, oldSlotPids: await server.pids('work') };
    const args = ['--yes', '--service', 'work', '--assume-drains'];
    for (const url of [server.url, server.farUrl]) {
      await expectRefused(pool, ['restart', url, ...args], 'stop signal is not known');
      await expectRefused(pool, ['scale', url, ...args, '--count', '1'], 'stop signal is not known');
    }
    await expectRefused(pool, ['restart', `${server.farUrl}&stopsignal=QUIT`, ...args], 'on that machine');
    const { stdout } = await hivetop(['restart', `${server.url}?stopsignal=QUIT`, ...args, '--dry-run']);
    expect(stdout).toContain('send QUIT');
  });

  test('is not taken from settings that were reread and are not in force', async () => {
    const pool = await startPool({}, { stopsignal: 'QUIT' });
    const { server, worker } = pool;
    server.configure({ work: { command: worker.command, numprocs: 2, autorestart: true, stopsignal: 'USR1' } });
    await server.ctl('reread');
    await expectRefused(pool, restartArgs(server.url, '--assume-drains'), 'supervisorctl update has not been run');
    await expectDone(restartArgs(`${server.url}?stopsignal=QUIT`));
    await expectReplaced(pool);
  });

  test('reaches a worker that ignored it while booting', async () => {
    const worker = ledgerWorker();
    const gate = join(tempDir(), 'booted');
    const server = await startSupervisord({
      work: { command: bootingUntil(gate, worker), autorestart: true },
    });
    const [pid] = await server.pids();
    const args = restartArgs(server.url, '--allow-downtime', '--assume-drains');
    expect((await hivetop([...args, '--timeout', '1'])).code).toBe(1);
    writeFileSync(gate, '');
    await eventually(() => worker.pids('start').length > 0);
    await expectDone(args);
    expect([worker.pids('signal'), worker.lost()]).toEqual([[pid], []]);
  });

  test('is sent again from afar to a worker that was starting', async () => {
    const worker = ledgerWorker();
    const gate = join(tempDir(), 'booted');
    const work = { command: bootingUntil(gate, worker), autostart: false, startsecs: 600, stopwaitsecs: 1 };
    const server = await startSupervisord({ work });
    await server.call('startProcess', 'work', false);
    await eventually(() => existsSync(`${gate}.waiting`));
    const args = restartArgs(server.farUrl, '--allow-downtime', '--timeout', '2');
    expect((await hivetop(args)).code).toBe(1);
    writeFileSync(gate, '');
    const [pid] = await eventually(() => worker.pids('start').length > 0 && worker.pids('start'));
    await hivetop(args);
    expect([worker.pids('signal'), worker.pids('exit')]).toEqual([[pid], [pid]]);
  });

  test('that was sent to one daemon says nothing of its replica', async () => {
    const { server, worker } = await startPool({ seconds: 600 });
    // The same daemon on another port has the same names, pids and start times.
    const replica = createServer(async (request, response) => {
      const body = Buffer.concat(await request.toArray());
      response.end(await (await fetch(`http://127.0.0.1:${server.port}/RPC2`, { method: 'POST', body })).text());
    }).listen(0, '127.0.0.1');
    await once(replica, 'listening');
    onCleanup(() => replica.close());
    await hivetop(restartArgs(server.farUrl, '--pool', 'work_00', '--timeout', '1'));
    expect(worker.pids('signal')).toHaveLength(1);
    const states = async (url) => (await topJson(url, '--window', '0')).workers.map(({ state }) => state);
    expect(await states(server.farUrl)).toEqual(['draining', 'running']);
    expect(await states(`supervisor://127.0.0.1:${replica.address().port}?host=far-2`)).toEqual(['running', 'running']);
  });

  test('is not sent to the only process of a program in a group', async () => {
    const worker = ledgerWorker();
    const server = await startSupervisord(
      { web: { command: worker.command }, mail: { command: worker.command, numprocs: 2 } },
      { extra: '[group:work]\nprograms=web,mail\n' },
    );
    await expectRefused({ server, worker, oldSlotPids: await server.pids() }, restartArgs(server.url), 'web of work');
  });

  test('that cuts a job stops the rollout, which says so', async () => {
    const command = 'perl -le "$| = 1; print q(begin); sleep 600"';
    const server = await startSupervisord({ work: { command, numprocs: 2, autorestart: true } });
    const before = await server.pids();
    const { code, stdout, stderr } = await hivetop(restartArgs(`${server.farUrl}&start=^begin&ok=^done`));
    expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('a job was cut')]);
    expect(before.map(isAlive)).toEqual([false, true]);
  });
});
