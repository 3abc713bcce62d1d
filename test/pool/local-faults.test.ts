import { describe, test } from 'vitest';
import { hivetopBin } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { openHivetop, startInTerminal } from '../support/terminal.ts';
import { isAlive, pollerFolder, startPollers } from './support.ts';

/** `hivetop run` on its own screen, with two pollers at work. */
async function openPool(open = openHivetop) {
  const folder = pollerFolder('graceful');
  const flags = ['--name', 'poller', '--count', '2', '--ok', 'processing', '--fail', 'ERROR', '--settle', '4'];
  const screen = await open(['run', ...flags, '--', ...folder.command]);
  await screen.waitFor(/poller +ok +2\/2 +(3[6-9]|4[0-3])\.\d/, 40_000);
  return { ...folder, screen, old: folder.workers() };
}

async function beginRestart({ screen, workers }) {
  await screen.press('r');
  await screen.waitFor('> No <');
  await screen.press('y');
  await eventually(() => workers().length === 3);
}

describe.concurrent('a restart on the screen of hivetop run', () => {
  test('goes on when its target dies by itself', async ({ expect }) => {
    const pool = await openPool();
    await beginRestart(pool);
    const victim = Math.min(...pool.old);
    process.kill(victim, 'SIGKILL');
    await pool.screen.waitFor('2 of 2 workers replaced', 40_000);
    expect([pool.old.filter(isAlive), pool.workers().filter(isAlive).length]).toEqual([[], 2]);
    expect(pool.lostJobs().filter((job) => !job.startsWith(`begin ${victim}-`))).toEqual([]);
    await pool.screen.kill();
  });

  test('stops at a replacement that dies after two seconds', async ({ expect }) => {
    const pool = await openPool();
    pool.deploy('dying');
    await beginRestart(pool);
    await pool.screen.waitFor('0 of 2 workers replaced', 40_000);
    expect([pool.workers().filter(isAlive), pool.lostJobs()]).toEqual([pool.old, []]);
    await pool.screen.kill();
  });

  test.for([
    ['hivetop is killed', (screen) => screen.signal('SIGKILL')],
    ['the terminal hangs up', (screen) => screen.child.destroy()],
  ])('leaves no worker and loses no job when %s halfway', async ([, mishap], { expect }) => {
    const pool = await openPool();
    await beginRestart(pool);
    mishap(pool.screen);
    await eventually(() => ![pool.screen.pid, ...pool.workers()].some(isAlive), 40_000);
    expect(pool.lostJobs()).toEqual([]);
  });
});

test.concurrent('after Ctrl-Z and fg, the screen of hivetop run has the same workers', async ({ expect }) => {
  const { screen, old, workers, jobsDone } = await openPool(async (args) => {
    const shell = startInTerminal('bash', ['--norc', '-i'], { env: { PS1: 'shell$ ' } });
    await shell.waitFor('shell$');
    shell.child.write(`${[process.execPath, hivetopBin, ...args].map((word) => `'${word}'`).join(' ')}\r`);
    return shell;
  });
  await screen.press('ctrl-z');
  await screen.waitFor(/Stopped.*shell\$/s);
  const before = jobsDone();
  await eventually(() => jobsDone() > before + 40);
  screen.child.write('fg\r');
  await screen.waitFor(/poller +ok +2\/2/);
  expect(workers().filter(isAlive)).toEqual(old);
  await screen.press('q');
  await eventually(() => !old.some(isAlive));
  screen.child.write('exit\r');
});

test.concurrent('a pool that was frozen reports no false zero or spike afterwards', async ({ expect }) => {
  const server = await startRedis();
  const redis = redisClient(server);
  const pool = await startPollers(server.url, { count: 1, flags: ['--start', 'processing', '--idle', 'polling'] });
  const [id] = await redis.smembers('{hivetop}:v1:pools');
  pool.signal('SIGSTOP');
  const before = pool.jobsDone();
  await eventually(() => pool.jobsDone() > before + 140);
  const thawedAt = Date.now();
  pool.signal('SIGCONT');
  const shown = [];
  await eventually(async () => {
    const { time, services } = JSON.parse(await redis.get(`{hivetop}:v1:pool:${id}`));
    if (time >= thawedAt) shown.push(services[0].workers[0]);
    return time > thawedAt + 6500;
  });
  const outside = (name, least, most) =>
    shown.map((worker) => worker[name]).filter((figure) => figure !== null && (figure < least || figure > most));
  expect([outside('jobsPerSec', 12, 28), outside('loadPercent', 20, 90)]).toEqual([[], []]);
  await pool.end();
});
