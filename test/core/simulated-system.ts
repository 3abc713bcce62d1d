import { keeper, sourceOf, worker } from './reports.ts';

/**
 * A job system on the test's fake clock. `deploy` says what new workers do: good, never (come up), dies (after
 * `diesAfterMs`), errors (on every job), laterErrors (after 15 s) or slow (no job for 20 s). It notes the fewest
 * good workers that ever served.
 */
export function simulate({
  count = 3,
  order = 'stop-first',
  deploy = 'good',
  drainMs = 1000,
  bootMs = 500,
  diesAfterMs = 2000,
  errorRatio = 0,
  fieldsOf = () => ({}),
  leases = false,
  steps = {},
} = {}) {
  let nextPid = 1;
  let lease = null;
  const world = {
    deploy,
    reachable: true,
    expected: count,
    workers: [],
    stops: [],
    kills: [],
    fewestServing: count,
    hung: new Set(),
    pids: () => world.workers.map(({ pid }) => pid),
    remove(pid) {
      world.workers = world.workers.filter((other) => other.pid !== pid);
      tally();
    },
    crash(pid) {
      world.remove(pid);
      spawn();
    },
  };
  const tally = () => {
    world.fewestServing = Math.min(
      world.fewestServing,
      world.workers.filter(({ state }) => state === 'running').length,
    );
  };
  const add = (state, ratio) => {
    const added = worker(nextPid, {
      ...fieldsOf(nextPid++),
      state,
      metrics: { jobsPerSec: 10, errorsPerSec: 10 * ratio, loadPercent: 30 },
    });
    world.workers.push(added);
    return added;
  };
  function spawn() {
    if (world.deploy === 'never') return;
    const added = add('starting', world.deploy === 'errors' ? 1 : errorRatio);
    setTimeout(() => Object.assign(added, added.state === 'starting' && { state: 'running' }), bootMs);
    if (world.deploy === 'dies') setTimeout(() => world.remove(added.pid), bootMs + diesAfterMs);
    const change = (metrics, afterMs) => setTimeout(() => Object.assign(added.metrics, metrics), afterMs);
    if (world.deploy === 'laterErrors') change({ errorsPerSec: 10 }, 15_000);
    if (world.deploy === 'slow') {
      change({ ...added.metrics }, 20_000);
      added.metrics = { jobsPerSec: 0, errorsPerSec: 0 };
    }
  }
  function leave(pid) {
    if (!world.pids().includes(pid)) return;
    world.remove(pid);
    if (order === 'stop-first') spawn();
  }
  const request = (act) => async (_signal, other) => {
    if (!world.reachable) throw new Error('link lost');
    act(other);
  };
  for (let made = 0; made < count; made++) add('running', errorRatio);

  const controls = {
    restart: ({ pid }) => ({
      order,
      summary: 'replace it',
      drains: 'yes',
      respawns: true,
      settleMs: 3000,
      recovery: 'See the log',
      stop: request(() => {
        const leaving = world.workers.find((other) => other.pid === pid);
        if (!leaving) return;
        world.stops.push(pid);
        leaving.state = 'draining';
        tally();
        if (!world.hung.has(pid)) setTimeout(() => leave(pid), drainMs);
      }),
      start: order === 'start-first' ? request(spawn) : undefined,
      discard: request((replacement) => world.remove(replacement?.pid)),
      kill: request(() => {
        world.kills.push(pid);
        leave(pid);
      }),
      ...steps,
    }),
    leases: leases && {
      async take(_service, holder) {
        if (lease && lease.holder !== holder && lease.until > Date.now()) return lease.holder;
        lease = { holder, until: Date.now() + 15_000 };
        return null;
      },
      async release() {
        lease = null;
      },
    },
  };
  world.source = sourceOf(
    'broker',
    () => {
      if (!world.reachable) throw new Error('link lost');
      return [
        {
          system: keeper,
          workers: structuredClone(world.workers),
          services: [{ name: 'mail', expectedWorkers: world.expected }],
        },
      ];
    },
    controls,
  );
  return world;
}
