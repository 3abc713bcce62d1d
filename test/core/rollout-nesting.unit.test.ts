import { describe, expect, test } from 'vitest';
import { planRestart } from '../../src/operations/restart/plan.ts';
import { Rollout } from '../../src/operations/restart/rollout.ts';
import { jobs, queue, sourceOf, worker } from './reports.ts';
import { connect, finish, runOnFakeClock } from './rollouts.ts';

runOnFakeClock();

/** On each host a manager, with a worker of each service inside it. A new worker does as `deploy` says. */
function simulate({ hosts = { a: ['mail'], b: ['mail'] }, respawns = true, deploy = 'good' } = {}) {
  let nextPid = 1;
  const world = { workers: [], stops: [], mostDown: 0 };
  const remove = (isGone) => {
    world.workers = world.workers.filter((one) => !isGone(one));
    world.mostDown = Math.max(
      world.mostDown,
      Object.keys(hosts).length - world.workers.filter((one) => one.isManager).length,
    );
  };
  function boot(host, kind) {
    const manager = worker(nextPid++, { host, service: 'master', isManager: true });
    const metrics = { jobsPerSec: 10, errorsPerSec: kind === 'errors' ? 10 : 0 };
    const state = kind === 'hangs' ? 'starting' : 'running';
    const inside = hosts[host].map((service) =>
      worker(nextPid++, { host, service, state, metrics, parentId: manager.id, queues: [service] }),
    );
    world.workers.push(manager, ...inside);
    if (kind === 'dies') setTimeout(() => remove((one) => one === inside[0]), 2000);
  }
  for (const host of Object.keys(hosts)) boot(host, 'good');
  const restart = ({ id, host, isManager }) => ({
    order: 'stop-first',
    summary: 'replace it',
    drains: 'yes',
    respawns: !isManager || respawns,
    settleMs: 3000,
    recovery: 'See the log',
    whenStopped: { gap: 'a minute', drainMs: 120_000 },
    isReplacement: (candidate) => candidate.host === host,
    async stop() {
      world.stops.push(id);
      remove((one) => one.host === host);
      setTimeout(() => boot(host, deploy), 2000);
    },
  });
  const services = [{ name: 'master', auxiliary: true }];
  const observe = () => [{ system: jobs, workers: structuredClone(world.workers), services, queues: [queue('mail')] }];
  return Object.assign(world, { source: sourceOf('broker', observe, { restart }) });
}

const planAll = async (world, options) => planRestart(await connect(world), { all: true }, options);

async function rollAll(world) {
  const session = await connect(world);
  const summary = await finish(new Rollout(session, planRestart(session, { all: true }, { timeoutMs: 10_000 }), false));
  session.close();
  return summary;
}

describe('workers inside a manager', () => {
  test('are replaced with it, in one step for each host', async () => {
    const world = simulate();
    expect(await rollAll(world)).toMatchObject({ outcome: 'done', restarted: ['a:1', 'b:3'] });
    expect([world.stops, world.mostDown]).toEqual([['w1', 'w3'], 1]);
  });

  test('give the figures of the summary, as it has no jobs of its own', async () => {
    const { lines } = await rollAll(simulate());
    expect(lines.slice(1)).toEqual([expect.stringMatching(/^mail: before .*; after 20.0 jobs\/s, 0% failing/)]);
  });

  test('are named in the preview, with the gap and a wait that covers the drain', async () => {
    const lines = Object.fromEntries((await planAll(simulate())).lines.map(({ label, text }) => [label, text]));
    expect(lines).toMatchObject({
      'With it': expect.stringContaining('mail'),
      Gap: 'a minute',
      Waits: expect.stringContaining('2m 15s'),
    });
  });

  test('count as down with it', async () => {
    const world = simulate({ hosts: { a: ['mail'], b: ['mail', 'video'] } });
    expect((await planAll(world)).refusal).toMatch(/^video would be left with no worker/);
    const { services, leftOut } = await planAll(world, { skipSingletons: true });
    expect([services[0].steps.map(({ row }) => row.host), leftOut[0].reason]).toEqual([
      ['a'],
      'it is the only worker of video',
    ]);
  });

  test('are restarted in its place where nothing would start it again', async () => {
    const { services, leftOut } = await planAll(simulate({ respawns: false }));
    expect([services.map(({ service }) => service.name), leftOut.length]).toEqual([['mail'], 2]);
  });

  test.each([
    ['hangs', 'its replacement was not ready'],
    ['dies', 'inside its replacement, did not stay up'],
    ['errors', '100% of jobs are failing'],
  ])('fail its step when one %s', async (deploy, reason) => {
    const world = simulate({ deploy });
    expect([(await rollAll(world)).lines[1], world.stops]).toEqual([expect.stringContaining(reason), ['w1']]);
  });
});
