import { unique } from '../../../collections.ts';
import type { Controls, RestartSteps } from '../../../model/controls.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import { isRefusal, type PlannedWrite, type Refusal } from '../../../model/write.ts';
import { formatList, plural } from '../../../text/format.ts';
import { machineLeases } from '../machine-leases.ts';
import { leastDrains, type StopAssessment } from '../stop-assessment.ts';
import { killRun, startChange } from './actions.ts';
import { parseRunId, type Run, runId, runIn } from './run.ts';
import { RunStop, StopsUnderWay } from './run-stop.ts';
import type { Slot, SlotKeeper } from './slot.ts';
import { StopJudge } from './stop-judge.ts';

type Target = { readonly slot: Slot; readonly run: Run | null };

/** Counted from when it is running. Long enough to see a replacement that dies after a few seconds. */
const settleMs = 5000;
const shortestTimeoutMs = 60_000;

function labels(targets: readonly Target[]): string {
  return formatList(targets.map(({ slot }) => slot.label));
}

function refuseUnseen(keeper: SlotKeeper, slot: Slot): Refusal | null {
  return keeper.machineOf(slot.address) ? null : keeper.refuseUnseen(slot);
}

function killChange(keeper: SlotKeeper, { slot, run }: Target): PlannedWrite | Refusal {
  if (!run) return { refusal: `${slot.label} has no process` };
  return (
    refuseUnseen(keeper, slot) ?? {
      effects: [
        `send KILL to ${slot.label} (pid ${run.pid})${keeper.machineOf(slot.address) ? ' and its children' : ''}`,
        `${keeper.name} starts another, unless it is set not to`,
      ],
      warnings: ['a job in hand is cut short'],
      async apply(abort) {
        await killRun(keeper, run, abort);
        return `pid ${run.pid} has gone`;
      },
    }
  );
}

/** Restart, start, stop, kill and scale for a keeper of slots. Make one for each source: it outlives connections. */
export class SlotControls {
  readonly #stops = new StopsUnderWay();
  readonly #judge = new StopJudge();

  /** For `Connection.controls`. */
  for(keeper: SlotKeeper): Controls {
    function withTarget<T>(worker: WorkerObservation, plan: (target: Target) => T): T | Refusal {
      const run = parseRunId(worker.id);
      const slot = keeper.slotAt(run.address);
      if (!slot) return { refusal: `${keeper.name} no longer has that program` };
      return keeper.refuseAny?.(slot) ?? plan({ slot, run: runIn(run) });
    }

    return {
      prepare: async (abort) => {
        await keeper.prepare?.(abort);
        await this.#judge.look(keeper, abort);
      },
      restart: (worker) => withTarget(worker, (target) => this.#restartSteps(keeper, target)),
      leases: machineLeases(() => keeper.id),
      scale: async (service, count) => this.#scaleChange(keeper, service, count),
      workerActions: {
        start: async (worker) => withTarget(worker, (target) => startChange(keeper, [target.slot])),
        stop: async (worker) => withTarget(worker, (target) => this.#stopChange(keeper, [target])),
        kill: async (worker) => withTarget(worker, (target) => killChange(keeper, target)),
      },
    };
  }

  /** Call it after each poll, so that the stops of a restart go on over a new connection. */
  use(keeper: SlotKeeper): void {
    this.#stops.use(keeper);
  }

  #restartSteps(keeper: SlotKeeper, { slot, run }: Target): RestartSteps | Refusal {
    const stop = run && this.#judge.assess(keeper, slot, run);
    if (stop && isRefusal(stop)) return stop;
    return {
      order: 'stop-first',
      summary: stop
        ? `${stop.action}, wait until it has gone, ${keeper.name} starts a new one`
        : 'start the slot that is down',
      drains: stop?.drains ?? 'yes',
      respawns: true,
      warnings: stop?.warnings,
      unlessQuieted: stop?.unlessQuieted,
      settleMs,
      timeoutMs: Math.max(shortestTimeoutMs, keeper.limitMsOf?.(slot) ?? 0),
      recovery: `See hivetop logs for ${slot.service}; once it is fixed, run the restart again`,
      // Oldest first, so that a second run goes on where the first one stopped.
      turn: slot.start,
      stop: async (abort) => void (run && (await this.#stops.begin(keeper, run, abort))),
      start: (abort) => keeper.requestStart(slot.address, abort),
      kill: async (abort) => void (run && (await new RunStop(keeper, run).kill(abort))),
      isReplacement: ({ id }) => parseRunId(id).address === slot.address,
    };
  }

  #stopChange(keeper: SlotKeeper, targets: readonly Target[]): PlannedWrite | Refusal {
    const stops: StopAssessment[] = [];
    const effects: string[] = [];
    for (const { slot, run } of targets) {
      // An empty slot may be filled before it has been stopped.
      const stop = run ? this.#judge.assess(keeper, slot, run) : refuseUnseen(keeper, slot);
      if (stop && isRefusal(stop)) return stop;
      if (stop) stops.push(stop);
      const described = keeper.describeStop(slot);
      if (isRefusal(described)) return described;
      effects.push(...described);
    }
    return {
      effects: [
        `stop ${labels(targets)}${stops[0] ? `: ${stops[0].action}, and wait until it has gone` : ''}`,
        ...unique(effects),
      ],
      warnings: unique(stops.flatMap(({ warnings }) => warnings)),
      stops: { workerIds: targets.flatMap(({ run }) => (run ? runId(run) : [])), drains: leastDrains(stops) },
      tidiesUp: true,
      async apply(abort, progress) {
        for (const { slot, run } of targets) await keeper.stopSlot(slot, run, abort, progress);
        return `${labels(targets)} stopped`;
      },
    };
  }

  #scaleChange(keeper: SlotKeeper, service: string, count: number): PlannedWrite | Refusal {
    const slots = keeper.slots.filter((slot) => slot.service === service);
    const refusal = slots.map((slot) => keeper.refuseAny?.(slot)).find(Boolean);
    if (refusal) return refusal;
    if (new Set(slots.map(({ program }) => program)).size > 1) {
      return { refusal: `${service} is a group of different programs; start or stop its workers one by one` };
    }
    const add = count > slots.length ? keeper.addSlots(service, count - slots.length) : null;
    if (add && isRefusal(add)) return add;
    const rank = (slot: Slot): number =>
      slot.pid === null ? 2 : keeper.sentSignals.to(keeper.id, slot) || slot.phase === 'stopping' ? 1 : 0;
    // The slots that serve are kept first, then the lowest numbers.
    const targets = slots
      .toSorted((a, b) => rank(a) - rank(b) || a.label.length - b.label.length)
      .map((slot): Target => ({ slot, run: runIn(slot) }));
    const leaving = targets.slice(0, count).filter(({ slot }) => rank(slot) === 1);
    if (leaving.length > 0) return { refusal: `${labels(leaving)} is still draining; try again when it has gone` };
    const starts = targets.slice(0, count).flatMap(({ slot, run }) => (run ? [] : slot));
    const stops = targets.slice(count).filter(({ slot }) => slot.phase !== 'down');
    const start = starts.length > 0 ? startChange(keeper, starts) : null;
    const stop = stops.length > 0 ? this.#stopChange(keeper, stops.reverse()) : null;
    if (stop && isRefusal(stop)) return stop;
    const changes = [start, add, stop].filter((change) => change !== null);
    return {
      ...stop,
      effects: changes.length > 0 ? changes.flatMap((change) => change.effects) : ['nothing needs to change'],
      async apply(abort, progress) {
        for (const change of changes) await change.apply(abort, progress);
        return `${service} has ${plural(count, 'worker')} of ${plural(Math.max(count, slots.length), 'slot')}`;
      },
    };
  }
}
