import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerPart, WorkerRow } from '../../fleet/snapshot.ts';
import { formatDuration, formatPercent } from '../../text/format.ts';
import type { ErrorCheck } from './error-check.ts';
import { settleMsOf } from './method.ts';
import { type Replacement, Unhealthy } from './replacement.ts';
import { lookEveryMs, partId, type StepObserver } from './step-observer.ts';
import type { PlannedStep } from './types.ts';
import type { WorkCheck } from './work-check.ts';

/** How many settling times a doubtful error ratio is watched for. */
const longLook = 3;
/** Exits in a row, with no job seen, from which a replacement is taken to do nothing but exit. */
const idleExits = 3;

export type VerificationParts = {
  readonly planned: PlannedStep;
  readonly observer: StepObserver;
  readonly replacement: Replacement;
  readonly work: WorkCheck;
  readonly errors: ErrorCheck;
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

  constructor(private readonly parts: VerificationParts) {}

  get servedMs(): number {
    return performance.now() - this.#servingSince;
  }

  /** Ready means running, and known to every system that knew the old worker. */
  async awaitReady(): Promise<void> {
    const { planned, observer, replacement } = this.parts;
    const isReady = await observer.watch(observer.timeoutMs, (fleet) => {
      const row = this.#look(fleet);
      // One that lives for a few jobs may never be seen past its start.
      if (replacement.cleanExits > 0) return true;
      const isKnownToAll = row && systemsOf(planned.row).every((name) => systemsOf(row).includes(name));
      return (isKnownToAll && row.state === 'running') || undefined;
    });
    if (isReady) return;
    const problem = replacement.part ? 'its replacement was not ready' : 'no replacement came up';
    throw new Unhealthy(`${problem} within ${formatDuration(observer.timeoutMs)}`);
  }

  /** Where the old worker was doing jobs and work is still there, waits until the new one is seen to work. */
  async awaitWork(onWait: () => void): Promise<void> {
    const { observer, work } = this.parts;
    const since = performance.now();
    const isOver = await observer.watch(observer.timeoutMs, (fleet) => {
      this.#look(fleet);
      if (!work.isAwaited) return true;
      if (performance.now() - since > 2000) onWait();
      return undefined;
    });
    if (isOver || work.objection === null) return;
    throw new Unhealthy(
      `its replacement ${work.objection} in ${formatDuration(observer.timeoutMs)}; if that is to be expected, run again with a longer --timeout, or with --allow-idle`,
    );
  }

  /** Watches it for the system's settling time, and for at least `leastMs`. */
  async awaitSettled(leastMs: number): Promise<void> {
    const { planned, observer, replacement, errors } = this.parts;
    const settleMs = settleMsOf(planned.method);
    this.#servingSince = performance.now();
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
      errors.observe(fleet, row);
      const now = performance.now();
      if (row.parts.map(hasLasted).every(Boolean)) heardAt ??= now;
      // That sign of life may be the first with rates in it, so it gets time to count.
      if (this.servedMs < settleMs || now - (heardAt ?? now) < lookEveryMs) return undefined;
      if (errors.verdict === 'doubtful' && this.servedMs < longLook * settleMs) return undefined;
      if (errors.verdict !== 'fine' && errors.isBeyondChance) throw this.#tooManyErrors();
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
    if (row) this.parts.errors.observe(fleet, row);
    if (this.parts.errors.hasClearlyRisen) throw this.#tooManyErrors();
  }

  /** What the evidence allows to be said. Errors from `errorPercent` on are named. */
  describe(errorPercent: number): string {
    const { work, errors } = this.parts;
    const percent = 100 * (errors.ratio ?? 0);
    if (percent >= errorPercent) return `replaced; still failing ${formatPercent(percent)}`;
    if (work.hasWorked) return errors.areKnown ? 'healthy' : 'working; its errors cannot be seen';
    return work.seesOwnJobs ? 'running; no jobs seen' : 'running; whether it does jobs cannot be seen';
  }

  #look(fleet: WholeFleet): WorkerRow | undefined {
    const { observer, replacement, work, onLook } = this.parts;
    const row = replacement.follow(fleet);
    const service = observer.service(fleet);
    if (service) work.observe(service, row);
    if (replacement.cleanExits >= idleExits && !work.hasWorked && !replacement.exitsAreUsual(fleet))
      throw new Unhealthy('its replacement keeps exiting, and was not seen to do a job');
    onLook(fleet, row);
    return row;
  }

  #tooManyErrors(): Unhealthy {
    return new Unhealthy(`with its replacement ${this.parts.errors.describe()}`);
  }
}
