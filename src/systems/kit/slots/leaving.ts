import { groupBy } from '../../../collections.ts';
import { processesOn } from '../../../model/identity.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import { TreeStop } from '../../../process/stop/tree-stop.ts';
import { formatList } from '../../../text/format.ts';
import { runId } from './run.ts';
import { lookAtTrees, pidsIn, stopOptions } from './run-stop.ts';
import type { SentSignal } from './sent-signals.ts';
import type { Slot, SlotKeeper } from './slot.ts';

/** A run that was asked to leave. If its own process has gone, `children` are those of it that work on. */
export type Leaving = { readonly sent: SentSignal; readonly children: readonly number[] };

const fullyGone = new WeakSet<SentSignal>();

/** The living processes of signalled runs, where they can be seen. */
export async function pidsLeftOf(keeper: SlotKeeper, runs: readonly SentSignal[]): Promise<Map<SentSignal, number[]>> {
  const left = new Map<SentSignal, number[]>();
  for (const [machine, own] of groupBy(runs, ({ address, tree }) => tree && keeper.machineOf(address))) {
    if (!machine) continue;
    const roots = own.flatMap(({ tree }) => (tree ? pidsIn(tree) : []));
    const processes = await lookAtTrees(machine, roots);
    for (const sent of own) {
      const status = new TreeStop(null, stopOptions(keeper, sent), sent.tree).look(processes);
      left.set(
        sent,
        status.left.map(({ pid }) => pid),
      );
    }
  }
  return left;
}

/** By the slot's address. Until the old worker's children have gone, the slot is still that worker's. */
export async function findLeaving(keeper: SlotKeeper): Promise<Map<string, Leaving>> {
  // A note may be newer than the list of slots.
  const open = keeper.sentSignals
    .of(keeper.id)
    .filter((sent) => !fullyGone.has(sent) && (keeper.slotAt(sent.address)?.start ?? -1) >= sent.start);
  const gone = open.filter((sent) => runId(keeper.slotAt(sent.address) as Slot) !== runId(sent));
  const left = await pidsLeftOf(keeper, gone);
  const found = new Map<string, Leaving>();
  for (const sent of open) {
    const children = left.get(sent) ?? [];
    if (gone.includes(sent) && children.length === 0) fullyGone.add(sent);
    else if (!found.has(sent.address)) found.set(sent.address, { sent, children });
  }
  return found;
}

/** To be spread over the worker of a slot that is being left. */
export function leavingWorker(
  { sent, children }: Leaving,
  slot: Pick<Slot, 'pid'>,
  host: string,
): Pick<WorkerObservation, 'id' | 'pid' | 'state' | 'reason' | 'identities'> {
  const worker = { id: runId(sent), pid: sent.pid, state: 'draining', reason: 'asked to leave' } as const;
  if (children.length === 0) return worker;
  const successor = slot.pid === null ? '' : `; its successor, pid ${slot.pid}, has started`;
  const reason = `it has gone, but its child ${formatList(children.map(String))} is still running${successor}`;
  return { ...worker, reason, identities: processesOn(host, children) };
}
