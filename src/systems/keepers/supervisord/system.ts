import type { Controls, RestartSteps } from '../../../model/controls.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import type { PlannedWrite, Refusal } from '../../../model/write.ts';
import { formatDuration, formatList, plural } from '../../../text/format.ts';
import type { Daemon } from './daemon.ts';
import { type Outlook, outlookFor, refuseFromAfar } from './outlook.ts';
import { Retirement, type Run } from './retire.ts';
import { killRun, requestStart, startSlot } from './slot-actions.ts';
import { neverBacksOff, SlotStopper } from './slot-stopper.ts';
import { parseRunId, programKey, type Slot, slotLabel } from './slots.ts';

type Target = { readonly slot: Slot; readonly run: Run | null };

/** Counted from RUNNING. Long enough to see a replacement that dies after a few seconds. */
const settleMs = 5000;
const shortestTimeoutMs = 60_000;

const vacant: Outlook = { signalName: '', wrapped: false, drains: 'yes', warnings: [] };

function restartSteps(daemon: Daemon, { slot, run }: Target): RestartSteps | Refusal {
  const outlook = run ? outlookFor(daemon, run) : vacant;
  if ('refusal' in outlook) return outlook;
  const retirement = run && new Retirement(daemon, run);
  const { stopWaitSec = 0, startSec = 0 } = daemon.programOf(slot) ?? {};
  const whom = outlook.wrapped ? ' to the worker behind the wrapper' : '';
  return {
    order: 'stop-first',
    summary: run
      ? `send ${outlook.signalName}${whom}, wait until it has gone, Supervisord starts a new one`
      : 'start the slot that is down',
    drains: outlook.drains,
    respawns: true,
    warnings: outlook.warnings,
    settleMs,
    timeoutMs: Math.max(shortestTimeoutMs, stopWaitSec * 1000, 2 * startSec * 1000),
    recovery: `See hivetop logs for ${slot.group}; once it is mended, run the restart again`,
    // Oldest first, so that a second run goes on where the first one stopped.
    turn: slot.start,
    quiet: retirement && outlook.wrapped ? (abort) => retirement.quiet(abort) : undefined,
    stop: async (abort) => retirement?.stop(abort),
    start: (abort) => requestStart(daemon, slot, abort),
    kill: async (abort) => retirement?.kill(abort),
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
  const outlooks: Outlook[] = [];
  for (const { run } of targets) {
    const outlook = run ? outlookFor(daemon, run) : vacant;
    if ('refusal' in outlook) return outlook;
    outlooks.push(outlook);
  }
  const hasty = targets.find(({ slot, run }) => run && neverBacksOff(daemon, slot));
  const grace = hasty && formatDuration((daemon.programOf(hasty.slot)?.stopWaitSec ?? 0) * 1000);
  const signal = outlooks.find((outlook) => outlook !== vacant)?.signalName;
  return {
    effects: [
      signal ? `send ${signal} to ${labels(targets)}, and wait until it has finished` : `stop ${labels(targets)}`,
      `a process that Supervisord starts in its place is ${hasty ? 'stopped at once' : 'asked to leave in the same way'}`,
      'it stays stopped until it is started, or Supervisord is restarted',
    ],
    warnings: [
      ...new Set(outlooks.flatMap((outlook) => outlook.warnings)),
      ...(outlooks.some(({ drains }) => drains === 'unknown')
        ? ['it is not known to drain: a job in hand may be cut short']
        : []),
    ],
    downtime: outlooks.some(({ drains }) => drains === 'no')
      ? 'it does not drain, so work in flight will be lost'
      : hasty &&
        `${hasty.slot.group} has startsecs=0, so a process that Supervisord starts in its place is killed if it takes a job at once and needs over ${grace} (stopwaitsecs)`,
    async apply(abort, progress) {
      for (const { slot, run } of targets) {
        const mayKill = run !== null && neverBacksOff(daemon, slot);
        await new SlotStopper(daemon, slot, mayKill, abort, progress).stop(run);
      }
      return `${labels(targets)} stopped`;
    },
  };
}

function killChange(daemon: Daemon, { slot, run }: Target): PlannedWrite | Refusal {
  if (!run) return { refusal: `${slotLabel(slot)} has no process` };
  return (
    refuseFromAfar(daemon, run) ?? {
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
  if (new Set(slots.map(programKey)).size > 1) {
    return { refusal: `${service} is a group of different programs; start or stop its workers one by one` };
  }
  if (count > slots.length) {
    const advice = "raise numprocs in Supervisord's config and run supervisorctl update";
    return { refusal: `${service} has only ${plural(slots.length, 'slot')}; ${advice}` };
  }
  const rank = (slot: Slot): number =>
    slot.pid === null ? 2 : daemon.departureOf(slot) || slot.state === 'STOPPING' ? 1 : 0;
  // The slots that serve are kept first, then the lowest numbers.
  const targets = slots
    .toSorted((a, b) => rank(a) - rank(b) || a.name.length - b.name.length)
    .map((slot): Target => ({ slot, run: slot.pid === null ? null : { ...slot, pid: slot.pid } }));
  const leaving = targets.slice(0, count).filter(({ slot }) => rank(slot) === 1);
  if (leaving.length > 0) return { refusal: `${labels(leaving)} is still draining; try again when it has gone` };
  const starts = targets.slice(0, count).filter(({ run }) => !run);
  const stops = targets.slice(count).filter(({ slot }) => slot.state !== 'STOPPED' && slot.state !== 'FATAL');
  const start = starts.length > 0 ? startChange(daemon, starts) : null;
  const stop = stops.length > 0 ? stopChange(daemon, stops.reverse()) : null;
  if (stop && 'refusal' in stop) return stop;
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

export function supervisordControls(daemon: Daemon): Controls {
  function withTarget<T>(worker: WorkerObservation, plan: (target: Target) => T): T | Refusal {
    const { address, pid, start } = parseRunId(worker.id);
    const slot = daemon.slotAt(address);
    if (!slot) return { refusal: 'Supervisord no longer has that program' };
    if (!daemon.hasSettings) return { refusal: 'Supervisord has not told its settings yet; try again' };
    return plan({ slot, run: pid === null ? null : { address, pid, start } });
  }

  async function withSettings<T>(plan: () => T): Promise<T> {
    await daemon.needSettings();
    return plan();
  }

  function action(
    plan: (target: Target) => PlannedWrite | Refusal,
  ): (worker: WorkerObservation) => Promise<PlannedWrite | Refusal> {
    return (worker) => withSettings(() => withTarget(worker, plan));
  }

  return {
    restart: (worker) => withTarget(worker, (target) => restartSteps(daemon, target)),
    scale: (service, count) => withSettings(() => scaleChange(daemon, service, count)),
    workerActions: {
      start: action((target) => startChange(daemon, [target])),
      stop: action((target) => stopChange(daemon, [target])),
      kill: action((target) => killChange(daemon, target)),
    },
  };
}
