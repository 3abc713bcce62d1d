import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { recorderIn, SimulatedFleet, start } from '../recording/simulated-fleet.ts';
import { tempDir } from '../support/processes.ts';
import type { Result } from './measure.ts';

const pollMs = 4000;

/** The fold and the recorder over 24 hours of 100 workers, with one replaced each minute, logs and an hourly finding. */
export async function run(): Promise<Result[]> {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  const [recorder, fleet] = [recorderIn(tempDir(), { bytes: 20e6 }), new SimulatedFleet()];
  const megabytes: number[] = [];
  for (let minute = 1; minute <= 24 * 60; minute++) {
    fleet.workers[minute % 100].pid += 100;
    fleet.failing = minute % 60 === 30;
    for (let time = start + minute * 60_000; time < start + (minute + 1) * 60_000; time += pollMs) {
      fleet.run(recorder, time, 1, false);
      for (const { service, host, pid, jobs } of fleet.workers.slice(0, 20)) {
        const entry = { time, level: 7, service, host, pool: 'shop', pid, message: `job ${jobs} done` };
        fleet.fold.log(entry);
        recorder.log(entry);
      }
    }
    await setImmediate();
    if (minute % 60 > 0) continue;
    collectGarbage();
    await setImmediate();
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    megabytes.push((heapUsed + arrayBuffers) / 1e6);
  }
  const ours = megabytes[23] - megabytes[3];
  return [
    { work: '24 hours of recording, time compressed: growth of memory from hour 4 on', unit: 'MB', ours, target: 2 },
  ];
}
