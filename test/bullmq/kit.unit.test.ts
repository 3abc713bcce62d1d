import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { FailureLog } from '../../src/systems/kit/failure-log.ts';
import { OldestWait } from '../../src/systems/kit/oldest-wait.ts';
import { ReadSchedule } from '../../src/systems/kit/read-schedule.ts';

beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => void vi.useRealTimers());

describe('the oldest wait', () => {
  test('never reaches back past the time when the queue was empty', async () => {
    const wait = new OldestWait();
    await wait.update(0, 50_000, async () => null);
    expect(wait.at(50_000)).toEqual({ sec: 0 });
    await wait.update(1, 51_000, async () => ({ readySince: 1000 }));
    expect(wait.at(52_000)).toEqual({ sec: 2 });
  });

  test('is unknown for a job from the future, and a bound for one that came back', async () => {
    const wait = new OldestWait();
    await wait.update(1, 0, async () => ({ readySince: 60_000 }));
    expect(wait.at(0)).toEqual({ sec: null });
    await wait.update(1, 0, async () => ({ readySince: 1000, bound: 'atMost' }));
    expect(wait.at(4000)).toEqual({ sec: 3, bound: 'atMost' });
  });

  test('fetches a large job again only after a rest, or once the queue has shrunk', async () => {
    const wait = new OldestWait();
    const fetchNext = vi.fn(async () => ({ readySince: 0, bytes: 2_500_000 }));
    for (const waiting of [5, 5, 6]) await wait.update(waiting, 0, fetchNext);
    expect([fetchNext.mock.calls.length, wait.at(1000)]).toEqual([1, { sec: 1, bound: 'atMost' }]);
    await wait.update(5, 0, fetchNext);
    vi.advanceTimersByTime(10_000);
    await wait.update(5, 0, fetchNext);
    expect([fetchNext.mock.calls.length, wait.at(1000)]).toEqual([3, { sec: 1 }]);
  });
});

describe('the read schedule', () => {
  /** Polls once a second, and gives the seconds in which each item was read. */
  async function readTimes(schedule, items, seconds, changes) {
    const times = new Map(items.map((item) => [item, []]));
    for (let second = 0; second < seconds; second++) {
      await schedule.run(items, async (item) => times.get(item).push(second) && changes(item));
      vi.advanceTimersByTime(1000);
    }
    return times;
  }

  test('reads what changes in every poll, backs off from the rest, and says how old that is', async () => {
    const schedule = new ReadSchedule();
    const times = await readTimes(schedule, ['busy', 'still'], 14, (item) => item === 'busy');
    expect(times.get('busy')).toHaveLength(14);
    expect(times.get('still')).toEqual([0, 2, 6, 10]);
    expect([schedule.seenAt('still'), schedule.seenAt('busy')]).toEqual([10_000, undefined]);
    schedule.wake('still');
    expect((await readTimes(schedule, ['still'], 1, () => false)).get('still')).toEqual([0]);
  });

  test('keeps to --interval', async () => {
    const times = await readTimes(new ReadSchedule({ intervalMs: 5000 }), ['busy'], 12, () => true);
    expect(times.get('busy')).toEqual([0, 5, 10]);
  });

  test('lets many busy items take turns, and starves none', async () => {
    const items = Array.from({ length: 1000 }, (_, at) => at);
    const times = await readTimes(new ReadSchedule(), items, 9, () => true);
    expect(new Set([...times.values()].map(({ length }) => length))).toEqual(new Set([3]));
  });
});

test('failures come oldest first, and a short history says so', async () => {
  const [live, notice] = [vi.fn(), vi.fn()];
  const log = new FailureLog('Test', 2);
  const failure = (time) => ({ time, service: 'mail', message: 'failed' });
  const history = await log.read({ history: 10, live, notice }, async (count) => ({
    failures: [9, 8, 7].slice(0, count).map(failure),
    total: 3,
  }));
  expect(history.map(({ time, level }) => [time, level])).toEqual([
    [8, 4],
    [9, 4],
  ]);
  expect(notice.mock.calls).toEqual([['Test: showing the last 2 of 3 stored failures']]);
  log.send([failure(11), { ...failure(10), level: 'warning' }]);
  expect(live.mock.calls.map(([{ time, level }]) => [time, level])).toEqual([
    [10, 5],
    [11, 4],
  ]);
});
