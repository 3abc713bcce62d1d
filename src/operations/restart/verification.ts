import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerPart, WorkerRow } from '../../fleet/snapshot.ts';
import { workerLabel } from '../../fleet/workers.ts';
import { formatDuration } from '../../text/format.ts';
import { workersInside } from '../nesting.ts';
import type { ErrorCheck } from './error-check.ts';
import type { Evidence } from './evidence.ts';
import { settleMsOf } from './method.ts';
import { type Replacement, Unhealthy } from './replacement.ts';
import { lookEveryMs, partId, type StepObserver } from './step-observer.ts';
import type { PlannedStep } from './types.ts';

/** How many settling times a doubtful error ratio is watched for. */
const longLook = 3;
/** Exits in a row, with no job seen, from which a replacement is taken to do nothing but exit. */
const idleExits = 3;

export type VerificationParts = {
  readonly planned: PlannedStep;
  readonly observer: StepObserver;
  readonly replacement: Replacement;
  readonly evidence: Evidence;
  /** Called at each look, with the replacement's row if there is one. It throws to end the verification. */
  readonly onLook: (fleet: WholeFleet, row: WorkerRow | undefined) => void;
};

function systemsOf(row: WorkerRow): string[] {
  return row.parts.map(({ origin }) => origin.observation.system.name);
}

/** Gathers the evidence on a replacement: that it is up, that it works, and that it lasts with no more errors. */
export class Verification {
  /** Since when it has been serving. */
  #servingSince = Number.NaN;
  /** Someone else has asked it to leave, so its end says nothing of the deploy. */
  #wasDismissed = false;
  /** The workers that it had inside when it was ready. */
  #inside: readonly WorkerRow[] = [];

  constructor(private readonly parts: VerificationParts) {}

  get servedMs(): number {
    return performance.now() - this.#servingSince;
  }

  /** Ready means running, and known to every system that knew the old worker. Workers inside it must run too. */
  async awaitReady(): Promise<void> {
    const { planned, observer, replacement } = this.parts;
    const isReady = await observer.watch(observer.timeoutMs, (fleet) => {
      const row = this.#look(fleet);
      // One that lives for a few jobs may never be seen past its start.
      if (replacement.cleanExits > 0) return true;
      const isKnownToAll = row && systemsOf(planned.row).every((name) => systemsOf(row).includes(name));
      if (!isKnownToAll || row.state !== 'running') return undefined;
      if (!planned.inside.some(({ state }) => state === 'running')) return true;
      this.#inside = workersInside(fleet, row);
      return (this.#inside.length > 0 && this.#inside.every(({ state }) => state === 'running')) || undefined;
    });
    if (isReady) return;
    const problem = replacement.part ? 'its replacement was not ready' : 'no replacement came up';
    throw new Unhealthy(`${problem} within ${formatDuration(observer.timeoutMs)}`);
  }

  /** Where the old worker was doing jobs and work is still there, waits until the new one is seen to work. */
  async awaitWork(onWait: () => void): Promise<void> {
    const { observer, evidence } = this.parts;
    const since = performance.now();
    const isOver = await observer.watch(observer.timeoutMs, (fleet) => {
      this.#look(fleet);
      if (!evidence.work.some(({ isAwaited }) => isAwaited)) return true;
      if (performance.now() - since > 2000) onWait();
      return undefined;
    });
    const objection = !isOver && evidence.work.find((work) => work.isAwaited && work.objection)?.objection;
    if (objection) throw this.#notWorking(`its replacement ${objection}`);
  }

  /** Where only a whole service's jobs are counted, a replacement that does none shows once no other worker does. */
  async awaitFlow(): Promise<void> {
    const { observer, evidence } = this.parts;
    const isFlowing = await observer.watch(observer.timeoutMs, (fleet) => {
      this.#look(fleet);
      return !evidence.work.some(({ isStalled }) => isStalled) || undefined;
    });
    if (!isFlowing) throw this.#notWorking('with its replacement no job was done, though jobs are waiting,');
  }

  /** Watches it for the system's settling time, and for at least `leastMs`. */
  async awaitSettled(leastMs: number): Promise<void> {
    const { planned, observer, replacement, evidence } = this.parts;
    const { errors } = evidence;
    const settleMs = settleMsOf(planned.method);
    const began = performance.now();
    if (Number.isNaN(this.#servingSince)) this.#servingSince = began;
    const firstSigns = new Map<string, number>();
    // A dead worker can stay listed for a while, so only its own word shows that it lasted.
    const hasLasted = (part: WorkerPart): boolean => {
      const { seenAt } = part.worker;
      if (seenAt === undefined || replacement.cleanExits > 0) return true;
      if (!firstSigns.has(partId(part))) firstSigns.set(partId(part), seenAt);
      return seenAt > (firstSigns.get(partId(part)) ?? 0) + Math.max(500, settleMs - 1000);
    };
    let heardAt: number | undefined;
    const isSettled = await observer.watch(leastMs + longLook * settleMs + observer.timeoutMs, (fleet) => {
      const row = this.#look(fleet);
      if (!row) return undefined;
      if (row.state !== 'running' && (row.state !== 'starting' || replacement.cleanExits === 0))
        throw new Unhealthy(`its replacement is ${row.state}${row.reason ? ` (${row.reason})` : ''}`);
      this.#checkInside(fleet, row);
      evidence.observeErrors(fleet, row);
      const now = performance.now();
      if (row.parts.map(hasLasted).every(Boolean)) heardAt ??= now;
      // That sign of life may be the first with rates in it, so it gets time to count.
      if (now - began < settleMs || now - (heardAt ?? now) < lookEveryMs) return undefined;
      if (errors.some(({ verdict }) => verdict === 'doubtful') && this.servedMs < longLook * settleMs) return undefined;
      refuseErrors(errors.find(({ verdict, isBeyondChance }) => verdict !== 'fine' && isBeyondChance));
      return this.servedMs >= leastMs || undefined;
    });
    if (isSettled) return;
    throw new Unhealthy(replacement.part ? 'its replacement has stopped reporting' : 'its replacement has left');
  }

  /** For as long as the rollout goes on after the step. Throws if it has crashed, or its errors have risen. */
  recheck(fleet: WholeFleet): void {
    if (this.#wasDismissed) return;
    const row = this.parts.replacement.follow(fleet);
    this.#wasDismissed = row?.state === 'draining';
    if (row) this.parts.evidence.observeErrors(fleet, row);
    refuseErrors(this.parts.evidence.errors.find(({ hasClearlyRisen }) => hasClearlyRisen));
  }

  #look(fleet: WholeFleet): WorkerRow | undefined {
    const { replacement, evidence, onLook } = this.parts;
    const row = replacement.follow(fleet);
    evidence.observeWork(fleet, row);
    const hasWorked = evidence.work.some((work) => work.hasWorked);
    if (replacement.cleanExits >= idleExits && !hasWorked && !replacement.exitsAreUsual(fleet))
      throw new Unhealthy('its replacement keeps exiting, and was not seen to do a job');
    onLook(fleet, row);
    return row;
  }

  #checkInside(fleet: WholeFleet, row: WorkerRow): void {
    const running = new Set(workersInside(fleet, row).flatMap(({ id, state }) => (state === 'running' ? id : [])));
    const lost = this.parts.replacement.cleanExits === 0 && this.#inside.find(({ id }) => !running.has(id));
    if (lost) throw new Unhealthy(`${lost.service} ${workerLabel(lost)}, inside its replacement, did not stay up`);
  }

  #notWorking(objection: string): Unhealthy {
    return new Unhealthy(
      `${objection} in ${formatDuration(this.parts.observer.timeoutMs)}; if that is to be expected, run again with a longer --timeout, or with --allow-idle`,
    );
  }
}

function refuseErrors(errors: ErrorCheck | undefined): void {
  if (errors) throw new Unhealthy(`with its replacement ${errors.describe()}`);
}
