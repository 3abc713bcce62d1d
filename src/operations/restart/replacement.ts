import { HivetopError } from '../../errors.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { ServiceRow, WorkerPart, WorkerRow } from '../../fleet/snapshot.ts';
import { hasProcess } from '../../fleet/workers.ts';
import type { WorkerExit } from '../../model/observation.ts';
import { exitOf, exitsAround } from './exits.ts';
import { partId, type StepObserver } from './step-observer.ts';
import type { PlannedStep } from './types.ts';

/** Between two processes a slot may read as failed, and the reason for an exit may come after the exit. */
const graceMs = 3000;

/** What the steps of one rollout know of its workers, by `partId`. */
export type RolloutWorkers = {
  readonly startedAt: number;
  /** Those that were there when it began. */
  readonly original: ReadonlySet<string>;
  /** The same, and each that a step has taken as its replacement. */
  readonly accounted: Set<string>;
};

/** A failure of the replacement, for which the system has advice. */
export class Unhealthy extends HivetopError {}

function died(reason: string | null | undefined): Unhealthy {
  return new Unhealthy(`its replacement died${reason ? ` (${reason})` : ''}`);
}

/** The worker that takes the old one's place, and each successor that follows a clean exit of it. */
export class Replacement {
  part: WorkerPart | undefined;
  /** How many of them have exited cleanly by themselves, as with a limit on jobs. */
  cleanExits = 0;
  readonly #since = Date.now();
  readonly #earlierExits: ReadonlySet<string>;
  #troubleSince: number | undefined;

  /** `service` is as the preview saw it, and `known` holds the workers that were there when the step began. */
  constructor(
    private readonly planned: PlannedStep,
    private readonly observer: StepObserver,
    private readonly service: ServiceRow,
    private readonly known: ReadonlySet<string>,
    private readonly rollout: RolloutWorkers,
  ) {
    const exits = exitsAround(observer.fleet, planned.method.part) ?? [];
    this.#earlierExits = new Set([planned.method.part.worker.id, ...exits.map(({ workerId }) => workerId)]);
  }

  /** Workers from before the rollout have left by themselves, with no sign of a fault. */
  exitsAreUsual(fleet: WholeFleet): boolean {
    const { origin, worker } = this.planned.method.part;
    return (exitsAround(fleet, { origin, worker }) ?? []).some(
      ({ workerId: id, at, how, asked }) =>
        !asked &&
        (how === 'clean' || how === 'unknown') &&
        (at < this.rollout.startedAt || this.rollout.original.has(partId({ origin, worker: { ...worker, id } }))),
    );
  }

  /** Its row, or undefined while its place has no process. Throws once it has died. */
  follow(fleet: WholeFleet): WorkerRow | undefined {
    this.checkForCrash(fleet);
    if (!this.part) return this.#find(fleet);
    const row = this.observer.rowOf(fleet, this.part);
    if (row && hasProcess(row)) {
      this.#troubleSince = undefined;
      return row;
    }
    const exit = exitOf(fleet, this.part);
    if (exit && this.#isHarmless(fleet, exit)) {
      this.cleanExits++;
      [this.part, this.#troubleSince] = [undefined, undefined];
      return this.#find(fleet);
    }
    if (exitsAround(fleet, this.part) && !row && !this.#isPastGrace()) return undefined;
    throw died(row?.reason ?? this.observer.service(fleet)?.crashes.findLast(({ at }) => at >= this.#since)?.reason);
  }

  /** Also sees a process that came and went between two polls. */
  checkForCrash(fleet: WholeFleet): void {
    const { part: old, steps } = this.planned.method;
    const crash = exitsAround(fleet, old)?.find((exit) => {
      const id = exit.workerId;
      if (this.#earlierExits.has(id) || this.#isHarmless(fleet, exit)) return false;
      const part = { origin: old.origin, worker: { ...old.worker, id } };
      return id === this.part?.worker.id || (!this.known.has(partId(part)) && steps.isReplacement?.(part.worker));
    });
    if (crash) throw died(crash.reason);
  }

  /** One poll must show it alive and the old worker gone: a pool that has dropped out of sight shows neither. */
  async awaitTakeover(): Promise<void> {
    const { observer } = this;
    const { origin, worker } = this.part ?? this.planned.method.part;
    // A system may have swapped it for another new worker while it stopped the old one.
    const isSuccessor = (part: WorkerPart): boolean =>
      part.origin.key === origin.key &&
      part.worker.host === worker.host &&
      part.worker.pool === worker.pool &&
      !this.known.has(partId(part));
    const seesExits = exitsAround(observer.fleet, { origin, worker }) !== undefined;
    if (!seesExits) await observer.awaitNewPoll();
    const successor = await observer.watch(observer.timeoutMs, (fleet) => {
      this.checkForCrash(fleet);
      if (observer.oldRow(fleet)) return undefined;
      const parts = observer.workers(fleet).flatMap((row) => (hasProcess(row) ? row.parts.filter(isSuccessor) : []));
      return parts.find((part) => part.worker.id === worker.id) ?? parts[0];
    });
    if (!successor) throw new Unhealthy('its replacement was not seen to take its place');
    if (!seesExits) this.#adopt(successor);
  }

  #find(fleet: WholeFleet): WorkerRow | undefined {
    const fresh = this.observer.workers(fleet).filter((row) => this.#newPart(row));
    const alive = fresh.find(hasProcess);
    const failed = fresh.find((row) => row.state === 'failed');
    if (!failed) this.#troubleSince = undefined;
    else if (this.planned.method.steps.order === 'start-first' && this.cleanExits === 0) throw this.#fail(failed);
    else if (!alive && this.#isPastGrace()) throw this.#fail(failed);
    if (alive) this.#adopt(this.#newPart(alive));
    return alive ?? (failed ? undefined : this.#findEarlier(fleet));
  }

  /** The old worker may have died before its step, and been replaced before its system noticed that it had gone. */
  #findEarlier(fleet: WholeFleet): WorkerRow | undefined {
    const { observer, service } = this;
    if (this.planned.method.steps.order !== 'stop-first' || this.cleanExits > 0 || observer.oldRow(fleet))
      return undefined;
    const alive = observer.workers(fleet).filter(hasProcess);
    const full = Math.max(service.workers.filter(hasProcess).length, observer.service(fleet)?.expectedWorkers ?? 0);
    const row = alive.length >= full ? alive.find((one) => this.#unaccountedPart(one)) : undefined;
    if (row) this.#adopt(this.#unaccountedPart(row));
    return row;
  }

  /** Behind some wrappers a crash looks like any other exit. */
  #isHarmless(fleet: WholeFleet, { how, asked }: WorkerExit): boolean {
    return how === 'clean' || Boolean(asked) || (how === 'unknown' && this.exitsAreUsual(fleet));
  }

  #fail(row: WorkerRow): Unhealthy {
    this.#adopt(this.#newPart(row));
    return died(row.reason);
  }

  #adopt(part: WorkerPart | undefined): void {
    this.part = part;
    if (part) this.rollout.accounted.add(partId(part));
  }

  #isPastGrace(): boolean {
    this.#troubleSince ??= performance.now();
    return performance.now() - this.#troubleSince > graceMs;
  }

  #newPart(row: WorkerRow): WorkerPart | undefined {
    const part = this.#unaccountedPart(row);
    return part && !this.known.has(partId(part)) ? part : undefined;
  }

  #unaccountedPart(row: WorkerRow): WorkerPart | undefined {
    const { part: old, steps } = this.planned.method;
    const part = row.parts.find(({ origin }) => origin.key === old.origin.key);
    if (!part || this.rollout.accounted.has(partId(part))) return undefined;
    return (steps.isReplacement?.(part.worker) ?? true) ? part : undefined;
  }
}
