import { describe, expect, test } from 'vitest';
import { mergeFleet } from '../../src/fleet/merge.ts';
import { rowIds } from '../../src/fleet/row-ids.ts';
import { jobs, keeper, queue, worker } from './reports.ts';

function census(reports, scope = {}) {
  const origins = reports.map(({ stale = false, ...observation }, at) => ({
    key: `s${at}`,
    source: `s${at}`,
    observation,
    stale,
    seenAt: 1,
  }));
  return mergeFleet(origins, scope, rowIds(), () => null);
}

describe('merging workers', () => {
  const kept = {
    system: keeper,
    workers: [worker(1, { service: 'kept', metrics: { jobsPerSec: 1, memoryBytes: 100, cpuPercent: 7 } })],
  };
  const seen = (pid, fields) => ({
    system: jobs,
    workers: [worker(pid, { metrics: { jobsPerSec: 5, memoryBytes: 90 }, ...fields })],
  });

  test('one process from two systems is one row, each trusted for what it knows', () => {
    const { workers, totals } = census([seen(1, { startedAt: 1_030_000, state: 'draining' }), kept]);
    expect(workers).toMatchObject([
      { service: 'kept', state: 'draining', metrics: { jobsPerSec: 5, memoryBytes: 100, cpuPercent: 7 } },
    ]);
    expect(totals).toMatchObject({ workers: 1, metrics: { jobsPerSec: 5 } });
  });

  test.each([
    ['another host', { host: 'app-2' }],
    ['an earlier start', { startedAt: 990_000 }],
    ['a much later start', { startedAt: 2_000_000 }],
    ['no start time', { startedAt: null }],
  ])('the same pid with %s is another process', (_, fields) => {
    expect(census([seen(1, fields), kept]).workers).toHaveLength(2);
  });

  test('a worker behind a wrapper script merges with the wrapper', () => {
    const wrapper = { system: keeper, workers: [worker(1, { childPids: [2] })] };
    expect(census([seen(2, { startedAt: 2_000_000 }), wrapper]).workers).toHaveLength(1);
  });

  test('hearsay gives way to a source that hears the pool itself', () => {
    const hearsay = { system: jobs, workers: [1, 9].map((pid) => worker(pid, { startedAt: null, secondHand: true })) };
    expect(census([hearsay, seen(1, { startedAt: null })]).workers.map((row) => row.pid)).toEqual([1]);
    expect(census([hearsay, hearsay]).workers.map((row) => row.pid)).toEqual([1, 9]);
  });
});

describe('figures of services and of the fleet', () => {
  test('unknown stays unknown, a partial sum is a lower bound, and load is a mean', () => {
    const workers = [
      worker(1, { metrics: { cpuPercent: 10, loadPercent: 20 } }),
      worker(2, { metrics: { loadPercent: 60 } }),
      worker(null, { state: 'stopped' }),
    ];
    const [service] = census([{ system: jobs, workers }]).services;
    expect(service).toMatchObject({ workerCount: 2, metrics: { jobsPerSec: null, cpuPercent: 10, loadPercent: 40 } });
    expect(service.bounds).toEqual({ cpuPercent: 'atLeast' });
  });

  test("a system's counters go to its only service, and are otherwise a total", () => {
    const report = (second) => ({
      system: jobs,
      totals: { jobsPerSec: 20 },
      workers: [worker(1), worker(2, { service: second })],
    });
    expect(census([report('mail')]).services[0].metrics.jobsPerSec).toBe(20);
    const { services, totals } = census([report('other')]);
    expect(services.map((service) => service.metrics.jobsPerSec)).toEqual([null, null]);
    expect(totals).toMatchObject({ metrics: { jobsPerSec: 20 }, bounds: {}, coveredServices: 2 });
    expect(census([report('other')], { service: 'mail' }).totals.metrics.jobsPerSec).toBeNull();
  });

  test("one host is not given the whole service's counters", () => {
    const report = {
      system: jobs,
      services: [{ name: 'mail', expectedWorkers: 2, metrics: { jobsPerSec: 20 } }],
      workers: [worker(1), worker(2, { host: 'app-2' })],
    };
    expect(census([report], { host: 'app-2' }).services).toMatchObject([
      { workerCount: 1, expectedWorkers: null, metrics: { jobsPerSec: null } },
    ]);
  });

  test("a queue's figures go to the pool that serves it, and nothing is counted twice", () => {
    const broker = {
      system: jobs,
      queues: [queue('mail', { waiting: 7 })],
      services: [{ name: 'mail', standsInForQueue: 'mail', metrics: { jobsPerSec: 10, errorsPerSec: null } }],
      workers: [worker(null, { id: 'connection' })],
    };
    const pool = {
      system: keeper,
      workers: [1, 2].map((pid) =>
        worker(pid, { service: 'mailers', queues: ['mail'], metrics: { jobsPerSec: 4, errorsPerSec: 1 } }),
      ),
    };
    const { services, totals } = census([broker, pool]);
    expect(services).toMatchObject([
      { name: 'mailers', workerCount: 2, queued: 7, metrics: { jobsPerSec: 10, errorsPerSec: 2 } },
    ]);
    expect(totals.metrics.jobsPerSec).toBe(10);
    const counting = { ...pool, services: [{ name: 'mailers', metrics: { jobsPerSec: 9 } }] };
    expect(census([broker, counting]).totals.metrics.jobsPerSec).toBe(9);
    // With two queues of that name, nobody can say which is meant.
    expect(census([broker, broker, pool]).services.map((service) => service.name)).toEqual(['mail', 'mailers']);
  });

  test('a stale source keeps its rows and leaves the totals', () => {
    const rate = (jobsPerSec) => ({ metrics: { jobsPerSec } });
    const { services, totals } = census([
      { system: jobs, stale: true, workers: [worker(1, rate(5))] },
      { system: keeper, workers: [worker(2, { service: 'web', ...rate(3) })] },
    ]);
    expect(services).toMatchObject([{ state: 'stale', ...rate(5) }, { state: 'ok' }]);
    expect(totals).toMatchObject({ workers: 1, staleWorkers: 1, coveredServices: 1, ...rate(3) });
  });
});
