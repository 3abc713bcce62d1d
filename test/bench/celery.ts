import { setTimeout as sleep } from 'node:timers/promises';
import { celeryCommand } from '../support/celery.ts';
import { eventually, start } from '../support/processes.ts';
import { startRedis } from '../support/servers.ts';
import { openHivetop } from '../support/terminal.ts';
import { benchEnv, cpuSeconds, percentile, type Result, residentBytes } from './measure.ts';
import { simulateWorkers } from './shared/celery-events.ts';
import { whenWritten } from './shared/painting.ts';

const fastPerSec = 50_000;
/** `celery events --dump` keeps up with this. */
const gentlePerSec = 10_000;
const tenth = 100_000;

/** `catchUp` resolves once the reader has shown a failure that is sent now, and so has taken all before it. */
async function microsPerEvent({ pid, catchUp }, tasks: number, work): Promise<number> {
  const before = cpuSeconds(pid);
  await work();
  await catchUp();
  return ((cpuSeconds(pid) - before) * 1e6) / (3 * tasks);
}

async function startDump(server, fleet) {
  const [python, celery] = celeryCommand;
  const dump = start(python, [celery, '-b', server.url, 'events', '--dump'], { env: benchEnv() });
  let tail = '';
  dump.child.stdout.removeAllListeners('data').on('data', (text) => {
    tail = (tail + text).slice(-100_000);
  });
  let marks = 0;
  async function catchUp() {
    const mark = `Mark${++marks}End`;
    await eventually(() => {
      if (tail.includes(mark)) return true;
      fleet.fail(mark);
    }, 60_000);
  }
  await catchUp();
  return { ...dump, catchUp };
}

async function openDashboard(server, fleet) {
  const screen = openHivetop([server.url], { env: benchEnv() });
  await screen.waitFor('20 workers', 60_000);
  let marks = 0;
  async function catchUp() {
    const mark = `Mark${++marks}End`;
    const [painted, began] = [whenWritten(screen, new RegExp(mark)), performance.now()];
    fleet.fail(mark);
    return (await painted) - began;
  }
  return { pid: screen.pid, catchUp };
}

export async function run(): Promise<Result[]> {
  const server = await startRedis();
  const fleet = await simulateWorkers(server);
  const gentle = (reader, shape?) => microsPerEvent(reader, 15_000, () => fleet.work(15_000, gentlePerSec, shape));

  const dump = await startDump(server, fleet);
  const [dumpBatched, dumpSingle] = [await gentle(dump), await gentle(dump, 'single')];
  await dump.kill();

  const dashboard = await openDashboard(server, fleet);
  const [lags, memory] = [[], []];
  let [isOver, reached] = [false, 0];
  async function probe() {
    for (; !isOver; await sleep(500)) {
      lags.push(await dashboard.catchUp());
      memory.push(residentBytes(dashboard.pid) / 2 ** 20);
    }
  }
  async function flood() {
    reached = await fleet.work(10 * tenth, fastPerSec);
    isOver = true;
  }
  const fast = await microsPerEvent(dashboard, 10 * tenth, () => Promise.all([flood(), probe()]));
  const [batched, single] = [await gentle(dashboard), await gentle(dashboard, 'single')];
  const memoryIn = (from, to) => percentile(memory.slice(from * memory.length, to * memory.length), 0.5);
  const [early, late] = [memoryIn(0.1, 0.3), memoryIn(0.8, 1)];

  const peer = (value) => ({ name: 'celery events --dump', value });
  return [
    { work: 'dashboard: CPU per event, at 50,000/s', unit: 'µs', ours: fast, target: 8 },
    { work: 'the same at 10,000/s', unit: 'µs', ours: batched, peer: peer(dumpBatched), target: 8 },
    { work: 'the same, with one event to a message', unit: 'µs', ours: single, peer: peer(dumpSingle) },
    {
      work: 'events sent and taken, over a million tasks',
      unit: '/s',
      ours: reached,
      target: 49_500,
      higherIsBetter: true,
    },
    { work: 'from a failure to its paint meanwhile, p95', unit: 'ms', ours: percentile(lags, 0.95), target: 1000 },
    { work: 'memory at 200,000 tasks', unit: 'MiB', ours: early },
    { work: 'memory at a million', unit: 'MiB', ours: late, target: early * 1.1 },
  ];
}
