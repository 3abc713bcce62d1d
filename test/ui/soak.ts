import { writeFileSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { defaultSettings } from '../../src/config/settings.ts';
import { Session } from '../../src/session.ts';
import { showDashboard } from '../../src/ui/dashboard.ts';
import { madeUpSource } from './made-up-source.ts';

/*
 * Run by the screen's benchmark, bundled as the product is. It plays 24 hours of a changing fleet through the real screen,
 * one update for every `stepMs`, and writes each hour's heap in bytes to `heapFile`.
 */

const [stepMs, heapFile] = [Number(process.argv[2]), process.argv[3]];
const hourMs = 3_600_000;
/** Fills the log store in under 12 hours. */
const entriesPerStep = Math.ceil((25 * stepMs) / 1000);

let now = Date.now();
Date.now = () => now;
Object.assign(process.stdout, { columns: 120, rows: 32 });

const fleet = madeUpSource();
for (let count = 0; count < 24; count++) fleet.addWorker(`service-${count % 8}`);
const session = new Session(defaultSettings, [fleet.source]);
const quit = new AbortController();
const shown = showDashboard(session, { signal: quit.signal });
await session.failures();

const heaps = [];
for (let step = 0, elapsed = 0; heaps.length < 24; step++, elapsed += stepMs, now += stepMs) {
  for (const { metrics } of fleet.workers) {
    Object.assign(metrics, { jobsPerSec: Math.random() * 500, errorsPerSec: Math.random() * 25 });
  }
  if (elapsed % 20_000 === 0) fleet.addWorker(fleet.workers.shift().service);
  for (let count = 0; count < entriesPerStep; count++) {
    const { service, pid } = fleet.workers[count % fleet.workers.length];
    fleet.log(`job ${step}-${count} ${count % 10 === 0 ? '完了' : 'done'}`.padEnd(40, '.'), { service, pid });
  }
  session.hurry();
  await nextTurn();
  session.fleet.publish();
  await nextTurn();
  if (elapsed >= (heaps.length + 1) * hourMs) {
    // Buffers are freed in the background, which only the next collection waits for.
    globalThis.gc();
    globalThis.gc();
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    heaps.push(heapUsed + arrayBuffers);
  }
}
quit.abort();
await shown;
writeFileSync(heapFile, JSON.stringify(heaps));
