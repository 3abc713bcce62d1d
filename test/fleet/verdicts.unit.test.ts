import { describe, expect, test } from 'vitest';
import { FleetFold } from '../../src/fleet/fold.ts';
import { findUnjudged } from '../../src/fleet/unjudged.ts';
import { defaultThresholds } from '../../src/model/thresholds.ts';
import { jobs, keeper, lost, now, queue, reading, snapshotOf, worker } from '../core/reports.ts';

const texts = ({ findings }) => findings.map((finding) => finding.text);
const states = ({ services }) => services.map((service) => service.state);
const unjudged = (snapshot) => findUnjudged(snapshot, defaultThresholds);
const blocked = (snapshot) => unjudged(snapshot).flatMap(({ blocking, subjects }) => (blocking ? subjects : []));
const job = (seconds) => ({ name: 'Export', queue: 'mail', startedAt: now - seconds * 1000 });

describe('running jobs', () => {
  function broker(fields) {
    const mail = queue('mail', { waiting: 30, active: 1, jobsPerSec: 0, oldestActive: job(120), ...fields });
    const services = [{ name: 'mail', consumersOf: 'mail', workerCount: 1, metrics: { jobsPerSec: mail.jobsPerSec } }];
    return [{ system: jobs, workers: [], services, queues: [mail] }];
  }

  test('a job that hangs while others wait is a finding', () => {
    const snapshot = snapshotOf(broker());
    expect(texts(snapshot)).toEqual(['queue mail: 1 job running for 2m, nothing finishing, 30 waiting']);
    expect(states(snapshot)).toEqual(['stuck']);
  });

  test.each([
    ['it has not run long', { oldestActive: job(30) }],
    ['no other waits', { waiting: 0 }],
    ['others are finishing', { jobsPerSec: 2 }],
    ['another finished a while ago', { active: 4, lastFinishedAt: now - 20_000 }],
  ])('a long job is neither a finding nor idle when %s', (_, fields) => {
    const snapshot = snapshotOf(broker(fields));
    expect([texts(snapshot), states(snapshot)]).toEqual([[], ['ok']]);
  });

  test('a job does not grow old between two polls that are far apart', () => {
    const [observation] = broker();
    expect(texts(snapshotOf([{ ...observation, status: { seenAt: now - 110_000 } }]))).toEqual([]);
  });

  test("it is found from the workers' own jobs too, and only once", () => {
    const system = (held, fields) => ({
      system: jobs,
      workers: [worker(1, { jobs: held, queues: ['mail'], metrics: { loadPercent: 100 } })],
      queues: [queue('mail', { waiting: 3, ...fields })],
    });
    const stuck = (observation) =>
      snapshotOf([observation]).findings.flatMap(({ kind, scope }) => (kind === 'stuck' ? scope : []));
    expect(stuck(system([job(120), job(90)]))).toEqual(['service']);
    expect(stuck(system([job(120), job(1)]))).toEqual([]);
    expect(stuck(system([job(120)], { oldestActive: job(120), jobsPerSec: 0 }))).toEqual(['queue']);
  });

  test('one job and the failed set have limits', () => {
    const observations = broker({ waiting: 0, failed: 11 });
    expect(texts(snapshotOf(observations, {}, { jobSeconds: 100, failedJobs: 10 }))).toEqual([
      'queue mail: job Export has run for 2m, over the limit of 1m 40s',
      'queue mail: 11 failed jobs, over the limit of 10',
    ]);
    expect(texts(snapshotOf(observations, {}, { jobSeconds: 130, failedJobs: 11 }))).toEqual([]);
  });
});

describe('errors that several services count together', () => {
  const own = (name, errorsPerSec, bound) => ({ name, metrics: { errorsPerSec }, bounds: { errorsPerSec: bound } });
  const shared = (services, errorsPerSec = 3) => ({
    system: jobs,
    totals: { jobsPerSec: 20, errorsPerSec },
    workers: [worker(1, { service: 'billing' }), worker(2)],
    services,
  });

  test('a service is not well while they fail, whatever the scope', () => {
    const snapshot = snapshotOf([shared()], { service: 'billing' });
    expect([texts(snapshot), states(snapshot), blocked(snapshot)]).toEqual([[], ['unknown'], ['billing']]);
    expect(blocked(snapshotOf([shared([], 0.1)], { service: 'billing' }))).toEqual([]);
  });

  test("a service's own bounds blame it or clear it", () => {
    const observation = shared([own('billing', 3, 'atLeast'), own('mail', 0, 'atMost')]);
    expect(texts(snapshotOf([observation], { service: 'billing' }))).toEqual(['billing: at least 15% of jobs failing']);
    const mail = snapshotOf([observation], { service: 'mail' });
    expect([texts(mail), blocked(mail)]).toEqual([[], []]);
    expect(snapshotOf([observation]).totals.metrics.errorsPerSec).toBe(3);
  });

  test.each([own('mail', 0, 'atLeast'), own('mail', 3, 'atMost')])(
    'a bound of $bounds.errorsPerSec $metrics.errorsPerSec does neither',
    (bound) => {
      const snapshot = snapshotOf([shared([bound])], { service: 'mail' });
      expect([texts(snapshot), blocked(snapshot)]).toEqual([[], ['mail']]);
    },
  );

  test('one host of a failing service is not well', () => {
    const observation = { ...shared(), workers: [worker(1), worker(2, { host: 'app-2' })] };
    expect(blocked(snapshotOf([observation], { host: 'app-2' }))).toEqual(['mail']);
  });
});

describe('a finding whose source is lost', () => {
  const failing = { jobsPerSec: 20, errorsPerSec: 10 };
  const kept = reading('keeper', [{ system: keeper, workers: [worker(1)] }]);

  test.each([
    ['shared counters', (metrics) => ({ totals: metrics, workers: [worker(1), worker(2, { service: 'web' })] })],
    ['a service that a keeper still shows', (metrics) => ({ workers: [worker(1, { metrics })] })],
    ['a service of its own', (metrics) => ({ workers: [worker(2, { service: 'web', metrics })] })],
  ])('stays as unknown until it is seen to be over: %s', (_, fieldsOf) => {
    const fold = new FleetFold({}, defaultThresholds);
    let time = now;
    const step = (metrics, status) => {
      time += 1000;
      const observations = metrics ? [{ system: jobs, ...fieldsOf(metrics) }] : [];
      const { findings } = fold.step([kept, reading('broker', observations, status)], time);
      return findings.filter(({ kind }) => kind === 'errors').map(({ unknown, since }) => [unknown, since - now]);
    };
    expect(step(failing)).toEqual([[false, 1000]]);
    expect(step(failing, lost)).toEqual([[true, 1000]]);
    expect(step(null, { searching: true })).toEqual([[true, 1000]]);
    expect(step({ jobsPerSec: null, errorsPerSec: null })).toEqual([[true, 1000]]);
    expect(step(failing)).toEqual([[false, 1000]]);
    expect(fold.events.entries.filter(({ text }) => text.includes('failing'))).toEqual([]);
    expect(step({ jobsPerSec: 20, errorsPerSec: 0 })).toEqual([]);
  });
});

test('a source that goes from slow to lost has not cleared', () => {
  const fold = new FleetFold({}, defaultThresholds);
  for (const status of [{}, { state: 'stale', error: 'it is slow' }, lost]) {
    fold.step([reading('broker', [{ system: jobs, workers: [worker(1)] }], status)], now);
  }
  expect(fold.events.entries.map(({ kind }) => kind)).toEqual(['raised', 'raised']);
});

test('of two queues with one name, only the one in trouble has a finding', () => {
  const system = (consumers) => ({ system: jobs, workers: [], queues: [queue('default', { waiting: 2, consumers })] });
  const { findings, queues } = snapshotOf([system(1), system(0)]);
  expect(findings).toMatchObject([
    { rowId: queues[1].id, text: 'queue default (Jobs at s1): 2 jobs waiting, and no worker serves it' },
  ]);
});

test('a bound raises no finding that the truth may not bear out', () => {
  const queues = [
    queue('a', { waiting: 2, consumers: 0, bounds: { consumers: 'atLeast' } }),
    queue('b', { waiting: 2, oldestWaitSec: 9000, bounds: { oldestWaitSec: 'atMost' } }),
  ];
  expect(texts(snapshotOf([{ system: jobs, workers: [], queues }]))).toEqual([]);
});

test('a wait with an upper bound is judged where that is under the threshold', () => {
  const queues = [20, 9000].map((oldestWaitSec) =>
    queue(`q${oldestWaitSec}`, { waiting: 2, oldestWaitSec, bounds: { oldestWaitSec: 'atMost' } }),
  );
  const gaps = unjudged(snapshotOf([{ system: jobs, workers: [], queues }]));
  expect(gaps.find(({ text }) => text.startsWith('wait in')).subjects).toEqual(['q9000']);
});

test('a service of which nothing was seen is not called ok or idle', () => {
  const service = (metrics, bounds) => ({
    system: jobs,
    workers: [],
    services: [{ name: 'mail', workerCount: null, metrics, bounds }],
  });
  expect(states(snapshotOf([service({})]))).toEqual(['unknown']);
  expect(blocked(snapshotOf([service({})]))).toEqual(['mail']);
  expect(blocked(snapshotOf([service({}), { system: keeper, workers: [worker(1, { service: 'web' })] }]))).toEqual([]);
  expect(states(snapshotOf([service({ jobsPerSec: 0 }, { jobsPerSec: 'atLeast' })]))).toEqual(['unknown']);
  expect(states(snapshotOf([service({ jobsPerSec: 0 })]))).toEqual(['idle']);
});

test('a lone worker that has ended is down, and one that was stopped is noted', () => {
  const slot = (expectedWorkers) =>
    snapshotOf([
      { system: keeper, workers: [worker(null, { state: 'stopped' })], services: [{ name: 'mail', expectedWorkers }] },
    ]);
  expect(texts(slot(1))).toEqual(['mail: no worker is running']);
  expect([texts(slot(0)), unjudged(slot(0))]).toMatchObject([[], [{ text: 'service mail: every worker is stopped' }]]);
});

test('empty queues that leave no trace are no finding, where something shows that they exist', () => {
  const nothing = { system: jobs, workers: [] };
  const keeping = (queues) => ({ system: keeper, workers: [worker(1, { queues })] });
  expect(texts(snapshotOf([nothing, keeping(undefined)]))).toEqual(['s0: nothing found; looked for tests']);
  for (const observations of [[nothing, keeping([])], [{ ...nothing, system: { ...jobs, hidesEmptyQueues: true } }]]) {
    const snapshot = snapshotOf(observations);
    expect([texts(snapshot), blocked(snapshot), unjudged(snapshot)[0].subjects]).toEqual([[], [], ['s0']]);
  }
});

test.each([{ searching: true }, { state: 'stale', error: 'it has lost its master' }])(
  'a source with %o blocks a pass',
  (status) => {
    expect(blocked(snapshotOf([{ system: jobs, workers: [worker(1)], status }]))).toEqual(['s0']);
  },
);

test('why a figure is unknown is said by the system that is best placed to give it', () => {
  const kept = { system: keeper, workers: [worker(1)], unknown: { errorsPerSec: "add the queue's source" } };
  const own = { system: jobs, workers: [worker(1)], unknown: { errorsPerSec: 'events are off' } };
  const reasons = (...observations) => unjudged(snapshotOf(observations)).map(({ text }) => text);
  expect(reasons(kept, own)).toEqual(['errors of mail: events are off']);
  expect(reasons(kept)).toEqual(["errors of mail: add the queue's source"]);
  const queuesOnly = {
    system: jobs,
    workers: [],
    services: [{ name: 'mail' }],
    unknown: { errorsPerSec: 'add a keeper' },
  };
  expect(reasons(queuesOnly, { ...kept, unknown: { errorsPerSec: 'add ?fail=' } })).toEqual([
    'errors of mail: add ?fail=',
  ]);
});

test.each([
  [{ waiting: 3, consumers: 0, paused: true }, ['unserved', 'queue mail: 3 jobs waiting, and app-1 is paused']],
  [{ waiting: 3, consumers: null, paused: true }, ['unserved', 'queue mail: 3 jobs waiting, and app-1 is paused']],
  [{ waiting: 3, consumers: 2, oldestWaitSec: 4 }, ['backlog', 'queue mail: 3 jobs waiting, and app-1 is paused']],
  [{ waiting: 3, consumers: 2, oldestWaitSec: 0.2 }, []],
  [{ waiting: 0, consumers: 0, paused: true }, []],
])('a queue with paused workers and %j', (fields, expected) => {
  const queues = [queue('mail', { ...fields, pausedWorkers: 'app-1 is paused' })];
  const { findings } = snapshotOf([{ system: jobs, workers: [], queues }]);
  expect(findings.flatMap(({ kind, text }) => [kind, text])).toEqual(expected);
});
