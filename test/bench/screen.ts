import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { inkPlugins } from '../../scripts/ink-plugins.ts';
import { beekeeperHome, startBeekeeper } from '../support/beekeeper.ts';
import { eventually, start, tempDir } from '../support/processes.ts';
import { redisClient } from '../support/redis.ts';
import { startRedis } from '../support/servers.ts';
import { jobPayload } from '../support/sidekiq.ts';
import { openHivetop, startInTerminal } from '../support/terminal.ts';
import { bareNode, percentile, type Result, timeCommands } from './measure.ts';
import { keyToPaintMs, whenWritten } from './shared/painting.ts';

const env = { NODE_EXTRA_CA_CERTS: '' };

async function firstPaintMs(url): Promise<number> {
  const times = [];
  for (let run = 0; run < 7; run++) {
    const started = performance.now();
    const terminal = openHivetop([url], { env });
    times.push((await whenWritten(terminal, /quit/)) - started);
    await terminal.kill();
  }
  return percentile(times, 0.5) - timeCommands([bareNode])[0];
}

/** From writing a key to reading the frame with the cursor's new place. The keys span several updates. */
async function cursorMs(terminal): Promise<number> {
  await terminal.press('g');
  const times = [];
  for (let row = 2; row < 152; row++) {
    times.push(await keyToPaintMs(terminal, 'j', new RegExp(`m${row}/5,`)));
    await sleep(20 + (row % 30));
  }
  return percentile(times, 0.95);
}

/** While the screen groups a large set, which it is made to read again and again. */
async function cursorWhileReadingJobsMs(): Promise<number> {
  const server = await startRedis();
  const redis = redisClient(server);
  await redis.sadd('queues', 'default');
  for (let batch = 0; batch < 50; batch++) {
    const payload = (at) => JSON.stringify(jobPayload(`Job${at % 10}`, [batch, at], { queue: 'default' }));
    await redis.lpush('queue:default', ...Array.from({ length: 10_000 }, (_, at) => payload(at)));
  }
  const terminal = openHivetop([server.url], { env });
  await terminal.waitFor('500,000 queued');
  await terminal.press('5', 'enter', 'b');
  const times = [];
  for (let key = 0; key < 60; key++) {
    if (!/read [\d,]+ of/.test(terminal.text())) await terminal.press('ctrl-r');
    await terminal.waitFor(/\(10\).*read [\d,]+ of/s);
    times.push(await keyToPaintMs(terminal, ...(key % 2 ? ['g', /m1\/10/] : ['G', /m10\/10/])));
    await sleep(20 + (key % 30));
  }
  await terminal.kill();
  return percentile(times, 0.95);
}

/** From a sort key to the next thing that bkpr-top draws, with keys at uneven times. */
async function stockKeyToPaintMs(app): Promise<number> {
  const terminal = startInTerminal('perl', [join(beekeeperHome, 'bin/bkpr-top'), '-l'], { env: app.env });
  await terminal.waitFor('class');
  const times = [];
  for (let key = 0; key < 20; key++) {
    await sleep(100 + ((key * 370) % 900));
    times.push(await keyToPaintMs(terminal, 'I', /Crowd|Worker/));
  }
  await terminal.kill();
  return percentile(times, 0.95);
}

/** How much the heap grows from hours 13-17, when every store is full, to hours 20-24. */
async function heapGrowthPercent(): Promise<number> {
  const outfile = join(tempDir(), 'soak.mjs');
  await build({
    entryPoints: [fileURLToPath(new URL('../ui/soak.ts', import.meta.url))],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    define: { 'process.env.NODE_ENV': '"production"' },
    banner: {
      js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
    },
    plugins: inkPlugins,
  });
  const stepMs = process.env.SOAK_STEP_MS ?? '10000';
  const soak = start(process.execPath, ['--expose-gc', outfile, stepMs, `${outfile}.json`], {
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  if ((await soak.exited) !== 0) throw new Error('the soak failed');
  const heaps = JSON.parse(readFileSync(`${outfile}.json`, 'utf8'));
  const [early, late] = [heaps.slice(12, 17), heaps.slice(19)].map((hours) => percentile(hours, 0.5));
  return (100 * (late - early)) / early;
}

export async function run(): Promise<Result[]> {
  const large = await startBeekeeper({ main: { 'Shop::Cart::Worker': 9 } });
  const firstPaint = await firstPaintMs(large.url);

  const terminal = openHivetop([large.url, '--list'], { env });
  const crowd = large.crowd(5000, 50);
  await terminal.waitFor('Workers (5,010)');
  await terminal.press('I');
  const quiet = await cursorMs(terminal);
  const peer = beekeeperHome ? { name: 'bkpr-top', value: await stockKeyToPaintMs(large) } : undefined;
  const flood = large.flood(1_000_000, 50_000);
  await eventually(() => /of \d+,\d{3} entries/.test(terminal.text()));
  const flooded = await cursorMs(terminal);
  await Promise.all([flood.kill(), crowd.kill(), terminal.kill()]);

  const reading = await cursorWhileReadingJobsMs();
  const heapGrowth = await heapGrowthPercent();

  return [
    { work: 'screen: first paint, above bare Node', unit: 'ms', ours: firstPaint, target: 200 },
    { work: 'screen: key to paint, p95, 5,000 workers', unit: 'ms', ours: quiet, peer, target: 8 },
    { work: 'screen: the same, under 50,000 log entries/s', unit: 'ms', ours: flooded, target: 50 },
    { work: 'screen: key to paint, p95, while grouping 500,000 jobs', unit: 'ms', ours: reading, target: 50 },
    { work: 'screen: heap growth over 24 hours, once full', unit: '%', ours: heapGrowth, target: 2 },
  ];
}
