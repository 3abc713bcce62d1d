import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beekeeperHome, logTailClass, startBeekeeper, supervisorClass } from '../support/beekeeper.ts';
import { hivetopBin } from '../support/cli.ts';
import { eventually } from '../support/processes.ts';
import { openHivetop, startInTerminal } from '../support/terminal.ts';
import { bareNode, cpuPercents, cpuSeconds, type Result, residentBytes, timeCommands } from './measure.ts';
import { settleMs } from './shared/watching.ts';

// Following logs by command, and the store by itself, are in logs.ts.

const busy = 'Shop::Cart::Worker';
const bkprTop = beekeeperHome && join(beekeeperHome, 'bin/bkpr-top');
const peer = (name, value) => (beekeeperHome ? { name, value } : undefined);

function timeOnce(app, size): Result[] {
  const commands = [bareNode, [process.execPath, hivetopBin, 'top', '--json', app.url]];
  const env = { ...app.env, TERM: 'xterm' };
  const [bare, ours, stock] = timeCommands(bkprTop ? [...commands, ['perl', bkprTop, '-b', '-l']] : commands, {
    env,
    runs: 5,
  });
  return [
    { work: `top --json, ${size} workers`, unit: 'ms', ours, peer: peer('bkpr-top -b, one screenful', stock) },
    { work: `the same, above bare Node`, unit: 'ms', ours: ours - bare },
  ];
}

/**
 * What bkpr-top makes the supervisor do is counted; the tput that it runs twice a second is not. The supervisor's own
 * load drifts by more than that share, so bkpr-top is stopped and continued in turns of one round of reports.
 */
async function stockPercent(app): Promise<number> {
  const [supervisor] = await app.pids(supervisorClass);
  const stock = startInTerminal('perl', [bkprTop, '-l'], { env: app.env });
  await stock.waitFor('class');
  const turns = [1, -1, -1, 1, -1, 1, 1, -1, 1, -1, -1, 1, -1, 1, 1, -1];
  let total = 0;
  for (const sign of turns) {
    stock.signal(sign > 0 ? 'SIGCONT' : 'SIGSTOP');
    const [own, supervisors] = await cpuPercents([stock.pid, supervisor], 5);
    total += own + sign * supervisors;
  }
  stock.signal('SIGCONT');
  await stock.kill();
  return total / (turns.length / 2);
}

async function timeWatching(app, size): Promise<Result> {
  const ours = openHivetop([app.url, '-l'], { env: app.env });
  await ours.waitFor(`${size} workers`);
  await sleep(settleMs);
  const [[oursOwn], stockTotal] = await Promise.all([cpuPercents([ours.pid], 80), bkprTop && stockPercent(app)]);
  await ours.kill();
  return {
    work: `CPU while watching ${size} workers`,
    unit: '%',
    ours: oursOwn,
    peer: peer('bkpr-top and its share of the supervisor', stockTotal),
    target: size === '10' ? 1 : beekeeperHome ? stockTotal / 2 : undefined,
  };
}

async function timeFloods(app): Promise<Result[]> {
  const [logTail] = await app.pids(logTailClass);
  const screen = openHivetop([app.url], { env: app.env });
  await screen.waitFor('10 workers');
  await screen.press('l', 'a');
  const kept = () => Number(/of ([\d,]+) entr/.exec(screen.text())[1].replaceAll(',', ''));
  await eventually(() => app.flood(1, 1000).exited.then(() => screen.text().includes('entry 00000001')));
  const flood = async (count, perSec) => {
    await sleep(500);
    const before = { kept: kept(), cpu: cpuSeconds(screen.pid), peerCpu: cpuSeconds(logTail) };
    await app.flood(count, perSec).exited;
    for (let seen = -1; seen !== kept(); await sleep(1500)) seen = kept();
    const micros = (seconds) => (seconds * 1e6) / count;
    return {
      taken: kept() - before.kept,
      ours: micros(cpuSeconds(screen.pid) - before.cpu),
      theirs: micros(cpuSeconds(logTail) - before.peerCpu),
    };
  };
  const empty = { ours: residentBytes(screen.pid), theirs: residentBytes(logTail) };
  const steady = await flood(140_000, 20_000);
  const logTailBytes = (residentBytes(logTail) - empty.theirs) / 20_000;
  // LogTail would take the other core.
  process.kill(logTail, 'SIGSTOP');
  const fast = await flood(600_000, 50_000);
  const bytes = (residentBytes(screen.pid) - empty.ours) / kept();
  await screen.kill();
  process.kill(logTail, 'SIGKILL');
  return [
    {
      work: 'dashboard: kept of 600,000 entries at 50,000/s',
      unit: '',
      ours: fast.taken,
      target: 600_000,
      higherIsBetter: true,
    },
    {
      work: 'dashboard: CPU per log entry, at 20,000/s',
      unit: 'µs',
      ours: steady.ours,
      peer: peer('LogTail', steady.theirs),
      target: beekeeperHome ? steady.theirs / 2 : undefined,
    },
    {
      work: 'dashboard: resident memory per 100-byte entry',
      unit: 'bytes',
      ours: bytes,
      peer: peer('LogTail', logTailBytes),
      target: 300,
    },
  ];
}

export async function run(): Promise<Result[]> {
  const app = await startBeekeeper({ main: { [busy]: 2, 'Shop::Mail::Worker': 6, [logTailClass]: 1 } });
  const load = app.load(busy, 100);
  const small = [await timeWatching(app, '10'), ...timeOnce(app, '10')];
  await load.stop();
  const floods = await timeFloods(app);
  app.crowd(4990);
  await eventually(async () => (await app.table()).length === 5000);
  const large = [await timeWatching(app, '5,000'), ...timeOnce(app, '5,000')];
  return [...small, ...floods, ...large];
}
