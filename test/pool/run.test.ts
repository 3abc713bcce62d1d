import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, test } from 'vitest';
import { hivetop, hivetopBin, jsonLines, topJson } from '../support/cli.ts';
import { eventually, freePort, start, tempDir } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { brokers, isAlive, startPollers, startRun } from './support.ts';

let url;
beforeAll(async () => {
  ({ url } = await startRedis());
});

const runPerl = (name, code, flags = [], to = url) =>
  startRun(['--name', name, '--to', to, ...flags, '--', 'perl', '-e', code]);

async function logsOf(name, to = url) {
  return jsonLines((await hivetop(['logs', to, '--json', '-n', '100', '-s', `^${name}$`])).stdout);
}

describe.concurrent('output', () => {
  test.for(Object.keys(brokers))('that is huge or binary is cut and cleaned, on %s', async (kind, { expect }) => {
    const { url } = await brokers[kind]();
    const code = `print "x" x 10e6, "\\n\\0\\xff\\e[2Jbinary\\n", '{"level":50,"msg":"no card","order":7}', "\\n"; sleep 1; warn "careful\\n"; sleep`;
    const run = runPerl('noisy', code, [], url);
    const entries = await eventually(async () => {
      const found = await logsOf('noisy', url);
      return found.length === 5 && found;
    });
    expect(entries.slice(1)).toMatchObject([
      { message: expect.stringMatching(/^x{60000,}… \[99\d{5} more characters cut\]$/) },
      { message: '\ufffd\ufffdbinary', level: 'info' },
      { message: 'no card {"order":7}', level: 'error' },
      { message: 'careful', level: 'warning' },
    ]);
    expect(run.stdout).toContain('\n{"level":50,"msg":"no card","order":7}\n');
    expect(run.stderr).toContain('\ncareful\n');
    expect((await topJson(url)).workers).toMatchObject([{ state: 'running', jobsPerSec: null, errorsPerSec: null }]);
    await run.end();
  });

  test('that floods does not keep the pool from answering', async ({ expect }) => {
    const { url } = await startRedis();
    const run = startRun(['--name', 'flood', '--to', url, '--', 'yes'], { stdio: ['ignore', 'ignore', 'pipe'] });
    await eventually(async () => (await topJson(url)).workers[0].state === 'running');
    expect(await hivetop(['scale', url, '-c', 'flood', '--count', '0', '-y', '--allow-downtime'])).toMatchObject({
      code: 0,
    });
    expect(run.living()).toEqual([]);
  });

  test('whose reader has gone does not stop the pool', async ({ expect }) => {
    const pool = await startPollers(url, { count: 1 });
    pool.child.stdout.destroy();
    const jobs = pool.jobsDone();
    await eventually(() => pool.jobsDone() > jobs + 30);
    expect((await pool.top()).workers).toMatchObject([{ pid: pool.started()[0], state: 'running' }]);
    await pool.end();
  });

  test('never holds the password, nor does the environment or the command line', async ({ expect }) => {
    const server = await startRedis(['--requirepass', 's3cret-word']);
    const to = `redis://:s3cret-word@127.0.0.1:${server.port}`;
    const code = 'print "$_=$ENV{$_}\\n" for grep /^(HIVETOP|REDIS)/, sort keys %ENV; print "end\\n"; sleep';
    const run = startRun(['--name', 'nosy', '--to', to, '--', 'perl', '-e', code], {
      env: { HIVETOP_TO: to, REDIS_URL: to },
    });
    await eventually(async () => (await logsOf('nosy', to)).at(-1)?.message === 'end');
    const seen = JSON.stringify([
      await logsOf('nosy', to),
      await topJson(to),
      run.stdout,
      run.stderr,
      readFileSync(`/proc/${run.pid}/cmdline`, 'utf8'),
    ]);
    expect(seen).toContain('REDIS_URL=redis://:***@');
    expect(seen).not.toMatch(/s3cret|HIVETOP_TO/);
    await run.end();
  });

  test('never holds a password that a JSON line spells with escapes', async ({ expect }) => {
    const server = await startRedis(['--requirepass', 's3/cr"et']);
    const to = `redis://:${encodeURIComponent('s3/cr"et')}@127.0.0.1:${server.port}`;
    const line = '{"msg":"s3/cr\\"et or s3\\/cr\\"et"}';
    const run = startRun(['--name', 'json', '--to', to, '--', 'perl', '-e', 'print "$ARGV[0]\\n"; sleep', line]);
    const [, { message }] = await eventually(() => logsOf('json', to).then((found) => found.length === 2 && found));
    expect([message, run.stdout]).toEqual(['*** or ***', '{"msg":"*** or ***"}\n']);
    await run.end();
  });
});

describe.concurrent('workers', () => {
  test('of a missing command are tried again more and more slowly, as a crash loop', async ({ expect }) => {
    const run = startRun(['--name', 'typo', '--to', url, '--', 'no-such-program']);
    await eventually(() =>
      run.stderr.includes('cannot run no-such-program: command not found; starting another in 2s'),
    );
    const { code, stdout } = await hivetop(['check', url, '--service', 'typo']);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/crash loop.*command not found/)]);
    run.signal('SIGTERM');
    expect(await run.exited).toBe(0);
  });

  test('past the limit on open files count as crashes, and the others carry on', async ({ expect }) => {
    const flags = ['--name', 'crowded', '--count', '60', '--to', url];
    const run = start('prlimit', ['--nofile=80', process.execPath, hivetopBin, 'run', ...flags, '--', 'sleep', '100']);
    const workers = await eventually(async () => {
      const { workers } = await topJson(url, '--service', 'crowded');
      return workers.some(({ cpuPercent }) => cpuPercent !== null) && workers;
    });
    expect(new Set(workers.map(({ state }) => state))).toEqual(new Set(['running', 'failed']));
    expect(run.stderr).toContain('too many open files; raise its limit');
    run.signal('SIGTERM');
    expect(await run.exited).toBe(0);
  });

  test('get their words as typed, and a shell only when asked', async ({ expect }) => {
    const plain = startRun(['--', 'perl', '-le', 'print for @ARGV; sleep', '$HOME *', '--help']);
    const shell = startRun(['--shell', '--', 'echo $((6 * 7)) | cat; echo again > /dev/stdout; sleep 100']);
    await eventually(() => plain.stdout.includes('--help') && /again|stdout/.test(shell.stdout + shell.stderr));
    expect([plain.stdout, shell.stdout]).toEqual(['$HOME *\n--help\n', '42\nagain\n']);
  });

  test('are not trusted until they print their ready line', async ({ expect }) => {
    const gate = join(tempDir(), 'open');
    writeFileSync(gate, '');
    const code = `$SIG{TERM} = sub { exit }; print "listening\\n" if unlink "${gate}"; sleep`;
    const run = runPerl('gated', code, ['--ready', 'listening', '--settle', '0']);
    await eventually(async () => (await topJson(url, '-c', 'gated')).workers[0].state === 'running');
    const refused = await hivetop(['restart', url, '-c', 'gated', '-y', '--watch', '0', '--timeout', '3']);
    expect([refused.code, refused.stdout + refused.stderr]).toEqual([1, expect.stringContaining('not ready')]);
    await eventually(() => run.living().join() === `${run.started()[0]}`);
    writeFileSync(gate, '');
    expect(await hivetop(['restart', url, '-c', 'gated', '-y', '--watch', '0'])).toMatchObject({ code: 0 });
  });

  test('behind a wrapper script drain too, and TERM waits for them', async ({ expect }) => {
    const code = '$SIG{TERM} = sub { sleep 1; print "drained\\n"; exit }; print "$$\\n"; sleep';
    const run = startRun(['--count', '2', '--', 'sh', '-c', 'perl -e "$0"; true', code]);
    await eventually(() => run.stdout.split('\n').length === 3);
    const pids = run.stdout.trim().split('\n').map(Number);
    run.signal('SIGTERM');
    expect(await run.exited).toBe(0);
    await eventually(() => run.stdout.endsWith('drained\ndrained\n'));
    expect(pids.filter(isAlive)).toEqual([]);
  });

  test('that never pause after their idle line are still stopped exactly there', async ({ expect }) => {
    const code =
      'while (1) { print "polling\\n"; print "processing\\n"; select undef, undef, undef, 0.05; print "done\\n" }';
    const cores = /Cpus_allowed_list:(.*)/.exec(readFileSync('/proc/self/status', 'utf8'))[1].match(/\d+/g);
    // On cores of their own, the pool cannot be in time by luck.
    const run = startRun([
      '--count',
      '3',
      '--idle',
      'polling',
      '--',
      'taskset',
      '-c',
      cores.at(-1),
      'perl',
      '-e',
      code,
    ]);
    execFileSync('taskset', ['-cp', cores[0], `${run.pid}`]);
    await eventually(() => run.living().length === 3 && run.stdout.split('done').length > 30);
    run.signal('SIGTERM');
    await once(run.child, 'close');
    expect(run.stdout.match(/processing/g).length).toBe(run.stdout.match(/done/g).length);
    expect(run.stdout).toMatch(/^((polling|processing|done)\n)+$/);
  });

  test('that ignore TERM hold up the exit until Ctrl-C, or until --kill-after', async ({ expect }) => {
    const command = ['--', 'perl', '-e', '$SIG{TERM} = "IGNORE"; print "up\\n"; sleep'];
    const [patient, strict] = [startRun(command), startRun(['--kill-after', '1', ...command])];
    await eventually(() => patient.stdout && strict.stdout);
    for (const run of [patient, strict]) run.signal('SIGTERM');
    await eventually(() => /waiting for 1 worker to leave \(it ignores TERM/.test(patient.stderr));
    expect(patient.living()).toHaveLength(1);
    patient.signal('SIGINT');
    expect([await patient.exited, await strict.exited]).toEqual([130, 0]);
    expect([...patient.living(), ...strict.living()]).toEqual([]);
  });

  test('do not outlive a pool that is killed', async ({ expect }) => {
    const file = join(tempDir(), 'drained');
    const code = `$SIG{TERM} = sub { print "finishing\\n"; open my $f, '>>', '${file}'; print $f "x"; exit }; print "up\\n"; sleep`;
    const run = startRun(['--count', '2', '--', 'perl', '-e', code]);
    await eventually(() => run.stdout === 'up\nup\n' && run.living().length === 2);
    run.signal('SIGKILL');
    await eventually(() => run.living().length === 0);
    expect(readFileSync(file, 'utf8')).toBe('xx');
  });

  test('run while the broker is down, and the failure is said once', async ({ expect }) => {
    const run = runPerl(
      'lonely',
      'print "tick\\n" and select undef, undef, undef, 0.1 while 1',
      [],
      `redis://127.0.0.1:${await freePort()}`,
    );
    await eventually(() => run.stdout.length > 30 * 'tick\n'.length);
    expect(run.stderr.match(/cannot publish.*connection refused/g)).toHaveLength(1);
    run.signal('SIGTERM');
    expect(await run.exited).toBe(0);
  });
});

describe.concurrent('a pool file', () => {
  test('runs several services, each with its own settings', async ({ expect }) => {
    const folder = tempDir();
    mkdirSync(join(folder, 'app'));
    const file = join(folder, 'shop.json');
    writeFileSync(
      file,
      `\ufeff{\r\n  # the shop\r\n  "to": "${url}",\r\n  "services": {
        "mail": { "command": "echo $PORT in $PWD; exec sleep 100", "shell": true, "cwd": "app", "env": { "PORT": 25 } },
        "idle": { "command": ["sleep", "100"], "count": 2, "signal": "SIGINT", "queue": "slow", },
      }}`,
    );
    const run = startRun(['--file', file]);
    await eventually(() => run.living().length === 3 && run.stdout);
    expect(run.stdout).toBe(`25 in ${folder}/app\n`);
    const { services } = await eventually(() => topJson(url, '--pool', 'shop'));
    expect(services).toMatchObject([
      { name: 'idle', workers: 2 },
      { name: 'mail', workers: 1 },
    ]);
  });

  test.for([
    ['{ "command": ["true"], "cuont": 2 }', '"cuont" is unknown; did you mean count?'],
    ['{ "command": "perl daemon.pl" }', '"command" must be a list of words'],
    ['{ "command": ["true"], "ok": "(" }', '"ok" must be a valid regex'],
    ['{ "command": ["true"], "count": 1.5 }', '"count" must be a whole number'],
    ['{ "command": [""] }', '"command" must name a program'],
    ['{}', '"command" is missing'],
  ])('with the service %s is refused at its line', async ([service, message], { expect }) => {
    const file = join(tempDir(), 'pool.json');
    writeFileSync(file, `{ "services": {\n"a": ${service} } }`);
    const { code, stderr } = await hivetop(['run', '-f', file]);
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(stderr).toContain('pool.json:2:');
  });
});

test.concurrent.for([
  [[], 'name the command after --'],
  [['perl', 'daemon.pl'], 'put the command after --'],
  [['--ok', '(', '--', 'true'], 'the ok pattern /(/ is not a valid regex'],
  [['--count', '1001', '--', 'true'], '--count'],
  [['--to', 'nats://127.0.0.1', '--', 'true'], 'Redis or MQTT'],
  [['--file', 'pool.json', '--count', '2'], '--count does not go with --file'],
])('run %j is wrong usage', async ([args, message], { expect }) => {
  expect(await hivetop(['run', ...args])).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});
