import fc from 'fast-check';
import { expect, test } from 'vitest';
import { dialects } from '../../src/systems/jobs/sidekiq/dialects.ts';
import { ThroughputMeter } from '../../src/systems/jobs/sidekiq/throughput.ts';

/** Polls simulated processes once a second for two minutes. Each beats every 10 s from `start` until `end`. */
function simulate(processes, { resetAt = Number.POSITIVE_INFINITY } = {}) {
  const meter = new ThroughputMeter();
  const lastBeat = ({ start }, now) => now - ((now - start) % 10_007);
  const counted = (now) =>
    processes.reduce((sum, process) => {
      const { start, end = Number.POSITIVE_INFINITY, perSec } = process;
      return now < start
        ? sum
        : sum + Math.floor((((now >= end ? end : lastBeat(process, now)) - start) * perSec) / 1000);
    }, 0);
  return Array.from({ length: 120 }, (_, second) => {
    const now = 1_000_000 + second * 1000;
    const beats = processes.flatMap((process, at) =>
      now < process.start || now >= process.end
        ? []
        : { identity: `p${at}`, dialect: dialects.sidekiq7, startedAt: process.start, beatAt: lastBeat(process, now) },
    );
    const jobs = counted(now) - (now >= resetAt ? counted(resetAt) : 0);
    return meter.add({ jobs, errors: 0 }, beats, now)?.jobs ?? null;
  });
}

/** One busy process that starts at `start`, among idle ones. */
const busyAmongIdle = (start, ...others) => [{ start, perSec: 500 }, ...others.map((at) => ({ start: at, perSec: 0 }))];

function expectNear(rates, expected, share) {
  for (const rate of rates) expect(Math.abs(rate - expected)).toBeLessThanOrEqual(expected * share);
}

test('a steady load reads steady after one heartbeat, however it is spread over the processes', () => {
  const process = fc.record({ start: fc.integer({ min: 0, max: 10_000 }), perSec: fc.constantFrom(0, 5, 20, 500) });
  fc.assert(
    fc.property(fc.array(process, { minLength: 1, maxLength: 30 }), (processes) => {
      const rates = simulate(processes);
      expect(rates[0]).toBeNull();
      expect(rates.slice(11)).not.toContain(null);
      expectNear(
        rates.slice(11),
        processes.reduce((sum, { perSec }) => sum + perSec, 0),
        0.1,
      );
    }),
    { examples: [[busyAmongIdle(0, 294, 8830)], [busyAmongIdle(3296, 2301, 8830, 0)], [busyAmongIdle(9301, 0, 294)]] },
  );
});

test('a process that is replaced makes no dip and no spike', () => {
  const rates = simulate([
    { start: 0, perSec: 10 },
    { start: 3000, end: 1_044_400, perSec: 10 },
    { start: 1_044_400, perSec: 10 },
  ]);
  expectNear(rates.slice(11), 20, 0.05);
});

test('after a counter reset the rate is unknown, then right', () => {
  const rates = simulate([{ start: 0, perSec: 20 }], { resetAt: 1_050_000 });
  expect(rates[50]).toBeNull();
  expect(rates.at(-1)).not.toBeNull();
  expectNear(
    rates.filter((rate) => rate !== null),
    20,
    0.02,
  );
});

test('when the last process leaves the rate falls to zero', () => {
  expect(simulate([{ start: 0, end: 1_030_000, perSec: 20 }]).at(-1)).toBe(0);
});
