import { readFileSync } from 'node:fs';
import { beforeAll, describe, test, vi } from 'vitest';
import { inGuest } from '../matrix/guest.ts';
import { hivetop, jsonLines, startHivetop, topJson } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { startRedis } from '../support/servers.ts';
import { sidekiqApp } from '../support/sidekiq.ts';
import { guest } from '../test-host/guest.ts';
import { execLine, guestSshPort, keepWorkers, patienceMs, systemManager, uniqueName, userManager } from './support.ts';

vi.setConfig({ maxConcurrency: 3 });

let system;
let user;
beforeAll(async () => {
  system = systemManager();
  user = await userManager();
});

const perl = (script, ...args) => execLine(['perl', '-e', script, ...args]);

describe.concurrent('systemd', () => {
  test("shows a template's instances as one service, and never their environment", async (context) => {
    const { expect, onTestFinished } = context;
    const settings = { ExecStart: 'perl worker.pl --token=hunter2', Environment: 'TOKEN=hunter2' };
    const app = await keepWorkers(system, settings);
    onTestFinished(app.end);
    const fleet = await topJson(app.url());
    expect(fleet.services).toMatchObject([{ name: app.name, workers: 2, expectedWorkers: 2 }]);
    const usage = { cpuPercent: expect.any(Number), memoryBytes: expect.any(Number) };
    expect(fleet.workers).toMatchObject(
      ['1', '2'].map((pool) => ({ pool, host: 'guest', state: 'running', ...usage })),
    );
    expect(fleet.workers.map(({ pid }) => pid).sort()).toEqual(app.old.toSorted());
    const logs = await hivetop(['logs', app.url(), '--json']);
    expect(logs.stdout).toContain('begin');
    expect(JSON.stringify([fleet, logs])).not.toContain('hunter2');
  });

  test.for([
    ['an error', { ExecStart: perl('exit 3') }, /exit 3/],
    ['a lack of memory', { ExecStart: perl('$x = "a" x shift', '1e8'), MemoryMax: '4M' }, /out of memory/],
  ])('names %s as the reason for a crash', async ([, settings, reason], { expect }) => {
    const unit = await system.keep(uniqueName('mail'), settings);
    await eventually(() => system.systemctl(`is-failed ${unit.name}`), patienceMs);
    const { workers, findings } = await topJson(unit.url());
    expect(workers).toMatchObject([{ state: 'failed', reason: expect.stringMatching(reason) }]);
    expect(findings).not.toEqual([]);
  });

  test('gives each line once, across a restart, a new instance and a lost link', async (context) => {
    const app = await keepWorkers(system, { seconds: 0.5, count: 1, TimeoutStopSec: 60 });
    context.onTestFinished(app.end);
    const proxy = await startProxy(guestSshPort());
    const url = app.url({ ssh: `guest:${proxy.port}` });
    const run = startHivetop(['logs', url, '--follow', '--json', '-n', '10000']);
    const shown = () => jsonLines(run.stdout.replace(/[^\n]*$/, '')).map(({ message }) => message);
    const writers = () => new Set(shown().map((line) => /\d+/.exec(line)[0])).size;
    await eventually(() => writers() === 1, patienceMs);
    await system.systemctl(`restart ${app.name}@1 ${app.name}@2`);
    await eventually(() => writers() === 3, patienceMs);
    proxy.dropConnections();
    await system.systemctl(`restart ${app.name}@3`);
    await eventually(() => writers() === 4, patienceMs);
    await system.systemctl(`stop '${app.name}@*'`);
    const { jobs } = await app.look();
    const printed = [...jobs('begin').map((job) => `begin ${job}`), ...jobs('end').map((job) => `finished ${job}`)];
    await eventually(() => shown().length >= printed.length, patienceMs).catch(() => {});
    context.expect(shown().sort(), run.stderr).toEqual(printed.sort());
    await run.kill();
  });

  test('says in one line that there is no such unit', async ({ expect }) => {
    const { code, stderr } = await hivetop(['top', '--json', system.urlOf('no-such-unit')]);
    expect([code, stderr]).toEqual([3, expect.stringMatching(/^.*no service matches no-such-unit.*\n$/)]);
  });

  test('shows a user with no rights the workers, and says what else it takes', async (context) => {
    const { expect, onTestFinished } = context;
    const app = await keepWorkers(system, { Restart: 'on-failure' });
    onTestFinished(app.end);
    const url = app.url({ ssh: `${user.user}@guest` });
    expect((await topJson(url)).services).toMatchObject([{ workers: 2 }]);
    expect((await hivetop(['logs', url])).stderr).toContain('systemd-journal');
    const { code, stdout, stderr } = await hivetop(['restart', url, '--service', app.name, '--yes']);
    expect([code, stdout + stderr]).toEqual([expect.toBeOneOf([1, 3]), expect.stringContaining('denied access')]);
    expect((await app.look()).living).toEqual(app.old);
  });
});

test('a real Sidekiq under systemd is one row with jobs, CPU, logs and a restart', async ({ expect }) => {
  const redis = await startRedis();
  const app = sidekiqApp(redis);
  const port = await guest.share(redis.port);
  const code = readFileSync(new URL('../support/sidekiq-app.rb', import.meta.url), 'utf8');
  const folder = await inGuest.makeFolder({ 'app.rb': code, ledger: '' });
  const unit = await system.keep(uniqueName('shop'), {
    Type: 'notify',
    ExecStart: `sidekiq -r ${folder}/app.rb -e production -c 2 -t 1`,
    Environment: `REDIS_URL=redis://127.0.0.1:${port} LEDGER_FILE=${folder}/ledger DEPLOY_FILE=${folder}/deploy`,
    Restart: 'always',
    TimeoutStartSec: 'infinity',
    TimeoutStopSec: 1,
  });
  const [{ pid }] = await eventually(async () => (await app.processes()).length > 0 && app.processes(), patienceMs);
  const feed = app.feed(0.5, { seconds: 3 });
  await eventually(async () => (await app.client.get('stat:processed')) > 0, patienceMs);
  const sources = [redis.url, unit.url()];

  const { workers } = await topJson(...sources);
  expect(workers).toMatchObject([
    { service: unit.name, pid, cpuPercent: expect.any(Number), busy: expect.any(Number) },
  ]);
  expect(workers[0].systems.toSorted()).toEqual(['Sidekiq', 'systemd']);
  expect(jsonLines((await hivetop(['logs', ...sources, '--json'])).stdout)).toContainEqual(
    expect.objectContaining({ service: unit.name, pid, message: expect.stringContaining('WorkJob') }),
  );

  const flags = ['--service', unit.name, '--yes', '--allow-downtime', '--watch', '0', '--timeout', '120'];
  const restart = await hivetop(['restart', ...sources, ...flags]);
  expect(restart.code, restart.stdout + restart.stderr).toBe(0);
  await feed.stop();
  const ledger = await guest.sh(`cat ${folder}/ledger`);
  const ofOld = (event) => ledger.match(new RegExp(`(?<=^${event} )\\d+(?= ${pid}$)`, 'gm')).sort();
  expect(ofOld('done')).toEqual(ofOld('start'));
});
