import { unique } from '../../../collections.ts';
import type { Controls, RestartSteps } from '../../../model/controls.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import { isRefusal, type PlannedWrite, type Refusal } from '../../../model/write.ts';
import { formatList, plural } from '../../../text/format.ts';
import { machineLeases } from '../../kit/machine-leases.ts';
import { leastDrains, type StopAssessment } from '../../kit/stop-assessment.ts';
import type { Daemon } from './daemon.ts';
import { RunStop, type StopsUnderWay } from './run-stop.ts';
import { killRun, requestStart, startSlot } from './slot-actions.ts';
import { SlotStopper } from './slot-stopper.ts';
import { parseRunId, type Run, runId, runIn, type Slot, slotLabel } from './slots.ts';
import { assessStop, judgeBooting, refuseUnseenChildren } from './stop-assessment.ts';

type Target = { readonly slot: Slot; readonly run: Run | null };

/** Counted from RUNNING. Long enough to see a replacement that dies after a few seconds. */
const settleMs = 5000;
const shortestTimeoutMs = 60_000;

function restartSteps(daemon: Daemon, stops: StopsUnderWay, { slot, run }: Target): RestartSteps | Refusal {
  const stop = run && assessStop(daemon, slot, run);
  if (stop && isRefusal(stop)) return stop;
  const { stopWaitSec = 0, startSec = 0 } = daemon.programOf(slot) ?? {};
  return {
    order: 'stop-first',
    summary: stop
      ? `${stop.action}, wait until it has gone, Supervisord starts a new one`
      : 'start the slot that is down',
    drains: stop?.drains ?? 'yes',
    respawns: true,
    warnings: stop?.warnings,
    settleMs,
    timeoutMs: Math.max(shortestTimeoutMs, stopWaitSec * 1000, 2 * startSec * 1000),
    recovery: `See hivetop logs for ${slot.group}; once it is fixed, run the restart again`,
    // Oldest first, so that a second run goes on where the first one stopped.
    turn: slot.start,
    stop: async (abort) => void (run && (await stops.begin(daemon, run, abort))),
    start: (abort) => requestStart(daemon, slot, abort),
    kill: async (abort) => void (run && (await new RunStop(daemon, run).kill(abort))),
    isReplacement: ({ id }) => parseRunId(id).address === slot.address,
  };
}

function labels(targets: readonly Target[]): string {
  return formatList(targets.map(({ slot }) => slotLabel(slot)));
}

function startChange(daemon: Daemon, targets: readonly Target[]): PlannedWrite {
  return {
    effects: [`start ${labels(targets)}`],
    async apply(abort, progress) {
      // The first shows whether the program can run at all.
      const [first, ...rest] = targets.map(({ slot }) => slot);
      const pids = first ? [await startSlot(daemon, first, abort, progress)] : [];
      pids.push(...(await Promise.all(rest.map((slot) => startSlot(daemon, slot, abort, progress)))));
      return `${labels(targets)} running as pid ${formatList(pids.map(String))}`;
    },
  };
}

function stopChange(daemon: Daemon, targets: readonly Target[]): PlannedWrite | Refusal {
  const stops: StopAssessment[] = [];
  for (const { slot, run } of targets) {
    // An empty slot may be filled before it has been stopped.
    const stop = run ? assessStop(daemon, slot, run) : refuseUnseenChildren(daemon, slot);
    if (stop && isRefusal(stop)) return stop;
    if (stop) stops.push(stop);
  }
  return {
    effects: [
      `stop ${labels(targets)}${stops[0] ? `: ${stops[0].action}, and wait until it has gone` : ''}`,
      'a process that Supervisord starts in its place is asked to leave in the same way',
      'it stays stopped until it is started, or Supervisord is restarted',
    ],
    warnings: unique(stops.flatMap(({ warnings }) => warnings)),
    stops: { workerIds: targets.flatMap(({ run }) => (run ? runId(run) : [])), drains: leastDrains(stops) },
    async apply(abort, progress) {
      for (const { slot, run } of targets) await new SlotStopper(daemon, slot, abort, progress).stop(run);
      return `${labels(targets)} stopped`;
    },
  };
}

function killChange(daemon: Daemon, { slot, run }: Target): PlannedWrite | Refusal {
  if (!run) return { refusal: `${slotLabel(slot)} has no process` };
  return (
    refuseUnseenChildren(daemon, slot) ?? {
      effects: [
        `send KILL to ${slotLabel(slot)} (pid ${run.pid})${daemon.local ? ' and its children' : ''}`,
        'Supervisord starts another unless autorestart is off',
      ],
      warnings: ['a job in hand is cut short'],
      async apply(abort) {
        await killRun(daemon, run, abort);
        return `pid ${run.pid} has gone`;
      },
    }
  );
}

function scaleChange(daemon: Daemon, service: string, count: number): PlannedWrite | Refusal {
  const slots = daemon.slots.filter((slot) => slot.group === service);
  if (new Set(slots.map((slot) => daemon.programNameOf(slot))).size > 1) {
    return { refusal: `${service} is a group of different programs; start or stop its workers one by one` };
  }
  if (count > slots.length) {
    const advice = "raise numprocs in Supervisord's config and run supervisorctl update";
    return { refusal: `${service} has only ${plural(slots.length, 'slot')}; ${advice}` };
  }
  const rank = (slot: Slot): number =>
    slot.pid === null ? 2 : daemon.signalSentTo(slot) || slot.state === 'STOPPING' ? 1 : 0;
  // The slots that serve are kept first, then the lowest numbers.
  const targets = slots
    .toSorted((a, b) => rank(a) - rank(b) || a.name.length - b.name.length)
    .map((slot): Target => ({ slot, run: runIn(slot) }));
  const leaving = targets.slice(0, count).filter(({ slot }) => rank(slot) === 1);
  if (leaving.length > 0) return { refusal: `${labels(leaving)} is still draining; try again when it has gone` };
  const starts = targets.slice(0, count).filter(({ run }) => !run);
  const stops = targets.slice(count).filter(({ slot }) => slot.state !== 'STOPPED' && slot.state !== 'FATAL');
  const start = starts.length > 0 ? startChange(daemon, starts) : null;
  const stop = stops.length > 0 ? stopChange(daemon, stops.reverse()) : null;
  if (stop && isRefusal(stop)) return stop;
  const changes = [start, stop].filter((change) => change !== null);
  return {
    ...stop,
    effects: changes.length > 0 ? changes.flatMap((change) => change.effects) : ['nothing needs to change'],
    async apply(abort, progress) {
      for (const change of changes) await change.apply(abort, progress);
      return `${service} has ${plural(count, 'worker')} of ${plural(slots.length, 'slot')}`;
    },
  };
}

export function supervisordControls(daemon: Daemon, stops: StopsUnderWay): Controls {
  function withTarget<T>(worker: WorkerObservation, plan: (target: Target) => T): T | Refusal {
    const run = parseRunId(worker.id);
    const slot = daemon.slotAt(run.address);
    return slot ? plan({ slot, run: runIn(run) }) : { refusal: 'Supervisord no longer has that program' };
  }

  return {
    async prepare(abort) {
      await daemon.checkSettings();
      await judgeBooting(daemon, abort);
    },
    restart: (worker) => withTarget(worker, (target) => restartSteps(daemon, stops, target)),
    leases: machineLeases(() => daemon.id),
    scale: async (service, count) => scaleChange(daemon, service, count),
    workerActions: {
      start: async (worker) => withTarget(worker, (target) => startChange(daemon, [target])),
      stop: async (worker) => withTarget(worker, (target) => stopChange(daemon, [target])),
      kill: async (worker) => withTarget(worker, (target) => killChange(daemon, target)),
    },
  };
}
