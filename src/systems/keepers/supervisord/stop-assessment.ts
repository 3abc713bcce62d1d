import { isRefusal, type Refusal } from '../../../model/write.ts';
import { ProcessList } from '../../../process/process-list.ts';
import { planStop } from '../../../process/stop/plan.ts';
import { formatDuration } from '../../../text/format.ts';
import { assessCommand, assessPlan, type StopAssessment } from '../../kit/stop-assessment.ts';
import { waitFor } from '../../kit/wait-for.ts';
import type { Daemon } from './daemon.ts';
import { configuredSignal, mayHaveMissed, slotSignal, stopOptions } from './run-stop.ts';
import { type Run, type Slot, slotLabel } from './slots.ts';

const bootSec = 10;
const bootWaitMs = 3000;

function refuseUnknownSignal(daemon: Daemon, slot: Slot): Refusal | null {
  const reason = daemon.whySettingsUnknown(slot);
  // From another machine the command is not known either, and it may be a wrapper.
  if (reason === null || (daemon.local && daemon.options.stopSignal)) return null;
  const advice = `${daemon.local ? '' : 'run hivetop on that machine and '}name the signal in the URL, as in ?stopsignal=TERM`;
  return { refusal: `its stop signal is not known: ${reason}; fix that, or ${advice}` };
}

/** Supervisord signals only a slot's own process, and sees no other. */
export function refuseUnseenChildren(daemon: Daemon, slot: Slot): Refusal | null {
  const program = daemon.local ? undefined : daemon.programOf(slot);
  if (!program || program.wrapperRefusal) return program?.wrapperRefusal ?? null;
  const { profile } = program.command;
  const advice = 'run hivetop on that machine';
  if (profile?.drain?.childFinishes)
    return { refusal: `the child of ${profile.mode} cannot be seen from here; ${advice}, or use queue:work` };
  if (!program.killsGroup || profile?.drain) return null;
  return {
    refusal: `it has stopasgroup or killasgroup, and from here a signal cannot reach its children; ${advice}, or turn both off if it stops its children itself`,
  };
}

function assessFromAfar(daemon: Daemon, slot: Slot): StopAssessment | Refusal {
  const refusal = refuseUnknownSignal(daemon, slot) ?? refuseUnseenChildren(daemon, slot);
  return refusal ?? assessCommand(daemon.programOf(slot)?.command, slotSignal(daemon, slot));
}

function isBooting({ state, pid, start }: Slot): boolean {
  return pid !== null && (state === 'STARTING' || Date.now() / 1000 - start < bootSec);
}

/**
 * One that is booting may not have set its handler yet. So it is judged by the other processes of its program, or
 * else given a moment. Notes the slots for which that proves a drain.
 */
export async function judgeBooting(daemon: Daemon, abort: AbortSignal): Promise<void> {
  daemon.provedToDrain.clear();
  const areAllProved = (): boolean => {
    const processes = new ProcessList();
    const isOpen = (slot: Slot): boolean => isBooting(slot) && !daemon.provedToDrain.has(slot.address);
    const drains = (slot: Slot): boolean => {
      const plan = slot.pid === null ? null : planStop(slot.pid, stopOptions(daemon, slot), processes);
      return plan !== null && !isRefusal(plan) && plan.drains === 'yes';
    };
    for (const slot of daemon.slots) {
      const siblings = isOpen(slot) ? daemon.siblingsOf(slot) : [];
      if (siblings.some(drains)) for (const { address } of siblings) daemon.provedToDrain.add(address);
    }
    return !daemon.slots.some(isOpen);
  };
  if (daemon.local) await waitFor(areAllProved, { timeoutMs: bootWaitMs, everyMs: 200, signal: abort });
}

function assessHere(daemon: Daemon, slot: Slot, run: Run): StopAssessment | Refusal {
  const plan = planStop(run.pid, stopOptions(daemon, slot), daemon.processes);
  if (isRefusal(plan)) return plan;
  const { holders } = plan;
  const isFramework = holders.length > 0 && holders.every(({ drain }) => drain);
  const refusal = isFramework ? null : refuseUnknownSignal(daemon, slot);
  if (refusal) return refusal;
  let { drains } = plan;
  if (daemon.provedToDrain.has(slot.address) && (isBooting(slot) || holders.length === 0)) drains = 'yes';
  else if (slot.state === 'STARTING' && drains === 'no') drains = 'unknown';
  return assessPlan(slot.group, plan, configuredSignal(daemon, slot), drains);
}

export function assessStop(daemon: Daemon, slot: Slot, run: Run): StopAssessment | Refusal {
  const sent = daemon.signalSentTo(run);
  if (slot.state === 'STOPPING' || (sent && !mayHaveMissed(daemon, sent))) {
    const ago = sent ? ` ${formatDuration(Date.now() - sent.at)} ago` : '';
    const warning = `${slotLabel(slot)} had its stop signal${ago}, and gets no second one; if it has missed that, use supervisorctl signal`;
    return { action: 'let it finish', drains: 'yes', warnings: [warning] };
  }
  return daemon.local ? assessHere(daemon, slot, run) : assessFromAfar(daemon, slot);
}
