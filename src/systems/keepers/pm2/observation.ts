import type { Observation } from '../../../model/observation.ts';
import { unknownWithoutPatterns } from '../../kit/keeper-options.ts';
import { observeSlots, type SlotCondition, type SlotFacts, seemsToBeWorker } from '../../kit/slots/observe.ts';
import { parseRunId } from '../../kit/slots/run.ts';
import type { SlotKeeper } from '../../kit/slots/slot.ts';
import type { Daemon } from './daemon.ts';
import type { Pm2Slot } from './slots.ts';

function stateOf(keeper: SlotKeeper, { exits }: SlotFacts, slot: Pm2Slot): Pick<SlotCondition, 'state' | 'reason'> {
  const { phase, status, respawns, exitCode, isScheduled } = slot;
  if (phase === 'running' || phase === 'starting') return { state: phase };
  if (phase === 'stopping') return { state: 'draining', reason: 'pm2 is stopping it, and kills it after kill_timeout' };
  const exit = exits.lastIn(slot.service, slot.address);
  const cause = exit?.reason ?? (exitCode === null ? 'it could not be started' : `exit ${exitCode}`);
  if (status === 'errored') return { state: 'failed', reason: `errored, and pm2 has given up: ${cause}` };
  if (phase === 'waiting') return { state: 'failed', reason: `${cause}; pm2 will start it again` };
  if (status !== 'stopped' && status !== 'waiting restart')
    return { state: 'failed', reason: 'it could not be started' };
  // It has been stopped through pm2, or has ended and is not started again.
  const sent = exit && keeper.sentSignals.to(keeper.id, parseRunId(exit.workerId));
  if (respawns === 'always' || (sent ? sent.isForGood : exit?.asked)) return { state: 'stopped' };
  const hasCrashed = exit ? exit.how === 'error' || exit.how === 'signal' : Boolean(exitCode);
  const isMissing = hasCrashed || sent || (exit && !isScheduled && seemsToBeWorker(slot));
  return { state: isMissing ? 'failed' : 'stopped', reason: exitCode === null ? 'not started' : cause };
}

/** Only where its processes cannot be seen. */
function usageOf({ usage, pid }: Pm2Slot): Pick<SlotCondition, 'metrics' | 'bounds'> {
  if (pid === null || usage.memoryBytes === 0) return { metrics: { cpuPercent: null } };
  return { metrics: usage, bounds: { cpuPercent: 'atLeast', memoryBytes: 'atLeast' } };
}

export function observe(daemon: Daemon, keeper: SlotKeeper, facts: SlotFacts): Observation {
  const observed = observeSlots(daemon.slots, facts, (slot) => ({
    ...stateOf(keeper, facts, slot),
    ...(!daemon.isSeen && usageOf(slot)),
    pool: slot.address,
    facts: {
      'pm2 status': `${slot.status}, in ${slot.mode} mode`,
      Restarts: String(slot.restarts),
      "pm2's kill_timeout": `${slot.killTimeoutMs} ms`,
    },
  }));
  const modules = new Set(daemon.slots.flatMap(({ isModule, service }) => (isModule ? service : [])));
  return {
    ...observed,
    system: { id: `pm2 ${daemon.machine.host}`, name: 'pm2', role: 'keeper' },
    services: observed.services.map((service) =>
      modules.has(service.name) ? { ...service, auxiliary: true } : service,
    ),
    unknown: unknownWithoutPatterns('pm2'),
    facts: { pm2: daemon.version ?? 'unknown version' },
  };
}
