import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { sleep } from '../../src/time.ts';
import { jobs, queue, sessionOn, worker } from '../core/reports.ts';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const seconds = (count) => vi.advanceTimersByTimeAsync(count * 1000);
const oneWorker = [{ system: jobs, workers: [worker(1)] }];

function watch(connection, settings, options) {
  const connect = async () => Object.assign(connection, { close() {} });
  const session = sessionOn([{ name: 'broker', kind: 'test', looksFor: 'tests', connect }], settings, options);
  onTestFinished(() => session.close());
  return session;
}

test('counters become rates, with no spike after a reset or an outage', async () => {
  const start = Date.now();
  const session = watch({
    async poll() {
      const second = (Date.now() - start) / 1000;
      if (second > 20 && second < 25) throw new Error('down');
      const total = second < 10 ? second : second < 25 ? second - 10 : second + 1000;
      const counters = { at: Date.now(), jobs: total * 8, errors: total * 2 };
      const queues = [queue('q', { errorsPerSec: 1, counters: { ...counters, arrivals: total * 3 } })];
      return [{ system: jobs, workers: [worker(1, { counters })], queues, counters }];
    },
  });
  const shown = new Set();
  session.fleet.subscribe(() => shown.add(session.fleet.snapshot.totals.metrics.jobsPerSec));
  await seconds(40);
  expect(shown).toEqual(new Set([null, 8]));
  expect(session.fleet.snapshot).toMatchObject({
    workers: [{ metrics: { jobsPerSec: 8, errorsPerSec: 2 } }],
    queues: [{ jobsPerSec: 8, errorsPerSec: 1, arrivalsPerSec: 3 }],
  });
});

test('--interval sets the pace and makes nothing stale, but a hurried poll comes at once', async () => {
  const poll = vi.fn(() => sleep(100).then(() => oneWorker));
  const session = watch({ poll }, { intervalMs: 20_000 });
  await seconds(59);
  expect([poll.mock.calls.length, session.fleet.snapshot.findings]).toEqual([3, []]);
  session.hurry();
  await seconds(0.05);
  session.hurry();
  await seconds(1);
  expect(poll).toHaveBeenCalledTimes(5);
});

test('a first answer may take long while bytes arrive, and shows its progress', async () => {
  const start = Date.now();
  const session = watch({
    get bytesReceived() {
      return (Date.now() - start) * 100;
    },
    poll: () => sleep(30_000).then(() => oneWorker),
  });
  await seconds(20);
  expect(session.statuses()).toMatchObject([{ state: 'connecting', progress: 'reading, 1.9M so far' }]);
  await seconds(11);
  expect(session.statuses()).toMatchObject([{ state: 'connected', progress: null }]);
});

test('a source that answers with old data is stale', async () => {
  const stale = { reason: 'it has lost its master', since: Date.now() - 90_000 };
  const { fleet } = watch({ stale, poll: async () => oneWorker });
  await seconds(0.1);
  expect(fleet.snapshot.findings).toMatchObject([
    { kind: 'stale', text: 'broker: no data for 1m 30s, it has lost its master' },
  ]);
  expect([fleet.snapshot.services[0].state, fleet.snapshot.workers[0].seenAt]).toEqual(['stale', stale.since]);
});

test('a command waits for a search, unless it has what it needs', async () => {
  const searching = () => ({ pending: [{ kind: 'search', done: 0.43 }], poll: () => sleep(500).then(() => oneWorker) });
  const answered = [];
  const sessions = [undefined, (fleet) => fleet.workers.length > 0].map((isEnough) =>
    watch(searching(), {}, { once: true, isEnough }),
  );
  for (const [at, session] of sessions.entries()) void session.answered().then(() => answered.push(at));
  await seconds(5);
  expect([answered, sessions[0].statuses()[0].progress]).toEqual([[1], 'searching, 43%']);
});

test('a command waits for the figures of only the systems that it names', async () => {
  const slow = { system: { ...jobs, id: 'slow' }, workers: [], pending: [{ kind: 'rates', timeoutMs: 9000 }] };
  const session = watch({ poll: async () => [...oneWorker, slow] }, {}, { once: true });
  const sampled = [];
  void session.sample().then(() => sampled.push('all'));
  void session.sample({ only: (fleet) => fleet.services[0].origins }).then(() => sampled.push('one'));
  await seconds(1);
  expect(sampled).toEqual(['one']);
});
