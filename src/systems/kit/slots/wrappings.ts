import { isRefusal } from '../../../model/write.ts';
import type { StopPlan } from '../../../process/stop/plan.ts';
import { runId } from './run.ts';
import type { Slot, SlotKeeper } from './slot.ts';
import { isBooting, planStops } from './stop-judge.ts';

/** How the worker of each slot is wrapped, which says what the exit code of the slot's own process means. */
export class Wrappings {
  readonly #plans = new Map<string, StopPlan>();
  /** By address: the run that had booted, and showed no worker below it. */
  readonly #bare = new Map<string, string>();

  /** Call it with each poll. It looks only at the slots that it does not know yet. */
  async update(keeper: SlotKeeper): Promise<void> {
    const isOpen = (slot: Slot): boolean =>
      slot.mayBeWrapped === true && !this.#plans.has(slot.address) && this.#bare.get(slot.address) !== runId(slot);
    const open = keeper.slots.filter(isOpen);
    const plans = await planStops(keeper, open);
    for (const slot of open) {
      const plan = plans.get(slot.address);
      if (plan && !isRefusal(plan) && plan.wrapped) this.#plans.set(slot.address, plan);
      else if (!isBooting(slot)) this.#bare.set(slot.address, runId(slot));
    }
  }

  of(address: string): StopPlan | undefined {
    return this.#plans.get(address);
  }
}
