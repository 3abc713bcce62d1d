import type { Observation } from '../../../model/observation.ts';
import { formatList } from '../../../text/format.ts';
import { unknownWithoutPatterns } from '../../kit/keeper-options.ts';
import { observeSlots, type SlotCondition, type SlotFacts, seemsToBeWorker } from '../../kit/slots/observe.ts';
import { parseRunId } from '../../kit/slots/run.ts';
import type { SlotKeeper } from '../../kit/slots/slot.ts';
import type { EventReader } from './events.ts';
import { noPermission } from './journal.ts';
import type { Listing } from './listing.ts';
import type { Unit } from './units.ts';

function stateOf(keeper: SlotKeeper, { exits }: SlotFacts, unit: Unit): Pick<SlotCondition, 'state' | 'reason'> {
  const { phase, activeState, result, type, isTriggered } = unit;
  if (phase === 'running' || phase === 'starting') return { state: phase };
  if (phase === 'stopping')
    return { state: 'draining', reason: 'systemd is stopping it, and kills it after TimeoutStopSec' };
  const exit = exits.lastIn(unit.service, unit.address);
  const cause = exit?.reason ?? result;
  if (activeState === 'failed') return { state: 'failed', reason: `systemd has given up: ${cause}` };
  const sent = exit && keeper.sentSignals.to(keeper.id, parseRunId(exit.workerId));
  const isMeant = sent ? sent.isForGood : exit?.asked;
  if (phase === 'waiting' && !(isMeant && activeState === 'deactivating')) {
    const next = activeState === 'deactivating' ? 'is ending what is left of it' : 'will start it again';
    return { state: 'failed', reason: `${cause}; systemd ${next}` };
  }
  // With Restart=always only an order stops it.
  if (!exit || isMeant || unit.restart === 'always') return { state: 'stopped' };
  const isMissing = sent || (type !== 'oneshot' && !isTriggered && seemsToBeWorker(unit));
  return { state: isMissing ? 'failed' : 'stopped', reason: `${cause}, with Restart=${unit.restart}` };
}

export function observe(listing: Listing, events: EventReader, keeper: SlotKeeper, facts: SlotFacts): Observation {
  const units = listing.units.map((unit) => events.asSeen(unit));
  const observed = observeSlots(units, facts, (unit) => ({
    ...stateOf(keeper, facts, unit),
    pool: unit.instance,
    facts: {
      Unit: `${unit.address}, ${unit.activeState} (${unit.subState})`,
      Restarts: String(unit.restarts),
      "systemd's TimeoutStopSec": Number.isFinite(unit.stopTimeoutMs) ? `${unit.stopTimeoutMs / 1000} s` : 'none',
    },
  }));
  const unmatched = listing.selection.unmatched(units);
  return {
    ...observed,
    system: { id: `systemd ${keeper.id}`, name: 'systemd', role: 'keeper' },
    unknown: unknownWithoutPatterns('systemd'),
    notices: [
      ...(observed.notices ?? []),
      ...(unmatched.length > 0 ? [`no service matches ${formatList(unmatched)}`] : []),
      ...(events.access === 'all' ? [] : [`a crash may go unseen: ${noPermission}`]),
    ],
  };
}
