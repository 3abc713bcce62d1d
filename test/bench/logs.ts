import { join } from 'node:path';
import { setTimeout as sleep, setImmediate as yieldTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { LogSearch } from '../../src/logs/search.ts';
import { LogStore } from '../../src/logs/store.ts';
import { parseTerms } from '../../src/logs/terms.ts';
import { beekeeperHome, logTailClass, startBeekeeper } from '../support/beekeeper.ts';
import { hivetopBin } from '../support/cli.ts';
import { eventually, start } from '../support/processes.ts';
import { benchEnv, cpuSeconds, percentile, type Result, residentBytes } from './measure.ts';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

function heldBytes(): number {
  // Buffers are freed one collection late.
  collectGarbage();
  collectGarbage();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

const phrases = ['charge failed: gateway timeout after', 'job done in', 'cache miss for key', 'retrying upload of'];
const shapes = [
  { name: '100-byte entries', count: 1_000_000, length: 100, filler: 'and so on ', writers: 50, held: true },
  { name: 'wide characters', count: 1_000_000, length: 100, filler: '注文 and so on ', writers: 50, held: true },
  { name: '5,000 services', count: 1_000_000, length: 100, filler: 'and so on ', writers: 5000, held: true },
  { name: '10 KB lines', count: 10_000, length: 10_000, filler: 'and so on ', writers: 50, held: false },
];

function fill({ count, length, filler, writers }) {
  const store = new LogStore();
  for (let index = 0; index < count; index++) {
    const writer = index % writers;
    const message = `${phrases[index % 4]} ${index % 997}ms id=${index} `.padEnd(length, filler);
    const origin = { service: `service-${writer}`, host: `app-${writer % 40}`, pool: 'main', pid: 1000 + writer };
    store.append({ time: index, level: 7, ...origin, message });
  }
  return store;
}

async function timeSearch(store, text) {
  const search = new LogSearch(store, () => {});
  const began = performance.now();
  search.update({ terms: parseTerms(text) });
  while (search.count < 40 && !search.done) await yieldTurn();
  const first = performance.now() - began;
  while (!search.done) await yieldTurn();
  if (search.error || search.count === 0) throw new Error(`${text}: ${search.error ?? 'no match'}`);
  return { first, all: performance.now() - began };
}

/** The store and the search have no command of their own, so they are timed as modules. */
async function storeResults(shape): Promise<Result[]> {
  // Lets go of the last search, and with it the last store.
  await sleep(100);
  const before = heldBytes();
  const store = fill(shape);
  const bytes = (heldBytes() - before) / store.size;
  const runs = [];
  for (const text of ['timeout', 'after \\d+ms', '(failed|fatal).*\\d+ms']) {
    const tries = [await timeSearch(store, text), await timeSearch(store, text), await timeSearch(store, text)];
    runs.push(
      Object.fromEntries(
        ['first', 'all'].map((key) => [
          key,
          percentile(
            tries.map((times) => times[key]),
            0.5,
          ),
        ]),
      ),
    );
  }
  const worst = (key) => Math.max(...runs.map((times) => times[key]));
  const entries = shape.count.toLocaleString('en-US');
  return [
    { work: `memory per entry kept, ${shape.name}`, unit: 'bytes', ours: bytes, target: shape.held ? 300 : undefined },
    { work: `slowest of 3 regexes, first screen, ${shape.name}`, unit: 'ms', ours: worst('first'), target: 50 },
    { work: `slowest of 3 regexes, all ${entries}, ${shape.name}`, unit: 'ms', ours: worst('all'), target: 250 },
  ];
}

/** Runs a Perl script that would otherwise hold its output back in a pipe. */
const unbuffered = '$| = 1; do shift; die $@';

function countLines(run) {
  const counter = { lines: 0 };
  run.child.stdout.removeAllListeners('data').on('data', (text) => {
    counter.lines += text.split(' entry ').length - 1;
  });
  return counter;
}

async function quietens(counter) {
  for (let seen = -1; seen !== counter.lines; await sleep(1500)) seen = counter.lines;
}

export async function run(): Promise<Result[]> {
  const app = await startBeekeeper({ main: { [logTailClass]: 1 } });
  const [logTail] = await app.pids(logTailClass);
  const follower = start(process.execPath, [hivetopBin, 'logs', app.url, '-f', '-m', 'entry'], { env: benchEnv() });
  await eventually(() => app.flood(1, 1000).exited.then(() => follower.stdout.includes('entry')));
  await sleep(500);
  const ours = countLines(follower);
  const stock =
    beekeeperHome && start('perl', ['-e', unbuffered, join(beekeeperHome, 'bin/bkpr-log'), '-f'], { env: app.env });
  const theirs = stock && countLines(stock);
  const flood = async (count, perSec) => {
    await quietens(ours);
    const before = { lines: ours.lines, cpu: cpuSeconds(follower.pid), peerCpu: cpuSeconds(logTail) };
    await app.flood(count, perSec).exited;
    await quietens(ours);
    const [cpu, peerCpu] = [cpuSeconds(follower.pid) - before.cpu, cpuSeconds(logTail) - before.peerCpu];
    return { shown: ours.lines - before.lines, cpuMicros: (cpu * 1e6) / count, peerMicros: (peerCpu * 1e6) / count };
  };
  const peer = (name, value) => (beekeeperHome ? { name, value } : undefined);

  const emptyBytes = residentBytes(logTail);
  const gentle = await flood(5000, 1000);
  const stockShown = theirs?.lines;
  await stock?.kill();
  const steady = await flood(200_000, 20_000);
  const logTailBytes = (residentBytes(logTail) - emptyBytes) / 20_000;
  // LogTail would take the other core.
  process.kill(logTail, 'SIGSTOP');
  const fast = await flood(500_000, 50_000);
  process.kill(logTail, 'SIGCONT');
  const results: Result[] = [
    {
      work: 'logs -f: shown of 5,000 at 1,000/s',
      unit: '',
      ours: gentle.shown,
      peer: peer('bkpr-log', stockShown),
      target: 5000,
      higherIsBetter: true,
    },
    {
      work: 'logs -f: shown of 500,000 at 50,000/s',
      unit: '',
      ours: fast.shown,
      target: 500_000,
      higherIsBetter: true,
    },
    {
      work: 'logs -f: CPU per entry filtered and printed, at 20,000/s',
      unit: 'µs',
      ours: steady.cpuMicros,
      peer: peer('LogTail, only storing', steady.peerMicros),
    },
    { work: 'logs -f: memory after 700,000 entries', unit: 'MiB', ours: residentBytes(follower.pid) / 2 ** 20 },
  ];
  await follower.kill();
  const stores = [];
  for (const shape of shapes) stores.push(...(await storeResults(shape)));
  return [...results, { ...stores[0], peer: peer('LogTail', logTailBytes) }, ...stores.slice(1)];
}
