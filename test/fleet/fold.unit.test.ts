import { afterEach, expect, test, vi } from 'vitest';
import { FleetFold } from '../../src/fleet/fold.ts';
import { processesOn } from '../../src/model/identity.ts';
import { defaultThresholds } from '../../src/model/thresholds.ts';
import { jobs, keeper, lost, now, queue, reading, worker } from '../core/reports.ts';

afterEach(() => vi.useRealTimers());

/** Readings a second apart, in which workers come and go, figures change and a source is lost. What has not changed is the same object. */
function story(seed) {
  let state = seed;
  const random = (count) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % count;
  };
  const metrics = () => ({ jobsPerSec: random(20), errorsPerSec: random(3) });
  const seen = (pid) => worker(pid, { service: `s${pid % 5}`, queues: [`q${pid % 3}`], metrics: metrics() });
  let workers = Array.from({ length: 20 }, (_, at) => seen(at + 1));
  let queues = [0, 1, 2].map((at) => queue(`q${at}`));
  const kept = [
    worker(1, { service: 'kept' }),
    worker(900, { service: 'wrapped', identities: processesOn('app-1', [2, 7]) }),
  ];
  return Array.from({ length: 60 }, (_, second) => {
    workers = workers.with(random(20), seen(100 + second)).map((one) => (random(10) ? one : seen(one.pid)));
    queues = queues.map((one) => (random(2) ? one : { ...one, waiting: one.waiting + random(9) }));
    const services = [{ name: 's0', expectedWorkers: 4 + random(2) }];
    return [
      reading('broker', [{ system: jobs, workers, queues, services }], second % 20 > 15 ? lost : {}),
      reading('keeper', second < 30 ? [{ system: keeper, workers: kept }] : []),
    ];
  });
}

function foldAll(readings, scope = {}) {
  const fold = new FleetFold(scope, defaultThresholds);
  return { snapshots: readings.map((one, second) => fold.step(one, now + second * 1000)), events: fold.events.entries };
}

const stored = (value) => JSON.parse(JSON.stringify(value));

test.each([1, 2, 3])(
  'the same readings give the same snapshots, stored or live, and at any real time: seed %i',
  (seed) => {
    const scope = [{}, { service: 's0' }, { host: 'app-1' }][seed - 1];
    const live = foldAll(story(seed), scope);
    expect(live.events.length).toBeGreaterThan(10);
    vi.useFakeTimers({ now: 0 });
    // Stored readings share no objects, so no row can be kept from one step to the next.
    expect(JSON.stringify(foldAll(stored(story(seed)), scope))).toBe(JSON.stringify(live));
  },
);

test('a snapshot can be cloned, and stored as JSON', () => {
  const snapshot = foldAll(story(1)).snapshots[25];
  expect(structuredClone(snapshot)).toEqual(snapshot);
  expect(stored(snapshot)).toEqual(snapshot);
});

test('a stored snapshot grows in step with the fleet', () => {
  const size = (count) => {
    const workers = Array.from({ length: count }, (_, at) => worker(1000 + at));
    return JSON.stringify(foldAll([[reading('broker', [{ system: jobs, workers }])]]).snapshots[0]).length;
  };
  expect(size(1000) / size(100)).toBeLessThan(11);
});

test('rows are kept when the workers before them leave, and are right when all come in another order', () => {
  const all = Array.from({ length: 100 }, (_, at) => worker(1000 + at, { metrics: { jobsPerSec: at } }));
  const lists = [all, all.filter((_, at) => at % 20 >= 10), all.toReversed()];
  const [first, fewer, reversed] = foldAll(
    lists.map((workers) => [reading('broker', [{ system: jobs, workers }])]),
  ).snapshots;
  expect(fewer.workers.filter((row) => first.workers.includes(row))).toHaveLength(50);
  expect(reversed.workers).toEqual(first.workers.toReversed());
});

test('only the rows that changed are made anew', () => {
  const [mail, web] = [worker(1), worker(2, { service: 'web' })];
  const readings = [
    [mail, web],
    [mail, web, worker(3, { service: 'web' })],
  ].map((workers) => [reading('broker', [{ system: jobs, workers }])]);
  const [before, after] = foldAll(readings).snapshots;
  expect(after.services.map((row, at) => row === before.services[at])).toEqual([true, false]);
  expect(after.workers.map((row, at) => row === before.workers[at])).toEqual([true, true, false]);
});
