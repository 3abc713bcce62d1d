import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { jobs, queue, sessionOn, sourceOf, worker } from '../core/reports.ts';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** Watches a system whose report is a function of the seconds that have passed. */
async function watch(reportAt, seconds = 1) {
  const start = Date.now();
  const session = sessionOn([
    sourceOf('broker', () => [{ system: jobs, workers: [], ...reportAt((Date.now() - start) / 1000) }]),
  ]);
  onTestFinished(() => session.close());
  await vi.advanceTimersByTimeAsync(seconds * 1000);
  return session.fleet;
}

const texts = (fleet) => fleet.snapshot.findings.map((finding) => finding.text);
const one = (fields) => ({ workers: [worker(1, fields)] });
const megabytes = (count) => count * 2 ** 20;

test.each([
  ['healthy', () => one({ metrics: { jobsPerSec: 100, errorsPerSec: 1, loadPercent: 50 } }), 'ok', undefined],
  ['idle', () => one({ metrics: { jobsPerSec: 0 } }), 'idle', undefined],
  [
    'errors',
    (t) => one({ metrics: { jobsPerSec: 100, errorsPerSec: t > 80 ? 19 : 0 } }),
    'errors',
    'mail: 19% of jobs failing',
  ],
  [
    'errors that rise',
    (t) => one({ metrics: { jobsPerSec: 100, errorsPerSec: Math.max(0, Math.round(t) - 30) } }),
    'errors',
    'mail: 70% of jobs failing, and rising',
  ],
  [
    'more errors, of as many more jobs',
    (t) => one({ metrics: { jobsPerSec: 10 * t, errorsPerSec: 2 * t } }),
    'errors',
    'mail: 20% of jobs failing',
  ],
  [
    'double-counted errors',
    () => one({ metrics: { jobsPerSec: 5, errorsPerSec: 10 }, bounds: { errorsPerSec: 'atMost' } }),
    'errors',
    'mail: up to 100% of jobs failing',
  ],
  ['saturated', () => one({ metrics: { loadPercent: 97 } }), 'busy', 'mail: saturated, load is 97%'],
  [
    'stuck',
    () => one({ state: 'stuck', reason: 'silent for 40s' }),
    'stuck',
    'mail: 1 worker stuck: app-1:1 (silent for 40s)',
  ],
  [
    'short',
    () => ({ ...one(), services: [{ name: 'mail', expectedWorkers: 3 }] }),
    'short',
    'mail: only 1 of 3 workers running',
  ],
  ['down', () => one({ state: 'failed', reason: 'no such file' }), 'down', 'mail: no worker is running (no such file)'],
  [
    'crash loop',
    () => ({
      ...one(),
      services: [
        { name: 'mail', crashes: [1, 2, 3].map((ago) => ({ at: Date.now() - ago * 1000, reason: 'exit 1' })) },
      ],
    }),
    'crashing',
    'mail: crash loop, 3 crashes in 5 minutes (exit 1)',
  ],
  [
    'leak',
    (t) => one({ metrics: { memoryBytes: megabytes(100 + t) } }),
    'memory',
    'mail: memory of worker app-1:1 keeps growing, now 200M',
  ],
  [
    'memory that rises and falls',
    (t) => one({ metrics: { memoryBytes: megabytes(100 + (t % 40) * 5) } }),
    'ok',
    undefined,
  ],
  [
    'backlog',
    (t) => ({ ...one({ queues: ['q'] }), queues: [queue('q', { waiting: t * 3 })] }),
    'backlog',
    'queue q: backlog growing by 3.0 a second, 300 waiting',
  ],
  [
    'unserved',
    () => ({ ...one(), queues: [queue('q', { waiting: 2, consumers: 0 })] }),
    'ok',
    'queue q: 2 jobs waiting, and no worker serves it',
  ],
  ['workers unknown', () => ({ ...one(), queues: [queue('q', { waiting: 2, consumers: null })] }), 'ok', undefined],
])('%s', async (_, reportAt, state, text) => {
  vi.setSystemTime(1_800_000_001_000);
  const fleet = await watch(reportAt, 100);
  expect(fleet.snapshot.services[0].state).toBe(state);
  expect(texts(fleet)).toEqual(text ? [text] : []);
});

test('errors that are counted only for several services together are still a finding', async () => {
  const workers = [worker(1), worker(2, { service: 'web' })];
  const fleet = await watch(() => ({ workers, totals: { jobsPerSec: 20, errorsPerSec: 10 } }));
  expect(texts(fleet)).toEqual(['Jobs (mail, web): 50% of jobs failing']);
});

test('a crash loop that was mended clears after a calm minute', async () => {
  const crashes = [3, 2, 1].map((ago) => ({ at: Date.now() - ago * 1000, reason: 'exit 1' }));
  const fleet = await watch(() => ({ ...one(), services: [{ name: 'mail', crashes }] }), 55);
  expect(fleet.snapshot.services[0].state).toBe('crashing');
  await vi.advanceTimersByTimeAsync(10_000);
  expect(texts(fleet)).toEqual([]);
});

test('a source with nothing in it says what was looked for', async () => {
  expect(texts(await watch(() => ({})))).toEqual(['broker: nothing found; looked for tests']);
});

test('a shrinking backlog has a time to drain', async () => {
  const fleet = await watch((t) => ({ queues: [queue('q', { waiting: 1000 - t * 10 })] }), 40);
  expect(fleet.snapshot.queues[0].drainSec).toBeCloseTo(60, -1);
});

test('a backlog that has begun to shrink no longer reads as growing', async () => {
  const fleet = await watch((t) => ({ queues: [queue('q', { waiting: t < 60 ? t * 10 : 600 - (t - 60) * 4 })] }), 73);
  expect([fleet.snapshot.queues[0].growthPerSec < 0, texts(fleet)]).toEqual([true, []]);
});

test('an outage is a gap in the trend, never a zero', async () => {
  const fleet = await watch((t) => {
    if (t > 20 && t < 40) throw new Error('down');
    return one({ metrics: { jobsPerSec: 8 } });
  }, 60);
  expect(
    fleet.history.trend('service', 'mail', 'jobsPerSec', Date.now(), 60_000, 6).filter((value) => value !== 8),
  ).toContain(null);
  expect(new Set(fleet.history.trend('fleet', '', 'jobsPerSec', Date.now(), 60_000, 60))).toEqual(new Set([8, null]));
  expect(fleet.events.entries.map(({ kind }) => kind)).toEqual(['raised', 'cleared']);
});

test('events tell who left, crashed and joined, and what was raised and cleared', async () => {
  const crashedAt = Date.now() + 5000;
  const fleet = await watch(
    (t) => ({
      workers: [worker(1), ...(t < 5 ? [worker(2)] : t < 10 ? [] : [worker(3)])],
      services: [
        { name: 'mail', expectedWorkers: 2, crashes: t < 5 ? [] : [{ at: crashedAt, reason: 'signal KILL' }] },
      ],
    }),
    15,
  );
  expect(fleet.events.entries.map(({ text }) => text)).toEqual([
    'a worker crashed: signal KILL',
    '1 worker left: app-1:2',
    'mail: only 1 of 2 workers running (signal KILL)',
    '1 worker joined: app-1:3',
    'over after 5s: mail: only 1 of 2 workers running (signal KILL)',
  ]);
});

test('a source that hangs holds up no other', async () => {
  const session = sessionOn([
    sourceOf('frozen', () => new Promise(() => {})),
    sourceOf('fine', () => [{ system: jobs, ...one() }]),
  ]);
  onTestFinished(() => session.close());
  await vi.advanceTimersByTimeAsync(10);
  expect(session.fleet.snapshot.workers).toHaveLength(1);
  await vi.advanceTimersByTimeAsync(4000);
  expect(await session.failures()).toEqual(['frozen: no answer within 4 s']);
});
