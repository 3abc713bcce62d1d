import { describe, expect, test } from 'vitest';
import { errorShares } from '../../src/systems/jobs/sidekiq/error-shares.ts';
import { Interruptions } from '../../src/systems/jobs/sidekiq/interruptions.ts';

describe('services that share counters', () => {
  const workers = [
    { service: 'billing', queues: ['invoices', 'default'] },
    { service: 'shop', queues: ['orders', 'default'] },
  ];
  const shares = (total, byQueue) =>
    errorShares(workers, total, new Map(Object.entries(byQueue))).map(
      ({ metrics, bounds }) => `${bounds?.errorsPerSec ?? 'exactly'} ${metrics.errorsPerSec}`,
    );

  test.each([
    ['nothing fails', 0, {}, ['exactly 0', 'exactly 0']],
    ["one's own queue fails", 3, { invoices: 3 }, ['atLeast 3', 'atMost 0']],
    ['a queue of both fails', 3, { default: 3 }, ['atMost 3', 'atMost 3']],
    ['some failures are not stored', 5, { invoices: 3 }, ['atLeast 3', 'atMost 2']],
    ['more are stored than were counted', 1, { orders: 3 }, ['atMost 0', 'atLeast 1']],
    ['the total is not known yet', null, { invoices: 3 }, ['atLeast 3']],
  ])('%s', (_, total, byQueue, expected) => expect(shares(total, byQueue)).toEqual(expected));
});

describe('jobs that a quiet interrupts', () => {
  const beat = (beatAt, quiet, busy, version = '8.1.7') => [
    { identity: 'a', beatAt, quiet, busy, concurrency: 5, info: { version } },
  ];
  const failuresAfter = (...readings) => {
    const interruptions = new Interruptions();
    return readings.map(([failed, beats]) => interruptions.subtractFrom(failed, beats, 0));
  };

  test('are no failures, up to one for each thread', () => {
    expect(failuresAfter([0, beat(1, false, 5)], [3, beat(2, true, 2)], [9, beat(3, true, 0)], [10, []])).toEqual([
      0, 0, 4, 5,
    ]);
    expect(failuresAfter([7, beat(1, false, 0)], [12, []])).toEqual([7, 7]);
  });

  test("do not excuse a running process, another's failures, or a version without iterable jobs", () => {
    expect(failuresAfter([0, beat(1, false, 5)], [3, beat(2, false, 2)])).toEqual([0, 3]);
    expect(failuresAfter([0, beat(1, true, 5)], [3, beat(1, true, 5)])).toEqual([0, 3]);
    expect(failuresAfter([0, beat(1, false, 5, '7.2.4')], [3, beat(2, true, 0, '7.2.4')])).toEqual([0, 3]);
  });
});
