import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { eventually, tempDir } from '../support/processes.ts';
import { ledgerWorker, startSupervisord, watch } from '../support/supervisord.ts';

/** Has the daemon's Python read a clock that is off, as on a machine with no time service. */
function clockOffBy(seconds) {
  const dir = tempDir();
  writeFileSync(
    join(dir, 'sitecustomize.py'),
    `import time\ntrue_time = time.time\ntime.time = lambda: true_time() + ${seconds}\n`,
  );
  return { PYTHONPATH: dir };
}

test.concurrent.each([3600, -3600])('a clock that is off by %d s gives true ages and rates', async (seconds) => {
  const began = Date.now();
  const server = await startSupervisord(
    { work: { command: ledgerWorker().command }, broken: { command: 'false', startretries: 0 } },
    { env: clockOffBy(seconds) },
  );
  expect(Math.abs((await server.slots())[0].now - Date.now() / 1000 - seconds)).toBeLessThan(60);
  const snapshot = await watch(`${server.farUrl}&ok=^finished`);
  const { startedAt, metrics } = await eventually(() => snapshot().workers.find((row) => row.metrics.jobsPerSec > 0));
  expect(metrics.jobsPerSec).toBeLessThan(20);
  for (const time of [startedAt, snapshot().services[0].crashes[0].at]) {
    expect(time).toBeGreaterThan(began - 3000);
    expect(time).toBeLessThan(Date.now() + 3000);
  }
});

test('a log that is emptied, which resets its count, gives no negative rate and no spike', async () => {
  const server = await startSupervisord({ work: { command: ledgerWorker().command } });
  const snapshot = await watch(`${server.url}?ok=^finished`);
  const rates = new Map();
  await eventually(async () => {
    const { time, services } = snapshot();
    if (services[0].metrics.jobsPerSec === null || rates.has(time)) return false;
    await server.call('clearProcessLogs', 'work');
    return rates.set(time, services[0].metrics.jobsPerSec).size === 4;
  });
  expect([...rates.values()].filter((rate) => !(rate > 0 && rate < 20))).toEqual([]);
});
