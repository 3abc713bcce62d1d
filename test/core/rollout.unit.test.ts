import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { auditPath } from '../../src/operations/audit.ts';
import { planRestart } from '../../src/operations/restart/plan.ts';
import { Rollout } from '../../src/operations/restart/rollout.ts';
import { jsonLines } from '../support/cli.ts';
import { begin, connect, finish, pass, roll, runOnFakeClock } from './rollouts.ts';
import { simulate } from './simulated-system.ts';

runOnFakeClock();

describe.each(['stop-first', 'start-first'])('a %s rollout', (order) => {
  test('replaces every worker, one at a time', async () => {
    const world = simulate({ order });
    expect(await roll(world)).toMatchObject({ outcome: 'done', exitCode: 0, untouched: [] });
    expect(world.pids()).toEqual([4, 5, 6]);
    expect(world.fewestServing).toBe(order === 'stop-first' ? 2 : 3);
  });

  test.each([
    ['never', 'no replacement came up within 10s. See the log'],
    ['dies', 'its replacement died. See the log'],
    ['errors', '100% of jobs are failing, against 0% before'],
  ])('stops at the first replacement that is bad (%s)', async (deploy, reason) => {
    const world = simulate({ order, deploy });
    const summary = await roll(world);
    expect(summary).toMatchObject({ exitCode: 1, untouched: ['app-1:2', 'app-1:3'] });
    expect(summary.lines[1]).toContain(reason);
    if (order === 'start-first') expect(world.pids()).toEqual([1, 2, 3]);
    else expect(world.stops).toEqual([1]);
  });

  test('goes through in mid-incident', async () => {
    expect((await roll(simulate({ order, errorRatio: 0.4 }))).outcome).toBe('done');
  });

  test('verifies the successor of a target that died by itself, and stops no other', async () => {
    const world = simulate({ order });
    const rollout = await begin(world);
    await pass(3);
    world.crash(3);
    expect((await finish(rollout)).outcome).toBe('done');
    expect([world.stops, world.workers.length]).toEqual([[1, 2], 3]);
  });

  test('rides out a lost link', async () => {
    const world = simulate({ order });
    const rollout = await begin(world);
    await pass(0.6);
    world.reachable = false;
    await pass(4);
    world.reachable = true;
    expect((await finish(rollout)).outcome).toBe('done');
  });
});

describe('a worker that does not drain', () => {
  const hung = () => {
    const world = simulate();
    world.hung.add(1);
    return world;
  };

  test('is never killed unasked', async () => {
    const world = hung();
    expect((await roll(world)).lines[1]).toMatch(/has not drained in 10s.*--kill-after/);
    expect([world.kills, world.stops]).toEqual([[], [1]]);
  });

  test('is skipped, which is no success, or killed when the user said so', async () => {
    expect(await roll(hung(), { skipStuck: true })).toMatchObject({ exitCode: 1, restarted: ['app-1:2', 'app-1:3'] });
    const world = hung();
    expect((await roll(world, { killAfterMs: 5000 })).exitCode).toBe(0);
    expect(world.kills).toEqual([1]);
  });

  test('that was skipped has a successor that is not relied on', async () => {
    const world = simulate({ count: 2, deploy: 'dies', drainMs: 9751, bootMs: 0 });
    expect((await roll(world, { skipStuck: true })).exitCode).toBe(1);
    expect(world.stops).toEqual([1]);
  });

  test('waits for the choice of a user who is there', async () => {
    const world = hung();
    const rollout = await begin(world, {}, true);
    for (const choice of ['wait', 'kill']) {
      await pass(60);
      const [step] = rollout.progress.steps;
      expect([step.phase, step.choices, world.kills]).toEqual(['stuck', ['wait', 'skip', 'kill'], []]);
      rollout.choose(step.id, choice);
    }
    expect((await finish(rollout)).outcome).toBe('done');
  });
});

describe('the plan', () => {
  const plan = async (world, options, target = { service: 'mail' }) =>
    planRestart(await connect(world), target, options);

  test('needs a target, and one that matches exactly', async () => {
    await expect(plan(simulate(), {}, {})).rejects.toThrow('--all');
    await expect(plan(simulate(), {}, { service: 'mai' })).rejects.toThrow(
      'no service is called "mai"; did you mean mail?',
    );
    await expect(plan(simulate(), {}, { pid: 9 })).rejects.toThrow('no worker matches pid 9');
  });

  test('refuses downtime and lost work unless they are allowed', async () => {
    for (const world of [simulate({ count: 1 }), simulate({ steps: { drains: 'no' } })]) {
      expect((await plan(world)).refusal).toContain('--allow-downtime');
      expect((await plan(world, { allowDowntime: true })).refusal).toBeNull();
    }
    expect((await plan(simulate({ count: 1, order: 'start-first' }))).refusal).toBeNull();
    await expect(plan(simulate({ count: 1 }), { skipSingletons: true })).rejects.toThrow('nothing to restart');
  });

  test('promises no drain of workers that have none', async () => {
    const waits = async (drains) =>
      (await plan(simulate({ steps: { drains } }))).lines.find(({ label }) => label === 'Waits').text;
    expect(await waits('yes')).toContain('to drain, never killed;');
    expect(await waits('no')).toContain('to exit;');
  });

  test('never stops a last worker on trust', async () => {
    expect((await plan(simulate({ count: 1, steps: { respawns: false } }), { allowDowntime: true })).refusal).toContain(
      'nothing is known to start another',
    );
  });

  test('refuses old data, and a read-only session cannot run it', async () => {
    const world = simulate();
    const session = await connect(world, { readOnly: true });
    expect(() => new Rollout(session, planRestart(session, { all: true }), false)).toThrow('read-only');
    world.reachable = false;
    await pass(2);
    expect(() => planRestart(session, { all: true })).toThrow('not answering');
    expect(world.stops).toEqual([]);
  });

  test('warns after a replacement that never came up, and the second run takes no more down', async () => {
    const world = simulate({ deploy: 'never' });
    await roll(world);
    expect((await plan(world)).warnings.join('\n')).toMatch(
      /last restart of mail.*no replacement came up.*\n.*already has 1 worker down/,
    );
    expect((await roll(world)).exitCode).toBe(1);
    expect(world.pids()).toEqual([2, 3]);
    expect(jsonLines(readFileSync(auditPath(), 'utf8')).map(({ outcome }) => outcome)).toEqual(['started', 'failed']);
  });
});

test('stop ends after the worker in hand, and pause holds the next one', async () => {
  const world = simulate();
  const rollout = await begin(world);
  await pass(0.5);
  rollout.togglePause();
  await pass(120);
  expect(world.stops).toEqual([1]);
  rollout.togglePause();
  await pass(0.5);
  rollout.stop();
  expect(await finish(rollout)).toMatchObject({
    exitCode: 130,
    restarted: ['app-1:1', 'app-1:2'],
    untouched: ['app-1:3'],
  });
});

test('a start-first step is not done when both workers have dropped out of sight', async () => {
  const world = simulate({ order: 'start-first', drainMs: 8000 });
  const rollout = await begin(world);
  await pass(13);
  expect(world.stops).toEqual([1]);
  world.workers = [];
  expect(await finish(rollout)).toMatchObject({ exitCode: 1, restarted: [] });
});

test('with --parallel, replacements that are not verified yet do not count as serving', async () => {
  const world = simulate({ count: 5, deploy: 'dies', drainMs: 0, bootMs: 0 });
  await roll(world, { parallel: 5 });
  expect(world.pids()).toEqual([5]);
});

test('a lease keeps a second operator out', async () => {
  const world = simulate({ leases: true, drainMs: 8000 });
  const first = await begin(world);
  await pass(1);
  expect(await roll(world)).toMatchObject({ outcome: 'refused', exitCode: 2 });
  expect((await finish(first)).outcome).toBe('done');
  expect([world.stops, world.fewestServing]).toEqual([[1, 2, 3], 2]);
});

test('whatever happens, no more are down than the preview said, and exit 0 means all were replaced', async () => {
  const worlds = fc.record({
    count: fc.integer({ min: 2, max: 6 }),
    order: fc.constantFrom('stop-first', 'start-first'),
    deploy: fc.constantFrom('good', 'good', 'never', 'dies', 'errors'),
    drainMs: fc.integer({ min: 0, max: 12_000 }),
    bootMs: fc.integer({ min: 0, max: 4000 }),
    leases: fc.boolean(),
  });
  const options = fc.record({
    parallel: fc.integer({ min: 1, max: 7 }),
    skipStuck: fc.boolean(),
    delayMs: fc.nat(2000),
  });
  const outage = fc.option(fc.tuple(fc.nat(20_000), fc.nat(15_000)));
  await fc.assert(
    fc.asyncProperty(worlds, options, outage, async (settings, chosen, lost) => {
      const world = simulate(settings);
      const rollout = await begin(world, chosen);
      if (lost) {
        setTimeout(() => Object.assign(world, { reachable: false }), lost[0]);
        setTimeout(() => Object.assign(world, { reachable: true }), lost[0] + lost[1]);
      }
      const { exitCode } = await finish(rollout);
      vi.clearAllTimers();
      const { minServing } = rollout.plan.services[0];
      const skipped = rollout.progress.steps.filter(({ phase }) => phase === 'skipped').length;
      expect(world.fewestServing).toBeGreaterThanOrEqual(Math.max(1, minServing - skipped));
      expect(world.kills).toEqual([]);
      if (exitCode === 0)
        expect([settings.deploy, world.pids().filter((pid) => pid > settings.count).length]).toEqual([
          'good',
          settings.count,
        ]);
      if (settings.deploy !== 'good' && !chosen.skipStuck)
        expect(world.stops.length).toBeLessThanOrEqual(chosen.parallel);
    }),
  );
}, 3_600_000);
