import { groupBy } from '../../../collections.ts';
import { isRefusal, type Refusal } from '../../../model/write.ts';
import { planStop, type StopPlan } from '../../../process/stop/plan.ts';
import { formatDuration } from '../../../text/format.ts';
import { assessCommand, assessPlan, type StopAssessment, stopSignalOf } from '../stop-assessment.ts';
import { waitFor } from '../wait-for.ts';
import type { Run } from './run.ts';
import { lookAtTrees, stopOptions } from './run-stop.ts';
import type { Slot, SlotKeeper } from './slot.ts';

const bootMs = 10_000;
const bootWaitMs = 3000;
const noProcess: StopPlan = { holders: [], wrapped: false, hidesExit: false, effect: 'unknown', drains: 'unknown' };

export function isBooting({ phase, startedAt }: Slot): boolean {
  return startedAt !== null && (phase === 'starting' || Date.now() - startedAt < bootMs);
}

function programOf({ service, program }: Slot): string {
  return `${service}\n${program}`;
}

/** Who would get the stop signal in each of these slots, by address. Slots whose processes cannot be seen are left out. */
export async function planStops(keeper: SlotKeeper, slots: readonly Slot[]): Promise<Map<string, StopPlan | Refusal>> {
  const plans = new Map<string, StopPlan | Refusal>();
  const filled = slots.flatMap(({ address, pid }) => (pid === null ? [] : { address, pid }));
  const byMachine = groupBy(filled, ({ address }) => keeper.machineOf(address));
  await Promise.all(
    Array.from(byMachine, async ([machine, runs]) => {
      if (!machine) return;
      const processes = await lookAtTrees(
        machine,
        runs.map(({ pid }) => pid),
      );
      for (const run of runs) plans.set(run.address, planStop(run.pid, stopOptions(keeper, run), processes));
    }),
  );
  return plans;
}

/** Says what asking each worker to leave will do. It outlives connections. */
export class StopJudge {
  #plans = new Map<string, StopPlan | Refusal>();
  /** The programs of which some process is seen to drain. */
  #proved = new Set<string>();

  /**
   * Looks at the workers' processes. One that is booting may not have set its handler yet, so it is judged by the
   * other processes of its program, or else given a moment.
   */
  async look(keeper: SlotKeeper, abort: AbortSignal): Promise<void> {
    const areAllJudged = async (): Promise<boolean> => {
      const { slots } = keeper;
      const plans = await planStops(keeper, slots);
      const drains = ({ address }: Slot): boolean => {
        const plan = plans.get(address);
        return plan !== undefined && !isRefusal(plan) && plan.drains === 'yes';
      };
      const proved = new Set(slots.filter(drains).map(programOf));
      [this.#plans, this.#proved] = [plans, proved];
      return !slots.some((slot) => plans.has(slot.address) && isBooting(slot) && !proved.has(programOf(slot)));
    };
    await waitFor(areAllJudged, { timeoutMs: bootWaitMs, everyMs: 200, signal: abort });
  }

  assess(keeper: SlotKeeper, slot: Slot, run: Run): StopAssessment | Refusal {
    const sent = keeper.sentSignals.to(keeper.id, run);
    if (slot.phase === 'stopping' || (sent && !keeper.mayHaveMissed?.(sent))) {
      const ago = sent ? ` ${formatDuration(Date.now() - sent.at)} ago` : '';
      const warning = `${slot.label} had its stop signal${ago}, and gets no second one; if it has missed that, signal it by hand`;
      return { action: 'let it finish', drains: 'yes', warnings: [warning] };
    }
    const plan = keeper.machineOf(slot.address) ? (this.#plans.get(slot.address) ?? noProcess) : null;
    if (plan && isRefusal(plan)) return plan;
    const refusal = keeper.refuseSignal(slot, plan) ?? (plan ? null : keeper.refuseUnseen(slot));
    if (refusal) return refusal;
    const stop = plan
      ? assessPlan(slot.service, plan, slot.stopSignal, this.#drains(slot, plan))
      : assessCommand(slot.command, stopSignalOf(slot.command, slot.stopSignal));
    return { ...stop, warnings: [...stop.warnings, ...(keeper.warningsFor?.(slot, plan) ?? [])] };
  }

  #drains(slot: Slot, { holders, drains }: StopPlan): StopPlan['drains'] {
    if (this.#proved.has(programOf(slot)) && (isBooting(slot) || holders.length === 0)) return 'yes';
    return slot.phase === 'starting' && drains === 'no' ? 'unknown' : drains;
  }
}
