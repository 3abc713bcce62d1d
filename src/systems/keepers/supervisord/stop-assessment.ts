import { constants } from 'node:os';
import { unique } from '../../../collections.ts';
import { type Drains, isRefusal, type Refusal } from '../../../model/write.ts';
import { signalName } from '../../../process/signals.ts';
import { planStop } from '../../../process/stop/plan.ts';
import { formatDuration } from '../../../text/format.ts';
import type { Daemon } from './daemon.ts';
import { configuredSignal, mayHaveMissed, slotSignal, stopOptions } from './run-stop.ts';
import { type Run, runIn, type Slot, slotLabel } from './slots.ts';

/** What asking a run to leave will do. */
export type StopAssessment = {
  /** For the preview: "send TERM". */
  readonly action: string;
  readonly drains: Drains;
  readonly warnings: readonly string[];
};

/** A process this young may not have set its handler yet. */
const bootSec = 10;

function refuseUnknownSignal(daemon: Daemon, slot: Slot): Refusal | null {
  const reason = daemon.options.stopSignal ? null : daemon.whySettingsUnknown(slot);
  if (reason === null) return null;
  return {
    refusal: `its stop signal is not known: ${reason}; fix that, or name it in the URL, as in ?stopsignal=TERM`,
  };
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
  if (refusal) return refusal;
  const signal = slotSignal(daemon, slot);
  const action = `send ${signalName(signal)}`;
  const { framework, drain } = daemon.programOf(slot)?.command.profile ?? {};
  if (drain?.quiet) {
    const limit = formatDuration((drain.limitSec ?? 0) * 1000);
    const warning = `${framework} cuts its jobs ${limit} after the signal, unless it is quieted first through its own source or on its machine`;
    return { action, drains: 'no', warnings: [warning] };
  }
  const drains = signal === constants.signals.SIGKILL ? 'no' : drain && !drain.provedBy ? 'yes' : 'unknown';
  return { action, drains, warnings: [] };
}

function assessHere(daemon: Daemon, slot: Slot, run: Run): StopAssessment | Refusal {
  const planFor = ({ pid }: Run): ReturnType<typeof planStop> =>
    planStop(pid, stopOptions(daemon, slot), daemon.processes);
  const plan = planFor(run);
  if (isRefusal(plan)) return plan;
  const { holders, wrapped } = plan;
  const isFramework = holders.length > 0 && holders.every(({ drain }) => drain);
  const refusal = isFramework ? null : refuseUnknownSignal(daemon, slot);
  if (refusal) return refusal;
  const signals = holders.length > 0 ? holders.map(({ signal }) => signal) : [configuredSignal(daemon, slot)];
  const name = unique(signals.map(signalName)).join(' and ');
  const quiet = holders.find(({ drain }) => drain?.quiet)?.drain?.quiet;
  const first = quiet ? `send ${quiet.signal}, wait until it has no job, ` : '';
  const action = `${first}send ${name}${wrapped ? ' to the worker behind the wrapper' : ''}`;
  let { drains } = plan;
  if (drains !== 'yes' && (slot.state === 'STARTING' || Date.now() / 1000 - slot.start < bootSec)) {
    const siblings = daemon.siblingsOf(slot).flatMap((other) => (other === slot ? [] : (runIn(other) ?? [])));
    const isProved = siblings.map(planFor).some((other) => !isRefusal(other) && other.drains === 'yes');
    drains = isProved ? 'yes' : slot.state === 'STARTING' ? 'unknown' : drains;
  }
  const warnings = drains === 'no' ? [`${slot.group} has no handler for ${name}, so it dies at once`] : [];
  return { action, drains, warnings };
}

export function assessStop(daemon: Daemon, slot: Slot, run: Run): StopAssessment | Refusal {
  const sent = daemon.signalSentTo(run);
  if (slot.state === 'STOPPING' || (sent && !mayHaveMissed(daemon, sent))) {
    const ago = sent ? ` ${formatDuration(Date.now() - sent.at)} ago` : '';
    const warning = `${slotLabel(slot)} had its stop signal${ago}, and gets no second one`;
    return { action: 'let it finish', drains: 'yes', warnings: [warning] };
  }
  return daemon.local ? assessHere(daemon, slot, run) : assessFromAfar(daemon, slot);
}
