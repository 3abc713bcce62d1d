import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, test } from 'vitest';
import { isAlive, startPollers } from '../pool/support.ts';
import { hivetopBin, startHivetop } from '../support/cli.ts';
import { eventually, tempDir } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { openHivetop, startInTerminal } from '../support/terminal.ts';

/* What pipes and terminals do to the commands. terminal.test.ts has the same for the screen. */

let url;
let steady;

beforeAll(async () => {
  ({ url } = await startRedis());
  // On a server of its own, as the new workers of other tests would bring a notice.
  steady = await startPollers((await startRedis()).url, { count: 1 });
});

/** Runs hivetop on a terminal. `hangUp` closes that, and gives the exit code. */
function openToHangUp(args) {
  const status = join(tempDir(), 'status');
  // It passes the signal on as a shell does, and then stays to see the outcome.
  const script = `$pid = fork or exec @ARGV; $SIG{HUP} = sub { kill 'HUP', $pid }; waitpid $pid, 0;
    open STATUS, '>${status}'; print STATUS $? & 127 ? 128 + ($? & 127) : $? >> 8`;
  const terminal = startInTerminal('perl', ['-e', script, process.execPath, hivetopBin, ...args]);
  async function hangUp() {
    terminal.child.destroy();
    return Number(await eventually(() => existsSync(status) && readFileSync(status, 'utf8'), 40_000));
  }
  return { terminal, hangUp };
}

describe.concurrent('a closed pipe', () => {
  test.for([['--json'], ['-b']])('ends top %s quietly', async ([flag], { expect }) => {
    const run = startHivetop(['top', flag, ...steady.target]);
    run.child.stdout.destroy();
    expect([await run.exited, run.stderr]).toEqual([0, '']);
  });

  test('does not stop a restart halfway', async ({ expect }) => {
    const pool = await startPollers(url, { manner: 'graceful' });
    const old = pool.living();
    const run = startHivetop(['restart', ...pool.target, '-y']);
    for (const stream of [run.child.stdout, run.child.stderr]) stream.destroy();
    expect([await run.exited, old.filter(isAlive), pool.lostJobs()]).toEqual([0, [], []]);
    await pool.end();
  });
});

describe.concurrent('a hang-up', () => {
  test('ends logs -f', async ({ expect }) => {
    const { terminal, hangUp } = openToHangUp(['logs', '-f', ...steady.target]);
    await terminal.waitFor('processing');
    expect([0, 129]).toContain(await hangUp());
  });

  test('lets a restart finish the worker in hand, and stops it there', async ({ expect }) => {
    const pool = await startPollers(url, { manner: 'graceful', flags: ['--settle', '3'] });
    const old = pool.living();
    const { hangUp } = openToHangUp(['restart', ...pool.target, '-y']);
    await eventually(() => pool.started().length === 3);
    expect(await hangUp()).toBe(130);
    expect([old.filter(isAlive).length, pool.living().length, pool.lostJobs()]).toEqual([1, 2, []]);
    await pool.end();
  });

  test('drains a pool that passes its output through', async ({ expect }) => {
    const code = '$SIG{TERM} = sub { sleep 1; print "done\\n"; exit }; print "I am $$\\n"; sleep';
    const { terminal, hangUp } = openToHangUp(['run', '--to', url, '--', 'perl', '-e', code]);
    const [, pid] = /I am (\d+)/.exec(await terminal.waitFor('I am'));
    expect([await hangUp(), isAlive(Number(pid))]).toEqual([0, false]);
  });
});

test.concurrent('logs -f that was suspended is told how many entries Redis no longer has', async ({ expect }) => {
  const server = await startRedis();
  const redis = redisClient(server);
  function log(first) {
    const batch = { id: 'a', host: 'app-1', first, entries: [[Date.now(), 7, 'mailer', 1, `entry ${first}.`]] };
    return redis.xadd('{hivetop}:v1:logs', 'MAXLEN', 10, '*', 'batch', JSON.stringify(batch));
  }
  await log(0);
  const run = startHivetop(['logs', '-f', server.url]);
  await eventually(() => run.stdout.includes('entry 0.'));
  run.signal('SIGSTOP');
  for (let first = 1; first <= 100; first++) await log(first);
  run.signal('SIGCONT');
  await eventually(() => run.stdout.includes('entry 100.'));
  const [, missed] = /missed (\d+) entries of mailer on app-1/.exec(run.stderr);
  expect(run.stdout.match(/entry/g).length + Number(missed)).toBe(101);
  await run.kill();
});

test.concurrent('the screen starts at 20x5, and takes a pasted block into its filter as text', async ({ expect }) => {
  const terminal = openHivetop(steady.target, { columns: 20, rows: 5 });
  await terminal.waitFor(`> ${steady.name}`);
  await terminal.press('/');
  terminal.paste('ry\rq\r'.repeat(20_000));
  await terminal.waitFor(/ry ?q ?ry/);
  await terminal.press('escape');
  await terminal.waitFor(`> ${steady.name}`);
  await terminal.press('q');
  expect([await terminal.exited, terminal.isRestored(), steady.started().length]).toEqual([0, true, 1]);
});
