import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { ProcessList } from '../../src/process/process-list.ts';
import { processTable, psTable } from '../../src/process/process-table.ts';
import { signalName } from '../../src/process/signals.ts';
import { planStop } from '../../src/process/stop/plan.ts';
import { TreeStop } from '../../src/process/stop/tree-stop.ts';
import { readCommand } from '../../src/systems/profiles/command.ts';
import { eventually, start, tempDir } from '../support/processes.ts';

vi.setConfig({ maxConcurrency: 12 });

const { SIGINT, SIGTERM } = constants.signals;

/** Holds one job until a second after its first signal, then prints, which a broken pipe would end. */
const worker = String.raw`
  sub note { open my $file, '>>', 'ledger'; print $file "@_\n" }
  $| = 1;
  $SIG{$_} = sub { note @_; $stop = 1 } for qw(TERM INT QUIT);
  note 'up';
  select undef, undef, undef, 0.05 until $stop;
  select undef, undef, undef, 0.1 for 1 .. 10;
  print "done\n";
  note 'done';`;

async function launch(line, files = {}) {
  const cwd = tempDir();
  const all = { 'w.pl': worker, ledger: '', 'package.json': '{"scripts":{"start":"perl w.pl"}}', ...files };
  for (const [name, text] of Object.entries(all)) writeFileSync(join(cwd, name), text);
  if (files['entry.sh']) chmodSync(join(cwd, 'entry.sh'), 0o755);
  const top = start('sh', ['-c', `exec ${line}`], { cwd, env: { npm_config_update_notifier: 'false' } });
  const ledger = () => readFileSync(join(cwd, 'ledger'), 'utf8').trim().replaceAll('\n', ' ');
  await eventually(ledger, 60_000);
  return { pid: top.pid, ledger };
}

const finish = (stop, openTable) => eventually(() => stop.step(new ProcessList(openTable)).left.length === 0, 40_000);
const entry = (text, shell = 'sh') => ({ 'entry.sh': `#!/bin/${shell}\n${text}\n` });
const forward = `trap 'kill $child' TERM; perl w.pl & child=$!; wait`;

describe.concurrent('the worker gets one signal, finishes, and nothing is left', () => {
  test.for([
    ['perl w.pl'],
    [`sh -c 'perl w.pl; true'`],
    [`bash -c 'cd . && perl w.pl 2>&1 | tee log'`],
    [`sh -c 'perl w.pl | sed -u s/a/b/ | while read line; do echo $line; done'`],
    [`bash -c 'exec > >(perl -pe 1); perl w.pl; true'`],
    [`sh -c 'perl w.pl & tail -f /dev/null'`],
    ['./entry.sh', entry(forward)],
    [
      'bash -eo pipefail entry.sh',
      entry(`stop() {\n kill -TERM "$child"\n wait\n}\ntrap stop SIGTERM\nperl w.pl & child=$!\nwait`),
    ],
    ['./entry.sh', entry(`trap 'rm -f pid' EXIT; cd /; cd "$OLDPWD"; perl w.pl`, 'bash')],
    ['./entry.sh', entry(`trap 'rm -f pid' TERM; until true; do sleep 1; done; perl w.pl; true`)],
    [`sh -c '(trap "" TERM; sleep 5; true) & perl w.pl; true'`],
    ['npm start'],
    ['timeout 600 perl w.pl'],
    ['tini -s -g -- dumb-init env A=1 ./entry.sh', entry(forward)],
    [`tini -s -- sh -c 'npm start | cat'`],
  ])('%s %j', async ([line, files], { expect }) => {
    const { pid, ledger } = await launch(line, files);
    const plan = planStop(pid, { signal: SIGTERM });
    expect(plan).toMatchObject({ drains: 'yes', holders: [{ command: 'perl w.pl' }] });
    await finish(new TreeStop(pid, { signal: SIGTERM }));
    expect(ledger()).toBe('up TERM done');
  });

  test.for([
    ['a parent with no handler', `perl -e 'system "perl", "w.pl"'`],
    ['a parent that exits on the signal', `perl -e '$SIG{TERM} = sub { exit }; fork or exec "perl w.pl"; sleep'`],
    [
      'a parent that passes it on and exits',
      `perl -e '$SIG{TERM} = sub { kill TERM, $c; exit }; $c = fork or exec "perl w.pl"; sleep'`,
    ],
    [
      'a prefork master',
      `perl -e '$SIG{TERM} = sub { kill TERM, $c }; $c = fork or exec "perl w.pl"; 1 while wait > 0'`,
    ],
    ['a child in a session of its own', `sh -c 'setsid perl w.pl; true'`],
    ['a script that starts it again', `sh -c 'while true; do perl w.pl; sleep 3; done'`],
  ])('%s', async ([, line], { expect }) => {
    const { pid, ledger } = await launch(line);
    await finish(new TreeStop(pid, { signal: SIGTERM }));
    expect(ledger()).toBe('up TERM done');
  });

  test('with INT behind a shell', async () => {
    const { pid, ledger } = await launch(`bash -c 'perl w.pl; sleep 600'`);
    await finish(new TreeStop(pid, { signal: SIGINT }));
    expect(ledger()).toBe('up INT done');
  });

  test('with the signal that its script would pass on', async () => {
    const { pid, ledger } = await launch('./entry.sh', entry(forward.replace('kill', 'kill -s QUIT')));
    await finish(new TreeStop(pid, { signal: SIGTERM }));
    expect(ledger()).toBe('up QUIT done');
  });

  test('by ps alone', async () => {
    const { pid, ledger } = await launch(`sh -c 'npm start | tee log'`);
    await finish(new TreeStop(pid, { signal: SIGTERM }), psTable);
    expect(ledger()).toBe('up TERM done');
  });

  test('when another process carries the stop on', async () => {
    const { pid, ledger } = await launch(`sh -c 'perl w.pl; true'`);
    const first = new TreeStop(pid, { signal: SIGTERM });
    first.step();
    await finish(new TreeStop(pid, { signal: SIGTERM }, JSON.parse(JSON.stringify(first.progress))));
    expect(ledger()).toBe('up TERM done');
  });

  test('when it ignores the signal while it boots', async () => {
    const boot = `$SIG{TERM} = 'IGNORE'; note('booting'); sleep 2; $SIG{TERM} = sub { note('TERM'); exit }; sleep;`;
    const { pid, ledger } = await launch('perl w.pl', { 'w.pl': boot + worker });
    await finish(new TreeStop(pid, { signal: SIGTERM }));
    expect(ledger()).toBe('booting TERM');
  });

  test('when it is a shell loop, whose step is not cut', async () => {
    const loop = `trap 'stop=1' TERM; while [ -z "$stop" ]; do echo up >> ledger; perl -e 'sleep 3' && echo done >> ledger; done`;
    const { pid, ledger } = await launch('./entry.sh', entry(loop));
    expect(planStop(pid, { signal: SIGTERM })).toMatchObject({ drains: 'yes', wrapped: false });
    await finish(new TreeStop(pid, { signal: SIGTERM }));
    expect(ledger()).toMatch(/^(up done ?)+$/);
  });

  test('when its framework must be quieted first', async () => {
    const quiet = `$SIG{TSTP} = sub { note('TSTP'); sleep 1; note('idle'); $0 = 'w stopping' };`;
    const { pid, ledger } = await launch(`sh -c 'perl w.pl; true'`, { 'w.pl': quiet + worker });
    const drainOf = () => ({ signal: 'QUIT', quiet: { signal: 'TSTP', doneTitle: /stopping/ } });
    await finish(new TreeStop(pid, { signal: SIGTERM, drainOf }));
    expect(ledger()).toBe('up TSTP idle QUIT done');
  });

  test('when it is quiet and idle already', async () => {
    const title = `$0 = 'w stopping'; $SIG{TSTP} = sub { note('TSTP') };`;
    const { pid, ledger } = await launch('perl w.pl', { 'w.pl': title + worker });
    const drainOf = () => ({ signal: 'TERM', quiet: { signal: 'TSTP', doneTitle: /stopping/ } });
    await finish(new TreeStop(pid, { signal: SIGTERM, drainOf }));
    expect(ledger()).toBe('up TERM done');
  });

  // Two signals at once crash Sidekiq 6.4.
  test.for([
    ['[2 of 5 busy]', ['TSTP', 'TERM']],
    ['[0 of 5 busy]', ['TSTP', 'TERM']],
    ['[2 of 5 busy] stopping', ['TSTP', 'TERM']],
    ['[0 of 5 busy] stopping', ['TERM']],
  ])('and no step sends both the quiet and the stop signal, from the title %s', async ([title, expected]) => {
    const named = (state) => `$0 = 'sidekiq 6.4.1 shop ${state}';`;
    const quiet = `${named(title)} $SIG{TSTP} = sub { ${named('[0 of 5 busy] stopping')} };`;
    const { pid } = await launch('perl w.pl', { 'w.pl': quiet + worker });
    const stop = new TreeStop(pid, { signal: SIGTERM, drainOf: (command) => readCommand(command).profile?.drain });
    const steps = [];
    await eventually(() => {
      const sent = [];
      const { left } = stop.step(new ProcessList(), (to, signal) => {
        sent.push(signalName(signal));
        process.kill(to, signal);
      });
      if (sent.length > 0) steps.push(sent.join(' and '));
      return left.length === 0;
    }, 40_000);
    expect(steps).toEqual(expected);
  });

  test('when it leaves at once, and its fork is in a job', async () => {
    const forking = `$SIG{TERM} = sub { exit }; sleep 4; fork and sleep; $SIG{TERM} = 'DEFAULT'; note('up'); sleep 4; note('done'); exit;`;
    const { pid, ledger } = await launch('perl w.pl', { 'w.pl': forking + worker });
    await finish(new TreeStop(pid, { signal: SIGTERM }));
    expect(ledger()).toBe('up done');
  });

  test('when its keeper closes the output as the parent leaves', async () => {
    const parent = `perl -e '$SIG{TERM} = sub { exit }; fork or exec "perl w.pl"; sleep'`;
    const keeper = `perl -e 'open my $out, "-|", @ARGV; wait; exit'`;
    const { pid, ledger } = await launch(`${keeper} ${parent}`);
    const [root] = new ProcessList().childrenOf(pid);
    await finish(new TreeStop(root.pid, { signal: SIGTERM, keeperClosesOutput: true }));
    expect(ledger()).toBe('up TERM done');
  });

  test('when its child finishes by itself', async () => {
    const files = { 'job.pl': `system 'echo up >> ledger'; sleep 7; system 'echo done >> ledger'` };
    const { pid, ledger } = await launch(`perl -e 'system "perl job.pl; true"' listen`, files);
    const drainOf = (command) => (command.endsWith('listen') ? { signal: 'TERM', childFinishes: true } : undefined);
    await finish(new TreeStop(pid, { signal: SIGTERM, drainOf }));
    expect(ledger()).toBe('up done');
  });
});

const perl = (setUp) => ['perl', '-e', `${setUp}; syswrite STDOUT, "up"; sleep`];

test.concurrent.for([
  ['dies', perl('')],
  ['handles', perl('$SIG{TERM} = sub {}')],
  ['ignores', perl('$SIG{TERM} = "IGNORE"')],
  ['dies', ['sh', '-c', `trap 'kill $!' TERM; "$@" & wait`, 'sh', ...perl('')]],
  // The child may be a step of its job.
  ['unknown', ['perl', '-e', 'system @ARGV', ...perl('$SIG{TERM} = sub {}')]],
  // These catch TERM whether or not the program has a handler.
  ['unknown', [process.execPath, '-e', 'console.log("up"); setTimeout(() => {}, 1e6)']],
  ['unknown', ['ruby', '-e', '$stdout.syswrite "up"; sleep']],
  ['dies or unknown', ['php', '-r', 'echo "up"; sleep(1000);']],
])('the effect of TERM is "%s" for %j', async ([verdict, [program, ...args]], { expect }) => {
  const top = start(program, args);
  await eventually(() => top.stdout);
  expect(verdict.split(' or ')).toContain(planStop(top.pid, { signal: SIGTERM }, new ProcessList(processTable)).effect);
});
