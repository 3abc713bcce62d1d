import { describe, expect, test } from 'vitest';
import { processesOn } from '../../src/model/identity.ts';
import { jobs, keeper, lost, queue, snapshotOf, worker } from '../core/reports.ts';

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
    const { workers, totals } = snapshotOf([seen(1, { startedAt: 1_030_000, state: 'draining' }), kept]);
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
    expect(snapshotOf([seen(1, fields), kept]).workers).toHaveLength(2);
  });

  test('a worker behind a wrapper script merges with the wrapper', () => {
    const wrapper = { system: keeper, workers: [worker(1, { identities: processesOn('app-1', [2]) })] };
    expect(snapshotOf([seen(2, { startedAt: 2_000_000 }), wrapper]).workers).toHaveLength(1);
  });

  test('an indirect worker gives way to a source that hears the pool itself', () => {
    const indirect = {
      system: jobs,
      workers: [1, 9].map((pid) => worker(pid, { startedAt: null, pool: 'main', indirect: true })),
    };
    expect(snapshotOf([indirect, seen(1, { startedAt: null, pool: 'main' })]).workers.map((row) => row.pid)).toEqual([
      1,
    ]);
    expect(snapshotOf([indirect, indirect]).workers.map((row) => row.pid)).toEqual([1, 9]);
  });
});

describe('figures of services and of the fleet', () => {
  test('unknown stays unknown, a partial sum is a lower bound, and load is a mean', () => {
    const workers = [
      worker(1, { metrics: { cpuPercent: 10, loadPercent: 20 } }),
      worker(2, { metrics: { loadPercent: 60 } }),
      worker(null, { state: 'stopped' }),
    ];
    const [service] = snapshotOf([{ system: jobs, workers }]).services;
    expect(service).toMatchObject({ workerCount: 2, metrics: { jobsPerSec: null, cpuPercent: 10, loadPercent: 40 } });
    expect(service.bounds).toEqual({ cpuPercent: 'atLeast' });
  });

  test("a system's counters go to its only service, and are otherwise a total", () => {
    const report = (second) => ({
      system: jobs,
      totals: { jobsPerSec: 20 },
      workers: [worker(1), worker(2, { service: second })],
    });
    expect(snapshotOf([report('mail')]).services[0].metrics.jobsPerSec).toBe(20);
    const { services, totals } = snapshotOf([report('other')]);
    expect(services.map((service) => service.metrics.jobsPerSec)).toEqual([null, null]);
    expect(totals).toMatchObject({ metrics: { jobsPerSec: 20 }, bounds: {}, coveredServices: 2 });
    expect(snapshotOf([report('other')], { service: 'mail' }).totals.metrics.jobsPerSec).toBeNull();
  });

  test("one host is not given the whole service's counters", () => {
    const report = {
      system: jobs,
      services: [{ name: 'mail', expectedWorkers: 2, metrics: { jobsPerSec: 20 } }],
      workers: [worker(1), worker(2, { host: 'app-2' })],
    };
    expect(snapshotOf([report], { host: 'app-2' }).services).toMatchObject([
      { workerCount: 1, expectedWorkers: null, metrics: { jobsPerSec: null } },
    ]);
  });

  test("a queue's figures go to the pool that serves it, and nothing is counted twice", () => {
    const broker = {
      system: jobs,
      queues: [queue('mail', { waiting: 7 })],
      services: [{ name: 'mail', consumersOf: 'mail', metrics: { jobsPerSec: 10, errorsPerSec: null } }],
      workers: [worker(null, { id: 'connection', indirect: true })],
    };
    const pool = {
      system: keeper,
      workers: [1, 2].map((pid) =>
        worker(pid, { service: 'mailers', queues: ['mail'], metrics: { jobsPerSec: 4, errorsPerSec: 1 } }),
      ),
    };
    const { services, totals } = snapshotOf([broker, pool]);
    expect(services).toMatchObject([
      { name: 'mailers', workerCount: 2, queued: 7, metrics: { jobsPerSec: 10, errorsPerSec: 2 } },
    ]);
    expect(totals.metrics.jobsPerSec).toBe(10);
    const counting = { ...pool, services: [{ name: 'mailers', metrics: { jobsPerSec: 9 } }] };
    expect(snapshotOf([broker, counting]).totals.metrics.jobsPerSec).toBe(9);
    // With two queues of that name, nobody can say which is meant.
    expect(snapshotOf([broker, broker, pool]).services.map((service) => service.name)).toEqual(['mail', 'mailers']);
  });

  test('a stale source keeps its rows and leaves the totals', () => {
    const rate = (jobsPerSec) => ({ metrics: { jobsPerSec } });
    const { services, totals } = snapshotOf([
      { system: jobs, status: lost, workers: [worker(1, rate(5))] },
      { system: keeper, workers: [worker(2, { service: 'web', ...rate(3) })] },
    ]);
    expect(services).toMatchObject([{ state: 'stale', ...rate(5) }, { state: 'ok' }]);
    expect(totals).toMatchObject({ workers: 1, staleWorkers: 1, coveredServices: 1, ...rate(3) });
    expect(totals.bounds).toEqual({ workers: 'atLeast', jobsPerSec: 'atLeast' });
  });
});

describe('workers inside workers', () => {
  const parent = (fields) => worker(1, { service: 'kept', identities: processesOn('app-1', [2, 3, 4]), ...fields });
  const kept = { system: keeper, workers: [parent({ metrics: { memoryBytes: 310, jobsPerSec: 15 } })] };
  const child = (pid, fields) => worker(pid, { metrics: { memoryBytes: 100, jobsPerSec: 5 }, busy: 1, ...fields });
  const once = { metrics: { memoryBytes: 310, jobsPerSec: 15 } };

  test('children that report themselves are one worker with their keeper', () => {
    const { workers, totals } = snapshotOf([{ system: jobs, workers: [2, 3, 4].map((pid) => child(pid)) }, kept]);
    expect(workers).toMatchObject([{ service: 'kept', busy: 3, ...once }]);
    expect(totals).toMatchObject({ workers: 1, ...once });
  });

  test.each([
    ['are of several services', [kept, { system: jobs, workers: [child(2), child(3), child(4, { service: 'web' })] }]],
    [
      'have a keeper of their own',
      [kept, { system: { ...keeper, name: 'Inner' }, workers: [2, 3, 4].map((pid) => child(pid)) }],
    ],
    ['are in the same system', [{ system: jobs, workers: [...kept.workers, child(2), child(3), child(4)] }]],
    [
      'name their parent',
      [
        {
          system: jobs,
          workers: [worker(1, { service: 'kept', ...once }), ...[2, 3, 4].map((pid) => child(pid, { parentId: 'w1' }))],
        },
      ],
    ],
  ])('children that %s keep their rows, and are counted once', (_, observations) => {
    const { workers, totals } = snapshotOf(observations);
    const [top, ...children] = workers;
    expect(children.map((row) => row.parentId)).toEqual([top.id, top.id, top.id]);
    expect([top.metrics.memoryBytes, totals]).toMatchObject([10, once]);
  });

  test('a container with no pid is the worker that was started inside it', () => {
    const container = {
      system: keeper,
      workers: [worker(null, { host: 'node-1', identities: [{ host: 'f00d', pid: null }] })],
    };
    const inside = (startedAt) => ({ system: jobs, workers: [worker(1, { host: 'f00d', startedAt })] });
    expect(snapshotOf([container, inside(1_005_000)]).workers).toMatchObject([{ host: 'node-1' }]);
    expect(snapshotOf([container, inside(900_000)]).workers).toHaveLength(2);
  });

  const container = (id, identity) =>
    worker(null, { id, host: 'node-1', identities: [{ host: 'f00d', pid: null, ...identity }] });

  test('of two containers with one host name, neither is guessed', () => {
    const containers = { system: keeper, workers: [container('a'), container('b')] };
    const { workers } = snapshotOf([containers, { system: jobs, workers: [worker(1, { host: 'f00d' })] }]);
    expect(workers.map((row) => [row.parts.length, row.parentId])).toEqual(Array(3).fill([1, null]));
  });

  test("a container that goes by its machine's name does not take in the machine's own workers", () => {
    const containers = { system: keeper, workers: [container('a', { sharesHostName: true })] };
    const seen = { system: jobs, workers: [7, 4112].map((pid) => worker(pid, { host: 'f00d' })) };
    const { workers } = snapshotOf([containers, seen]);
    expect(workers.map(({ parts }) => parts.map((part) => part.worker.pid))).toEqual([[null, 7], [4112]]);
  });

  test.each([
    ['was heard after the start', { seenAt: 1_004_000 }, 1],
    ['was last heard before the start', { seenAt: 999_000 }, 2],
  ])('a worker with no start time that %s', (_, fields, rows) => {
    const heard = { system: jobs, workers: [worker(1, { host: 'f00d', startedAt: null, ...fields })] };
    for (const kept of [container('a'), worker(1, { host: 'f00d' })])
      expect(snapshotOf([{ system: keeper, workers: [kept] }, heard]).workers).toHaveLength(rows);
  });

  test('a manager that is known by a slug and a pid is its keeper, and its supervisors keep their rows', () => {
    const fields = { host: 'my-boxlocal', startedAt: null };
    const managed = {
      system: { ...jobs, hasOnlyPids: true },
      workers: [
        worker(2, { ...fields, service: 'horizon', isManager: true }),
        worker(3, { ...fields, parentId: 'w2', workerCount: 5 }),
      ],
    };
    const host = 'My_Box.local';
    for (const kept of [worker(2, { host }), worker(1, { host, identities: processesOn(host, [2, 3]) })]) {
      const { services } = snapshotOf([{ system: keeper, workers: [{ ...kept, service: 'kept' }] }, managed]);
      expect(services).toMatchObject([
        { name: 'kept', workerCount: 1 },
        { name: 'mail', workerCount: 5, workers: [{ parentId: services[0].workers[0].id }] },
      ]);
    }
  });

  test("a log file's counts stand in for a service's own, and are never added to them", () => {
    const file = {
      system: keeper,
      workers: [],
      services: [{ name: 'mail', workerCount: null, metrics: { jobsPerSec: 9, errorsPerSec: 1 } }],
    };
    const { services } = snapshotOf([file, { system: jobs, workers: [worker(1, { metrics: { jobsPerSec: 10 } })] }]);
    expect(services).toMatchObject([{ workerCount: 1, metrics: { jobsPerSec: 10, errorsPerSec: 1 } }]);
  });

  test('a log file is the service of the workers that write it', () => {
    const written = {
      name: 'app.log',
      workerCount: null,
      writers: processesOn('app-1', [3]),
      counters: { at: 0 },
      metrics: { jobsPerSec: 9 },
    };
    const file = { system: { ...keeper, id: 'file' }, workers: [], services: [written] };
    expect(snapshotOf([file, { system: keeper, workers: [parent()] }]).services).toMatchObject([
      { name: 'kept', workerCount: 1, metrics: { jobsPerSec: 9 } },
    ]);
    expect(snapshotOf([file, kept]).totals).toMatchObject(once);
  });

  test('a log file gives the rate of a service whose job system counts only all services together', () => {
    const written = { name: 'a.log', workerCount: null, counters: { at: 0 }, metrics: { jobsPerSec: 4 } };
    const services = [{ ...written, writers: processesOn('app-1', [1]) }];
    const file = { system: { ...keeper, id: 'file' }, workers: [], services };
    const withWorkers = (...workers) => snapshotOf([file, { system: jobs, workers, totals: { jobsPerSec: 10 } }]);
    const other = worker(3, { service: 'reports' });
    expect(withWorkers(worker(1), other)).toMatchObject({
      services: [{ metrics: { jobsPerSec: 4 } }, { metrics: { jobsPerSec: null } }],
      totals: { metrics: { jobsPerSec: 10 } },
    });
    expect(withWorkers(worker(1), worker(2), other).services[0].bounds.jobsPerSec).toBe('atLeast');
    expect(withWorkers(worker(1)).services[0].metrics.jobsPerSec).toBe(10);
  });

  test('a keeper and a job system that both count the same workers are not added up', () => {
    const counting = { system: keeper, workers: [worker(1)], services: [{ name: 'mail', metrics: { jobsPerSec: 9 } }] };
    const { totals } = snapshotOf([counting, { system: jobs, workers: [worker(1)], totals: { jobsPerSec: 10 } }]);
    expect(totals.metrics.jobsPerSec).toBe(10);
  });
});

describe('what was seen in part', () => {
  const system = {
    system: jobs,
    workers: [worker(1, { metrics: { jobsPerSec: 2 } })],
    queues: [queue('a', { waiting: 12 })],
  };

  test('an unfinished search makes every total a lower bound', () => {
    expect(snapshotOf([system]).totals.bounds).toEqual({});
    expect(snapshotOf([{ ...system, status: { searching: true } }]).totals).toMatchObject({
      queued: 12,
      bounds: { queued: 'atLeast', workers: 'atLeast', jobsPerSec: 'atLeast' },
    });
  });

  test.each([
    [
      'a queue that cannot be counted',
      { queues: [...system.queues, queue('b', { waiting: null })] },
      { queued: 'atLeast' },
    ],
    ['a list of workers that is cut short', { bounds: { workers: 'atLeast' } }, { workers: 'atLeast' }],
    ['a queue whose workers cannot be seen', { queues: [queue('a', { consumers: null })] }, { workers: 'atLeast' }],
  ])('%s marks its total', (_, fields, bounds) => {
    expect(snapshotOf([{ ...system, ...fields }]).totals.bounds).toEqual(bounds);
  });

  test.each([
    ['every source is lost', { ...system, status: lost }],
    [
      'the system cannot list them',
      { system: jobs, workers: [], queues: [], unknown: { workers: 'it keeps no list' } },
    ],
    ['the search has found none yet', { system: jobs, workers: [], status: { searching: true } }],
  ])('the workers are unknown, not 0, when %s', (_, observation) => {
    expect(snapshotOf([observation]).totals.workers).toBeNull();
  });

  test("a keeper's queue is matched by its alias, and only in the system that it names", () => {
    const broker = { system: jobs, workers: [], queues: [queue('{mail}', { alias: 'mail', waiting: 7 })] };
    const queued = (queueSystem) =>
      snapshotOf([broker, { system: keeper, workers: [worker(1, { queues: ['mail'], queueSystem })] }]).services[0]
        .queued;
    expect([queued(undefined), queued('jobs'), queued('other')]).toEqual([7, 7, null]);
  });
});
