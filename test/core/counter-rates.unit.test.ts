import { expect, test } from 'vitest';
import { CounterRates } from '../../src/fleet/counter-rates.ts';

/** One job every 10 s, read each second for 29 s. Lines are missed in the seconds of `missed`. */
function sample(windowMs, missed = []) {
  const rates = new CounterRates();
  rates.averageOver(windowMs);
  let last = [];
  for (let second = 0; second <= 29; second++) {
    const row = {
      counters: { at: 1000 * second, jobs: Math.floor(second / 10) },
      bounds: missed.includes(second) ? { jobsPerSec: 'atLeast' } : {},
    };
    const named = [{ ...row, id: 'mail', name: 'mail' }];
    last = rates.add([{ ...row, system: { id: 'jobs' }, workers: named, services: named, queues: named }]);
  }
  const [{ totals, bounds, workers, services, queues }] = last;
  return [{ metrics: totals, bounds }, ...workers, ...services, ...queues].map((row) => [
    (row.metrics ?? row).jobsPerSec,
    row.bounds.jobsPerSec,
  ]);
}

test('a rate covers the whole of a long window', () => {
  expect(sample(30_000)).toEqual(Array(4).fill([2 / 29, undefined]));
});

test('what was missed early in a long window still marks the rate', () => {
  expect(sample(30_000, [3])).toEqual(Array(4).fill([2 / 29, 'atLeast']));
  expect(sample(2000, [3])).toEqual(Array(4).fill([0, undefined]));
});
