import { describe, expect, test } from 'vitest';
import { planRestart } from '../../src/operations/restart/plan.ts';
import { proposeWorkerAction } from '../../src/operations/worker-actions.ts';
import { jobs, queue, sourceOf, worker } from './reports.ts';
import { begin, connect, finish, pass, roll, runOnFakeClock } from './rollouts.ts';
import { simulate } from './simulated-system.ts';
import { simulateSlots } from './slots.ts';

runOnFakeClock();

async function notesOf(world, options) {
  const rollout = await begin(world, options);
  const summary = await finish(rollout);
  return { ...summary, notes: rollout.progress.steps.map(({ note }) => note) };
}

describe.each(['stop-first', 'start-first'])('in %s order', (order) => {
  test('a deploy that crashes after 8 s stops at the first worker', async () => {
    const world = simulate({ order, count: 4, deploy: 'dies', diesAfterMs: 8000 });
    expect(await roll(world)).toMatchObject({ exitCode: 1, restarted: [] });
    expect(world.stops).toEqual(order === 'stop-first' ? [1] : []);
  });

  test.each([
    ['dies', 'its replacement died'],
    ['laterErrors', 'of jobs are failing'],
  ])('a replacement that goes bad after its step (%s) stops the rollout then', async (deploy, reason) => {
    const world = simulate({ order, count: 8, deploy, diesAfterMs: 15_000 });
    const { exitCode, lines } = await roll(world);
    expect([exitCode, lines[1]]).toEqual([1, expect.stringMatching(new RegExp(`^app-1:1 failed: .*${reason}`))]);
    expect(world.stops.length).toBeLessThanOrEqual(3);
  });

  test('the last replacement is watched as long as the first', async () => {
    const world = simulate({ order, count: 2, diesAfterMs: 8000 });
    const rollout = await begin(world);
    await pass(5);
    world.deploy = 'dies';
    expect(await finish(rollout)).toMatchObject({ exitCode: 1, restarted: ['app-1:1'] });
  });

  test('the next step waits until a slow replacement works', async () => {
    const world = simulate({ order, count: 2, deploy: 'slow' });
    const rollout = await begin(world, { timeoutMs: 60_000, watchMs: 0 });
    while (rollout.progress.state !== 'ended') {
      expect(world.workers.some(({ state, metrics }) => state === 'running' && metrics.jobsPerSec > 0)).toBe(true);
      await pass(0.25);
    }
    expect(rollout.progress.steps.map(({ note }) => note)).toEqual(['healthy', 'healthy']);
  });

  test('a replacement that never works fails, unless that was allowed', async () => {
    const { exitCode, lines } = await roll(simulate({ order, deploy: 'slow' }));
    expect([exitCode, lines[1]]).toEqual([
      1,
      expect.stringContaining('has done no job, though the other workers have'),
    ]);
    const allowed = await notesOf(simulate({ order, deploy: 'slow' }), { allowIdle: true });
    expect([allowed.exitCode, allowed.notes[0]]).toEqual([0, 'running; no jobs seen']);
  });
});

test('a service that fails as before is replaced, and not called healthy', async () => {
  const { exitCode, notes, lines, figures } = await notesOf(simulate({ errorRatio: 0.93 }));
  expect([exitCode, notes[0]]).toEqual([0, 'replaced; still failing 93%']);
  expect(lines.at(-1)).toBe('mail: before 30.0 jobs/s, 93% failing; after 30.0 jobs/s, 93% failing.');
  expect(figures).toMatchObject([{ service: 'mail', before: { jobsPerSec: 30 }, after: { jobsPerSec: 30 } }]);
});

test.each([
  [{}, 'running; whether it does jobs cannot be seen'],
  [{ jobsPerSec: 0, errorsPerSec: 0 }, 'running; no jobs seen'],
  [{ jobsPerSec: 5 }, 'working; its errors cannot be seen'],
])('with the figures %j a step says "%s"', async (metrics, note) => {
  expect(await notesOf(simulateSlots({ metrics }))).toMatchObject({ exitCode: 0, notes: [note, note, note] });
});

describe('workers that exit by themselves', () => {
  const every4s = (how) => ({ afterMs: 4000, how, reason: 'exit 0' });

  test.each(['clean', 'unknown'])('are no failure if they did so before (%s exit)', async (how) => {
    const world = simulateSlots({ oldLife: every4s(how) });
    await pass(5);
    expect((await roll(world)).outcome).toBe('done');
  });

  test.each([
    ['crashes between two polls', { afterMs: 50, how: 'error', reason: 'exit 1' }, {}, 'died (exit 1)'],
    ['exits behind a wrapper that hides why', every4s('unknown'), {}, 'died (exit 0)'],
    ['only ever exits', { afterMs: 600, how: 'clean', reason: 'exit 0' }, {}, 'keeps exiting'],
  ])('a new release that %s is a failure', async (_, newLife, metrics, reason) => {
    const world = simulateSlots({ newLife, metrics });
    const { exitCode, lines } = await roll(world);
    expect([exitCode, lines[1], world.stops]).toEqual([1, expect.stringContaining(reason), [1]]);
  });
});

test.each([
  [{ how: 'signal', reason: 'killed by TERM', heldJobs: 1 }, {}],
  [{ how: 'signal', reason: 'killed by TERM' }, { busy: 1 }],
])('a worker that dies by the signal with a job in hand stops the rollout (%j)', async (onStop, fields) => {
  const world = simulateSlots({ onStop, fields, drains: 'unknown' });
  const { exitCode, lines } = await roll(world, { assumeDrains: true, allowDowntime: true });
  expect([exitCode, lines[1], world.stops]).toEqual([1, expect.stringContaining('a job was cut'), [1]]);
});

test('a step says so if its worker died by the signal, and nothing tells of its jobs', async () => {
  const { notes } = await notesOf(simulateSlots({ onStop: { how: 'signal', reason: 'killed by TERM' } }));
  expect(notes[0]).toContain('did not exit by itself (killed by TERM)');
});

test('a worker that is scaled away meanwhile is passed over', async () => {
  const world = simulateSlots();
  const rollout = await begin(world);
  await pass(2);
  world.slots.pop();
  const { exitCode, restarted, lines } = await finish(rollout);
  expect([exitCode, restarted, world.stops]).toEqual([0, ['app-1:1', 'app-1:2'], [1, 2]]);
  expect(lines).toContain('Passed over, as scaled away: app-1:3');
});

test('workers that are not known to drain need the word of the user, or of the context', async () => {
  const world = simulateSlots({ drains: 'unknown' });
  const plan = async (options, settings) => planRestart(await connect(world, settings), { all: true }, options);
  expect(await plan({ allowDowntime: true })).toMatchObject({
    refusal: expect.stringContaining('--assume-drains'),
    drainQuestion: expect.stringContaining('finish their jobs'),
  });
  expect((await plan({ assumeDrains: true })).refusal).toBeNull();
  expect(await plan({}, { services: { mail: { drains: true } } })).toMatchObject({
    refusal: null,
    drainQuestion: null,
  });
});

describe('downtime is judged by what is served', () => {
  test('the only process of a program in a group', async () => {
    const session = await connect(simulate({ fieldsOf: (pid) => ({ program: pid === 1 ? 'web' : 'worker' }) }));
    expect(planRestart(session, { all: true }).refusal).toMatch(/^web of mail would be left with no worker/);
    const { refusal, leftOut } = planRestart(session, { all: true }, { skipSingletons: true });
    expect([refusal, leftOut.map(({ row }) => row.pid)]).toEqual([null, [1]]);
  });

  const restart = () => ({ order: 'stop-first', summary: '', drains: 'yes', respawns: true, settleMs: 0 });
  const controls = { restart, workerActions: { quiet: async () => ({ effects: [] }) } };
  const onHostA = [1, 2].map((pid) => worker(pid, { host: 'a', queues: ['payments'] }));
  const sessionWith = (other) =>
    connect({
      source: sourceOf(
        'redis',
        () => [{ system: jobs, workers: [...onHostA, worker(3, other)], queues: [queue('payments'), queue('mail')] }],
        controls,
      ),
    });

  test('both processes of a queue, beside a third that serves another', async () => {
    const session = await sessionWith({ queues: ['mail'] });
    const unserved = /^queue payments would be left with no worker.*--allow-downtime/;
    expect((await proposeWorkerAction(session, 'quiet', { host: 'a' })).refusal).toMatch(unserved);
    expect(planRestart(session, { host: 'a' }, { parallel: 2 }).refusal).toMatch(unserved);
    expect(planRestart(session, { host: 'a' }).refusal).toBeNull();
  });

  test('a worker of another service keeps a queue served', async () => {
    const session = await sessionWith({ service: 'other', queues: ['payments'] });
    const { refusal } = await proposeWorkerAction(session, 'quiet', { pid: 3 });
    expect(refusal).toMatch(/^other would be left with no worker;/);
  });
});

test('a target that died unnoticed has its replacement already, which is verified', async () => {
  const world = simulate({ count: 2 });
  const rollout = await begin(world, { watchMs: 0 });
  while (rollout.progress.steps[0].phase !== 'settling') await pass(0.25);
  world.hung.add(2);
  const dead = world.workers.find(({ pid }) => pid === 2);
  world.crash(2);
  world.workers.push(dead);
  setTimeout(() => world.remove(2), 7000);
  expect(await finish(rollout)).toMatchObject({ outcome: 'done' });
  expect(rollout.progress.steps.map(({ replacement }) => replacement)).toEqual(['app-1:3', 'app-1:4']);
});

test('a target that leaves between the last poll and its stop is taken as replaced', async () => {
  const world = simulate({ count: 2 });
  const controls = (await world.source.connect()).controls();
  const { restart } = controls;
  let rollout;
  controls.restart = (target) => {
    if (target.pid !== 2 || rollout?.progress.steps[1].phase !== 'draining') return restart(target);
    if (world.pids().includes(2)) world.crash(2);
    return { refusal: 'it has left' };
  };
  rollout = await begin(world, { watchMs: 0 });
  expect(await finish(rollout)).toMatchObject({ outcome: 'done' });
});

test.each([
  [1, 1, '1 worker, 1 at a time, none is serving now', undefined],
  [3, 3, '3 workers, 1 at a time, none is serving now', undefined],
  [3, 2, '3 workers, 1 at a time, only 1 serving now', undefined],
  [3, 1, '3 workers, 1 at a time, at least 2 serving', '30% now, about 30% with 1 worker out'],
  [3, 0, '3 workers, 1 at a time, at least 2 serving', '30% now, about 45% with 1 worker out'],
])('the preview for %i workers, of which %i are down, promises no more than serve', async (count, down, plan, load) => {
  const world = simulate({ count });
  for (const one of world.workers.slice(0, down)) Object.assign(one, { state: 'failed', metrics: {} });
  const { lines } = planRestart(await connect(world), { all: true });
  expect(['Plan', 'Load'].map((name) => lines.find(({ label }) => label === name)?.text)).toEqual([plan, load]);
});

test.each([
  [1, 'mail: its throughput and errors are not known.', null],
  [0, 'mail: before 0.0 jobs/s; after 0.0 jobs/s.', 0],
])('with no job finished and %i in hand, the summary says: %s', async (busy, line, jobsPerSec) => {
  const world = simulate({ count: 2, fieldsOf: () => ({ busy }) });
  const finishNothing = () => {
    for (const { metrics } of world.workers) metrics.jobsPerSec = 0;
  };
  finishNothing();
  setInterval(finishNothing, 100);
  const { lines, figures } = await roll(world, { allowIdle: true });
  expect([lines.at(-1), figures]).toMatchObject([line, [{ before: { jobsPerSec }, after: { jobsPerSec } }]]);
});
