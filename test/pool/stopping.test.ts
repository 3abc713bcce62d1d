import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, test, vi } from 'vitest';
import { hivetop, hivetopBin, topJson } from '../support/cli.ts';
import { eventually, start, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { isAlive, startRun } from './support.ts';

vi.setConfig({ maxConcurrency: 8 });

let url;
beforeAll(async () => {
  ({ url } = await startRedis());
});

/** A folder with these files, and a ledger in which workers note "begin" and "end". */
function makeApp(files) {
  const cwd = tempDir();
  for (const [name, text] of Object.entries({ ledger: '', ...files }))
    writeFileSync(join(cwd, name), text, { mode: 0o755 });
  const count = (word) => readFileSync(join(cwd, 'ledger'), 'utf8').split(word).length - 1;
  return { cwd, count, inHand: () => count('begin') - count('end') };
}

const note = `sub note { open my $f, '>>', 'ledger'; print $f "@_\\n" } use Time::HiRes qw(time sleep);
  sub spend { my $until = time + shift; sleep 0.02 while time < $until }`;
const draining = (seconds, signal = 'TERM') =>
  `${note} $SIG{${signal}} = sub { $stop = 1 }; until ($stop) { note 'begin'; spend ${seconds}; print "x" x 200000, "\\n"; note 'end' }`;

const nodeWorker = (onStop) => `
  const note = (word) => require('fs').appendFileSync('ledger', word + '\\n');
  let stopping = false;
  ${onStop}
  (async () => {
    while (!stopping) {
      note('begin');
      console.log('started');
      await new Promise((resolve) => setTimeout(resolve, 1500));
      note('end');
      console.log('done');
    }
  })();`;

async function startService(name, app, flags, command) {
  const run = startRun(['--name', name, '--to', url, '--cwd', app.cwd, '--settle', '0.5', ...flags, '--', ...command]);
  await eventually(
    async () => app.count('begin') > 1 && (await topJson(url, '-c', name)).workers[0].cpuPercent !== null,
    60_000,
  );
  const restart = async (...more) => {
    const { code, stdout, stderr } = await hivetop(['restart', url, '-c', name, '-y', '--watch', '0', ...more]);
    return [code, stdout + stderr];
  };
  return Object.assign(run, { restart });
}

async function shutDown(run) {
  run.signal('SIGTERM');
  return run.exited;
}

describe.concurrent('a restart', () => {
  test('of a Node worker is refused until its drain is declared', async ({ expect }) => {
    const app = makeApp({
      'w.js': nodeWorker(`process.once('SIGTERM', () => { stopping = true; });`),
      'entry.sh': `#!/bin/sh\ntrap 'kill $child' TERM\nnode w.js & child=$!\nwait\n`,
    });
    const run = await startService('undeclared', app, [], ['./entry.sh']);
    expect(await run.restart()).toEqual([2, expect.stringContaining('--assume-drains')]);
    const scale = await hivetop(['scale', url, '-c', 'undeclared', '--count', '0', '-y', '--allow-downtime']);
    expect([scale.code, scale.stderr, run.started().length]).toEqual([
      2,
      expect.stringContaining('--assume-drains'),
      1,
    ]);
    expect(await run.restart('--assume-drains')).toEqual([0, expect.any(String)]);
    expect([await shutDown(run), app.inHand()]).toEqual([0, 0]);
  });

  test('says that a job was cut when a worker declared with --drains does not', async ({ expect }) => {
    const app = makeApp({ 'w.js': nodeWorker('') });
    const flags = ['--drains', '--count', '2', '--start', 'started', '--ok', 'done'];
    const run = await startService('liar', app, flags, ['sh', '-c', 'node w.js; exit $?']);
    expect(await run.restart()).toEqual([1, expect.stringContaining('a job was cut')]);
    expect(run.started()).toHaveLength(3);
    await run.end();
  });

  test('waits for a child that finishes the job after its parent has left', async ({ expect }) => {
    const child = `${note} $SIG{TERM} = sub { $stop = 1 }; until ($stop) { print "started\\n"; note 'begin'; spend 1.5; note 'end'; print "done\\n" }`;
    const app = makeApp({ 'w.pl': child, 'p.pl': `$SIG{TERM} = sub { exit }; fork or exec 'perl w.pl'; sleep` });
    const run = await startService('parent', app, ['--start', 'started', '--ok', 'done'], ['perl', 'p.pl']);
    expect(await run.restart()).toEqual([0, expect.any(String)]);
    expect([await shutDown(run), app.inHand()]).toEqual([0, 0]);
  });

  test('with --idle spares a job that was taken and not yet printed', async ({ expect }) => {
    const app = makeApp({
      'w.pl': `${note} while (1) { print "polling\\n"; note 'begin'; spend 1; note 'end'; print "done\\n" }`,
    });
    const run = await startService(
      'silent',
      app,
      ['--idle', 'polling', '--count', '2'],
      ['sh', '-c', 'perl w.pl; true'],
    );
    expect(await run.restart()).toEqual([0, expect.stringContaining('at its idle line')]);
    expect([await shutDown(run), app.inHand()]).toEqual([0, 0]);
  });

  test('with --idle is refused where the line goes through another process', async ({ expect }) => {
    const app = makeApp({ 'w.pl': `${note} while (1) { print "polling\\n"; spend 0.3; note 'begin end' }` });
    const run = await startService('piped', app, ['--idle', 'polling', '--shell'], ['perl w.pl | cat']);
    expect(await run.restart()).toEqual([2, expect.stringContaining('no handler for TERM')]);
    expect(await shutDown(run)).toBe(0);
  });
});

describe.concurrent('a pool', () => {
  const startIn = (app, flags, ...command) =>
    startRun(['--cwd', app.cwd, ...flags, '--', ...command], { stdio: ['ignore', 'ignore', 'pipe'] });

  test('that is killed leaves its workers all the time and room to print that their jobs need', async ({ expect }) => {
    const app = makeApp({ 'w.pl': draining(36) });
    const run = startIn(app, ['--count', '2', '--shell'], 'perl w.pl | cat');
    await eventually(() => app.inHand() === 2);
    run.signal('SIGKILL');
    await eventually(() => run.living().length === 0, 60_000);
    expect([app.count('begin'), app.count('end')]).toEqual([2, 2]);
  });

  test('that is killed during a drain has no worker signalled twice', async ({ expect }) => {
    const app = makeApp({
      'w.pl': draining(6).replace('$stop = 1', `$stop = 1; note 'signal'; $SIG{TERM} = 'DEFAULT'`),
    });
    const run = startIn(app, [], 'perl', 'w.pl');
    await eventually(() => app.inHand() === 1);
    run.signal('SIGTERM');
    await eventually(() => run.stderr.includes('waiting for 1 worker'));
    run.signal('SIGKILL');
    await eventually(() => run.living().length === 0);
    expect([app.count('signal'), app.inHand()]).toEqual([1, 0]);
  });

  test('that is killed has --idle workers stopped between jobs', async ({ expect }) => {
    const app = makeApp({ 'w.pl': `${note} while (1) { print "polling\\n"; note 'begin'; spend 1; note 'end' }` });
    const run = startIn(app, ['--idle', 'polling'], 'perl', 'w.pl');
    await eventually(() => app.count('end') > 2);
    run.signal('SIGKILL');
    await eventually(() => run.living().length === 0, 60_000);
    expect(app.inHand()).toBe(0);
  });

  test('stops a compound command with INT', async ({ expect }) => {
    const app = makeApp({ 'w.pl': draining(1, 'INT') });
    const run = startIn(app, ['--shell', '--signal', 'INT'], 'cd . && perl w.pl; echo bye');
    await eventually(() => app.inHand() === 1);
    expect([await shutDown(run), app.inHand()]).toEqual([0, 0]);
  });

  test('signals a worker that ignored the signal while it booted', async ({ expect }) => {
    const app = makeApp({ 'w.pl': `$SIG{TERM} = 'IGNORE'; note('booting'); sleep 3; ${draining(0.5)}` });
    const run = startIn(app, [], 'perl', 'w.pl');
    await eventually(() => app.count('booting'));
    expect([await shutDown(run), app.inHand()]).toEqual([0, 0]);
  });

  test('under nohup runs on after HUP', async ({ expect }) => {
    const app = makeApp({ 'w.pl': draining(0.2) });
    const args = [process.execPath, hivetopBin, 'run', '--cwd', app.cwd, '--', 'perl', 'w.pl'];
    const run = start('nohup', args, { stdio: ['ignore', 'ignore', 'pipe'] });
    await eventually(() => app.count('end'));
    run.signal('SIGHUP');
    await eventually(() => run.stderr.includes('HUP is ignored'));
    const jobs = app.count('end');
    await eventually(() => app.count('end') > jobs + 5);
    expect([await shutDown(run), app.inHand()]).toEqual([0, 0]);
  });

  test.for([
    ['is interrupted', '[ -e broken ] && rm broken && kill -INT $$'],
    ['keeps failing', '[ -e broken ] && exit 1'],
  ])('with no /proc drains when ps %s', async ([, fault], { expect }) => {
    const app = makeApp({ 'w.pl': draining(1), ps: `#!/bin/sh\n${fault}\ntouch used; exec /bin/ps "$@"\n` });
    const asMac = `--import=data:text/javascript,Object.defineProperty(process,'platform',{value:'darwin'})`;
    const env = { PATH: `${app.cwd}:${process.env.PATH}`, NODE_OPTIONS: asMac };
    const run = startRun(['--shell', '--', 'perl w.pl; true'], {
      cwd: app.cwd,
      env,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    await eventually(() => existsSync(join(app.cwd, 'used')) && app.count('end') > 2);
    writeFileSync(join(app.cwd, 'broken'), '');
    run.signal('SIGINT');
    expect([await run.exited, app.inHand(), run.started().filter(isAlive)]).toEqual([130, 0, []]);
  });
});
