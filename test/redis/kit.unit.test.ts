import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { BulkReads } from '../../src/systems/kit/bulk-reads.ts';
import { KeyDiscovery } from '../../src/systems/kit/key-discovery.ts';
import { NameQualifier } from '../../src/systems/kit/name-qualifier.ts';
import { Pager } from '../../src/systems/kit/pager.ts';
import { RemoteClock } from '../../src/systems/kit/remote-clock.ts';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** Reads `count` items of 1 kB over a link. Gives them, the time taken, and the longest that a poll would have waited. */
async function readOver(roundTripMs, bytesPerMs, count) {
  const bulk = new BulkReads();
  bulk.noteReply(roundTripMs);
  const began = performance.now();
  const result = { items: [], ms: 0, longestWaitMs: 0 };
  let freeAt = 0;
  const fetch = (first, last) => {
    const page = Array.from({ length: Math.max(0, Math.min(last + 1, count) - first) }, (_, at) => first + at);
    freeAt = Math.max(freeAt, performance.now()) + (page.length * 1000) / bytesPerMs;
    const waitMs = freeAt - performance.now();
    result.longestWaitMs = Math.max(result.longestWaitMs, waitMs);
    return new Promise((resolve) => setTimeout(resolve, waitMs + roundTripMs, page));
  };
  const read = async () => {
    for await (const page of new Pager(bulk, () => 1000).range(Number.POSITIVE_INFINITY, fetch))
      result.items.push(...page);
    result.ms = performance.now() - began;
  };
  await Promise.all([read(), vi.runAllTimersAsync()]);
  expect(result.items).toEqual(Array.from({ length: count }, (_, at) => at));
  return result;
}

test('pages fill a thin link, and never hold a poll up for long', async () => {
  const { ms, longestWaitMs } = await readOver(30, 125, 2000);
  expect(longestWaitMs).toBeLessThan(400);
  expect(ms).toBeLessThan(1.3 * 16_000);
});

test('a far and wide link is read in few round trips', async () => {
  expect((await readOver(150, 100_000, 20_000)).ms / 150).toBeLessThan(16);
});

test("a remote clock's offset is not moved by slow replies, but follows a step", () => {
  const clock = new RemoteClock();
  const now = Date.now();
  clock.observe(now + 3_600_000);
  clock.observe(now + 3_600_000 - 4000, { askedAt: now - 5000 });
  expect([clock.now(), clock.toLocal(now + 3_600_000)]).toEqual([now + 3_600_000, now]);
  clock.observe(now - 500, { resolutionMs: 1000 });
  expect(Math.abs(clock.toLocal(now) - now)).toBeLessThanOrEqual(1000);
});

test('a name that two prefixes have shared keeps its prefix', () => {
  const names = new NameQualifier();
  const all = [
    { prefix: '', name: 'mail' },
    { prefix: 'eu:', name: 'mail' },
    { prefix: 'eu:', name: 'video' },
  ];
  names.learn(all);
  names.learn(all.slice(1));
  expect(all.map((one) => names.label(one))).toEqual(['mail', 'eu:mail', 'video']);
});

test('a look-alike key is examined ever more rarely, and found once it is real', async () => {
  let [isReal, asked] = [false, 0];
  const examine = async (id) => (++asked && isReal ? id : null);
  const discovery = new KeyDiscovery({ idOf: (key) => key.split(':')[0], examine, limit: 1 });
  const keys = ['a:meta', 'a:wait'];
  for (let second = 0; second < 60; second++) await discovery.update(keys).then(() => vi.advanceTimersByTime(1000));
  expect(asked).toBe(5);
  isReal = true;
  vi.advanceTimersByTime(60_000);
  expect([await discovery.update(keys), discovery.isCut]).toEqual([['a'], false]);
  expect([await discovery.update([...keys, 'b:meta']), discovery.isCut]).toEqual([[], true]);
});
