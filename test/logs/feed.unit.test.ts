import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { LogFeed } from '../../src/logs/feed.ts';
import { entry } from './entries.ts';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const at = (time) => entry(String(time), { time });

function setUp(sources, options = {}) {
  const [shown, notices] = [[], []];
  const sink = { entry: ({ time }) => shown.push(time), notice: (text) => notices.push(text) };
  const feed = new LogFeed({ sources, history: 100, follow: true, sink, ...options });
  const connect = (source) => {
    const link = {};
    const readLogs = (request) =>
      new Promise((resolve, reject) => {
        link.reject = reject;
        link.live = (...times) => times.map((time) => request.live(at(time)));
        link.history = async (...times) => {
          resolve(times.slice(-request.history).map(at));
          await vi.advanceTimersByTimeAsync(0);
        };
      });
    feed.attach(source, { readLogs });
    return link;
  };
  return { feed, connect, shown, notices };
}

test('nothing is missed or repeated, wherever the history ends and whenever it comes', async () => {
  const cuts = fc.tuple(fc.nat(20), fc.nat(20), fc.nat(20));
  await fc.assert(
    fc.asyncProperty(cuts, fc.boolean(), async ([one, other, arrival], late) => {
      // Each line is logged twice in the same millisecond.
      const all = Array.from({ length: 40 }, (_, index) => index >> 1);
      const [liveFrom, historyTo] = [2 * Math.min(one, other), 2 * Math.max(one, other)];
      const { connect, shown } = setUp(['a']);
      const link = connect('a');
      link.live(...all.slice(liveFrom, liveFrom + arrival));
      if (late) vi.advanceTimersByTime(1000);
      await link.history(...all.slice(0, historyTo));
      link.live(...all.slice(liveFrom + arrival));
      expect(late ? shown.toSorted((a, b) => a - b) : shown).toEqual(all);
    }),
  );
});

test('histories are merged by time, and what two sources both keep shows once', async () => {
  const { feed, connect, shown } = setUp(['a', 'b']);
  const [a, b] = [connect('a'), connect('b')];
  a.live(5, 6);
  await a.history(1, 3, 4);
  await b.history(2, 3, 5);
  await feed.ready;
  expect(shown).toEqual([1, 2, 3, 4, 5, 6]);
});

test('a slow history or a source that is still connecting holds the tail for a second', async () => {
  const { connect, shown, notices } = setUp(['a', 'b']);
  const a = connect('a');
  a.live(2);
  vi.advanceTimersByTime(999);
  expect(shown).toEqual([]);
  vi.advanceTimersByTime(1);
  expect(shown).toEqual([2]);
  await a.history(1, 2);
  expect([shown, notices]).toEqual([[2, 1], ['1 earlier entry read from a']]);
});

test('a source that is down holds nothing up', async () => {
  const { feed, connect, shown } = setUp(['a', 'b']);
  feed.detach('b');
  await connect('a').history(1);
  expect(shown).toEqual([1]);
});

test.each([0, 2])('a reconnect fills the gap, and repeats nothing, after a history of %i', async (history) => {
  const { feed, connect, shown, notices } = setUp(['a'], { history });
  const first = connect('a');
  await first.history(1, 2, 3);
  first.live(4);
  feed.detach('a');
  const second = connect('a');
  first.live(99);
  second.live(8, 9);
  await second.history(1, 2, 3, 4, 5, 6, 7, 8);
  expect(shown).toEqual([2, 3, 4, 5, 6, 7, 8, 9].slice(2 - history));
  expect(notices[0]).toMatch(/^a was out of reach from .* may be missing$/);
});

test('a flood ahead of a late history does not make it repeat', async () => {
  const { connect, shown } = setUp(['a']);
  const link = connect('a');
  vi.advanceTimersByTime(1000);
  for (let time = 1; time <= 50_000; time++) link.live(time);
  await link.history(0, 1, 2);
  expect(shown.slice(50_000)).toEqual([0]);
});

test('entries held back are not lost with their link', () => {
  const { feed, connect, shown } = setUp(['a']);
  connect('a').live(1);
  feed.detach('a');
  expect(shown).toEqual([1]);
});

test('a history that fails or never comes is reported', async () => {
  const { feed, connect, notices } = setUp(['a', 'b'], { follow: false });
  connect('a').reject(new Error('refused'));
  connect('b');
  await vi.advanceTimersByTimeAsync(10_000);
  await feed.ready;
  expect(notices).toEqual(['a: cannot read logs: refused', 'b: cannot read logs: no answer within 10 s']);
});

test('says so when no source has logs', () => {
  const { feed, notices } = setUp(['a']);
  feed.attach('a', {});
  expect(notices).toEqual([expect.stringContaining('no logs are kept at a')]);
});
