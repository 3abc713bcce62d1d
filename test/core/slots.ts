import { keeper, sourceOf, worker } from './reports.ts';

/**
 * A keeper with numbered slots on the test's fake clock, which tells how each worker ended. `oldLife` and `newLife`
 * say when and how a worker of each release exits by itself. `onStop` is how one ends when it is asked to.
 */
export function simulateSlots({
  count = 3,
  oldLife = null,
  newLife = oldLife,
  onStop = { how: 'clean', reason: 'exit 0' },
  drains = 'yes',
  metrics = { jobsPerSec: 10, errorsPerSec: 0 },
  fields = {},
} = {}) {
  let nextPid = 1;
  const world = { slots: [], exits: [], stops: [], isDeployed: false };
  function fill(slot) {
    const pid = nextPid++;
    world.slots[slot] = worker(pid, { id: `${slot}/${pid}`, metrics, ...fields });
    const life = world.isDeployed ? newLife : oldLife;
    if (life) setTimeout(() => end(slot, pid, life), life.afterMs);
  }
  function end(slot, pid, { afterMs: _, ...exit }) {
    if (world.slots[slot]?.pid !== pid) return;
    world.exits.push({ workerId: `${slot}/${pid}`, at: Date.now(), ...exit });
    fill(slot);
  }
  for (let slot = 0; slot < count; slot++) fill(slot);
  const restart = ({ id, pid }) => ({
    order: 'stop-first',
    summary: 'replace it',
    drains,
    respawns: true,
    settleMs: 1000,
    recovery: 'See the log',
    async stop() {
      world.stops.push(pid);
      setTimeout(() => end(Number.parseInt(id, 10), pid, { ...onStop, asked: true }), 300);
    },
    isReplacement: (candidate) => candidate.id.split('/')[0] === id.split('/')[0],
  });
  const observe = () => {
    const services = [{ name: 'mail', expectedWorkers: world.slots.length, exits: [...world.exits] }];
    return [{ system: keeper, workers: structuredClone(world.slots), services }];
  };
  world.source = sourceOf('keeper', observe, { restart });
  return world;
}
