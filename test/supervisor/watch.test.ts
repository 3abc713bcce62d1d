import { once } from 'node:events';
import { chmodSync, cpSync } from 'node:fs';
import { createServer } from 'node:http';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { startBeanstalkd } from '../support/beanstalkd.ts';
import { hivetop, hivetopBin, topJson } from '../support/cli.ts';
import { eventually, freePort, onCleanup, start, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { ledgerWorker, startSupervisord, watch } from '../support/supervisord.ts';

const named = (rows, name) => rows.find((row) => row.name === name);
const workersOf = (top, service) => top.workers.filter((worker) => worker.service === service);

describe('a daemon with programs in every state', () => {
  let server;
  beforeAll(async () => {
    server = await startSupervisord(
      {
        mail: { command: `${ledgerWorker().command} --token=s3cret`, numprocs: 2 },
        spin: { command: `perl -e "$x = 'x' x 40e6; while (1) { for (1..2e5) {} select undef, undef, undef, 0.05 }"` },
        broken: { command: 'sh -c "exit 3"', startretries: 0 },
        missing: { command: '/no/such/program', startretries: 0 },
        spare: { command: 'sleep 1000', autostart: false },
        migrate: { command: 'true', startsecs: 0, autorestart: false },
        '007': { command: 'sleep 1000' },
      },
      // Its log is stamped in local time.
      { env: { TZ: 'Asia/Kathmandu' } },
    );
  });

  test.each(['port', 'socket'])('groups are services and processes are workers, over its %s', async (way) => {
    const top = await topJson(way === 'port' ? server.url : `supervisor://${server.socket}`);
    expect(Object.fromEntries(top.services.map(({ name, workers }) => [name, workers]))).toEqual({
      '007': 1,
      broken: 0,
      mail: 2,
      migrate: 0,
      missing: 0,
      spare: 0,
      spin: 1,
    });
    expect(workersOf(top, 'mail').map(({ host, pool, pid, state }) => [host, pool, pid, state])).toEqual(
      (await server.slots('mail')).map(({ name, pid }) => [hostname(), name, pid, 'running']),
    );
    expect(named(top.services, 'mail')).toMatchObject({ jobsPerSec: null, errorsPerSec: null, loadPercent: null });
    expect(named(top.services, 'spin').cpuPercent).toBeGreaterThan(1);
    expect(named(top.services, 'spin').memoryBytes).toBeGreaterThan(40e6);
    expect(JSON.stringify(top)).not.toContain('s3cret');
  });

  test('a slot that is down says why, and only a failure is a finding', async () => {
    const snapshot = await watch(server.url);
    const conditions = snapshot().workers.map(({ service, state, reason }) => [service, `${state}: ${reason}`]);
    expect(Object.fromEntries(conditions)).toMatchObject({
      broken: 'failed: FATAL: exited too quickly (exit status 3)',
      missing: "failed: FATAL: can't find command '/no/such/program'",
      spare: 'stopped: not started',
      migrate: 'stopped: EXITED: exit status 0',
    });
    const { code, stdout } = await hivetop(['check', server.url]);
    expect(code).toBe(1);
    expect(stdout).toMatch(/broken.*exit status 3/);
    expect(stdout).not.toMatch(/^(?:spare|migrate|mail)/m);
  });

  test('uptime is that of the process', async () => {
    const snapshot = await watch(server.url);
    for (const { pid, start: second } of await server.slots('mail')) {
      expect(Math.abs(snapshot().workers.find((row) => row.pid === pid).startedAt - second * 1000)).toBeLessThan(1500);
    }
  });

  test('on another machine, CPU and memory are unknown', async () => {
    const top = await topJson(server.farUrl);
    expect(workersOf(top, 'spin')).toMatchObject([{ host: 'far-1', cpuPercent: null, memoryBytes: null }]);
  });

  test('a source that is frozen does not hold it up', async () => {
    const frozen = await startSupervisord({ other: { command: 'sleep 1000', startsecs: 0 } });
    frozen.signal('SIGSTOP');
    const snapshot = await watch([frozen.url, server.url], { until: ({ workers }) => workers.length > 0 });
    expect(snapshot().sources.map(({ state }) => state)).toEqual(['connecting', 'connected']);
    const { code, stdout, stderr } = await hivetop(['top', '--json', frozen.url, server.url]);
    expect([code, stderr]).toEqual([3, expect.stringContaining('no answer')]);
    expect(named(JSON.parse(stdout).services, 'mail').workers).toBe(2);
  });
});

test('a large daemon, which is listed only when its log has moved, still shows each change', async () => {
  const server = await startSupervisord({ many: { command: 'sleep 1000', numprocs: 40, startsecs: 0 } });
  const snapshot = await watch(server.url);
  await server.call('stopProcess', 'many:many_07');
  await eventually(() => snapshot().services[0].workerCount === 39);
  server.configure({ added: { command: 'sleep 1000', autostart: false } });
  await server.ctl('update', 'added');
  await eventually(() => named(snapshot().services, 'added'));
});

test('a single look shows the commands without the settings, and an action that follows has them', async () => {
  const worker = ledgerWorker();
  const server = await startSupervisord({
    work: { command: `${worker.command} s3cret`, numprocs: 2, stopsignal: 'QUIT' },
  });
  const { workers } = await topJson(server.url, '--window', '0');
  expect(workers.map(({ facts }) => facts.Command)).toEqual(['perl …', 'perl …']);
  for (const action of [['restart'], ['worker', 'stop'], ['scale', '--count', '1']]) {
    const { stdout } = await hivetop([...action, server.url, '--service', 'work', '--dry-run']);
    expect(stdout).toContain('send QUIT');
  }
});

describe('crashes', () => {
  const programs = {
    flaky: { command: 'sh -c "sleep 0.3; exit 7"', startsecs: 0, autorestart: true },
    recycled: { command: 'sleep 0.3', startsecs: 0, autorestart: true },
  };

  test('a loop that Supervisord shows as RUNNING is found at the first look, and clean exits are not', async () => {
    const server = await startSupervisord(programs, { env: { TZ: 'America/St_Johns' } });
    await eventually(() => server.log().split('exit status 7').length > 4);
    const { code, stdout } = await hivetop(['check', server.url]);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/flaky.*exit status 7/)]);
    const snapshot = await watch(server.url);
    const restarts = () =>
      Number(named(snapshot().services, 'recycled').workers[0].parts[0].worker.facts['Restarts seen']);
    await eventually(() => restarts() >= 2);
    expect(named(snapshot().services, 'recycled').crashes).toEqual([]);
    expect(Date.now() - named(snapshot().services, 'flaky').crashes.at(-1).at).toBeLessThan(10_000);
  });

  test('a loop is found by watching when the daemon keeps no log', async () => {
    const flaky = { ...programs.flaky, command: 'sh -c "sleep 1.5; exit 7"' };
    const server = await startSupervisord({ flaky }, { daemon: { logfile: '/dev/null', logfile_maxbytes: 0 } });
    const snapshot = await watch(server.url);
    await eventually(() => snapshot().services[0].state === 'crashing', 40_000);
    expect(snapshot().services[0].crashes[0].reason).toMatch(/cause unknown|exit status 7/);
  });
});

describe('rates from output', () => {
  const query = 'ok=^finished&fail=^failed&start=^begin';

  test.each(['url', 'farUrl'])('agree with the ledger, for own and shared files (%s)', async (url) => {
    const [own, shared] = [
      ledgerWorker({ seconds: 0.05, failEvery: 4 }),
      ledgerWorker({ seconds: 0.05, failEvery: 4 }),
    ];
    const server = await startSupervisord({
      own: { command: own.command, numprocs: 2 },
      shared: {
        command: shared.command,
        numprocs: 2,
        redirect_stderr: true,
        stdout_logfile: join(tempDir(), 'all.log'),
      },
      web: { command: 'sh -c "while sleep 0.2; do echo GET /; done"' },
    });
    const [began, before] = [performance.now(), [own, shared].map((worker) => worker.pids('done').length)];
    const top = await topJson(`${server[url]}${url === 'url' ? '?' : '&'}${query}`, '--window', '3');
    for (const [at, [name, worker]] of Object.entries({ own, shared }).entries()) {
      const truth = ((worker.pids('done').length - before[at]) * 1000) / (performance.now() - began);
      const { jobsPerSec, errorsPerSec } = named(top.services, name);
      expect(Math.abs(jobsPerSec / truth - 1)).toBeLessThan(0.2);
      expect(errorsPerSec / jobsPerSec).toBeCloseTo(0.25, 1);
    }
    expect(workersOf(top, 'own').map(({ jobsPerSec }) => jobsPerSec > 0)).toEqual([true, true]);
    expect(named(top.services, 'own').loadPercent).toBeGreaterThan(50);
    expect(workersOf(top, 'shared').map(({ jobsPerSec }) => jobsPerSec)).toEqual([null, null]);
    expect(named(top.services, 'web')).toMatchObject({ jobsPerSec: null, errorsPerSec: null });
  });
});

describe('one clear line', () => {
  async function complaint(url, code = 3) {
    const result = await hivetop(['top', '--json', url]);
    expect([result.code, result.stderr.trimEnd().split('\n').length], result.stderr).toEqual([code, 1]);
    return result.stdout + result.stderr;
  }

  test('for a wrong or missing password, which is never shown', async () => {
    const auth = { username: 'ops', password: 'p@ss/wörd' };
    const { port, socket } = await startSupervisord({ idle: { command: 'sleep 1000', startsecs: 0 } }, { auth });
    for (const place of [`127.0.0.1:${port}`, socket]) {
      const top = await topJson(`supervisor://ops:p@ss/wörd@${place}`, '--window', '0');
      expect([top.workers.length, JSON.stringify(top).includes('wörd')]).toEqual([1, false]);
      const wrong = await complaint(`supervisor://ops:hunter2@${place}`);
      expect(wrong).toContain('wrong user or password');
      expect(wrong).not.toContain('hunter2');
      expect(await complaint(`supervisor://${place}`)).toContain('needs a user and password');
    }
  });

  test('for a socket without permission', async () => {
    const server = await startSupervisord({});
    chmodSync(server.socket, 0);
    // No mode keeps root out, so root runs a copy of the program as nobody.
    const copy = tempDir();
    for (const part of ['bin', 'dist', 'package.json']) {
      cpSync(join(dirname(hivetopBin), '..', part), join(copy, part), { recursive: true });
    }
    chmodSync(copy, 0o755);
    const user = process.getuid() === 0 ? { uid: 65_534, gid: 65_534 } : {};
    const args = [join(copy, 'bin/hivetop.js'), 'top', '--json', `supervisor://${server.socket}`];
    const run = start(process.execPath, args, {
      ...user,
      cwd: copy,
      env: { HOME: copy, XDG_CONFIG_HOME: copy, XDG_STATE_HOME: copy },
    });
    await once(run.child, 'close');
    expect([await run.exited, run.stderr]).toEqual([
      3,
      expect.stringMatching(/^.*permission denied on the socket.*\n$/),
    ]);
  });

  test('for the wrong kind of server, or none', async () => {
    const web = createServer((_, response) => response.end('<html>hello</html>')).listen(0, '127.0.0.1');
    await once(web, 'listening');
    onCleanup(() => web.close());
    for (const { port } of [await startRedis(), await startBeanstalkd(), web.address()]) {
      expect(await complaint(`supervisor://127.0.0.1:${port}`)).toContain("Supervisord's HTTP interface");
    }
    expect(await complaint(`supervisor://127.0.0.1:${await freePort()}`)).toContain('connection refused');
    expect(await complaint(`supervisor://${tempDir()}/none.sock`)).toContain('no such socket');
  });

  test('for a bad URL', async () => {
    const url = `supervisor://127.0.0.1:${await freePort()}`;
    expect(await complaint(`${url}?ok=(`, 2)).toContain('the ok pattern');
    expect(await complaint(`${url}?fial=x`, 2)).toContain('did you mean fail');
    expect(await complaint(`${url}?ok=`, 2)).toContain('ok= is empty');
    expect(await complaint('supervisor://', 2)).toContain('name one server');
  });
});
