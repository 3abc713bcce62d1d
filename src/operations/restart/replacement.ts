import { HivetopError } from '../../errors.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerPart, WorkerRow } from '../../fleet/snapshot.ts';
import { hasProcess } from '../../fleet/workers.ts';
import { formatDuration } from '../../text/format.ts';
import { ErrorCheck } from './error-check.ts';
import { type Lookout, lookEveryMs, partId } from './lookout.ts';
import { settleMsOf } from './method.ts';
import type { PlannedStep } from './plan.ts';

/** After a stop, a slot may read as failed for a moment before its next process starts. */
const failedForMs = 3000;
/** How many settling times a doubtful error ratio is watched for. */
const longLook = 3;

/** A failure of the replacement, for which the system has advice. */
export class Unhealthy extends HivetopError {}

function systemsOf(row: WorkerRow): string[] {
  return row.parts.map(({ origin }) => origin.observation.system.name);
}

/** Finds the worker that takes the old one's place, and sees that it stays healthy. */
export class Replacement {
  part: WorkerPart | undefined;
  readonly #since = Date.now();

  /** `known` holds the workers that cannot be it. It adds itself to `accounted`, which all steps share. */
  constructor(
    private readonly planned: PlannedStep,
    private readonly lookout: Lookout,
    private readonly known: ReadonlySet<string>,
    private readonly accounted: Set<string>,
  ) {}

  /** Ready means running, and known to every system that knew the old worker. */
  async awaitReady(onSeen: (row: WorkerRow) => void): Promise<WorkerRow> {
    const { order } = this.planned.method.steps;
    let failedSince: number | undefined;
    const ready = await this.lookout.watch(this.lookout.timeoutMs, (fleet) => {
      if (!this.part) {
        const fresh = this.lookout.workers(fleet).filter((row) => this.#newPart(row));
        const [alive, failed] = [fresh.find(hasProcess), fresh.find((row) => row.state === 'failed')];
        failedSince = failed && (failedSince ?? performance.now());
        const hasFailed = order === 'start-first' || (!alive && performance.now() - (failedSince ?? 0) > failedForMs);
        const found = failed && hasFailed ? failed : alive;
        this.part = found && this.#newPart(found);
        if (!this.part) return undefined;
        this.accounted.add(partId(this.part));
      }
      const row = this.#liveRow(fleet);
      onSeen(row);
      const isKnownToAll = systemsOf(this.planned.row).every((name) => systemsOf(row).includes(name));
      return row.state === 'running' && isKnownToAll ? row : undefined;
    });
    if (ready) return ready;
    const problem = this.part ? 'its replacement was not ready' : 'no replacement came up';
    throw new Unhealthy(`${problem} within ${formatDuration(this.lookout.timeoutMs)}`);
  }

  /** Gives a note on how it did, or throws. `baseline` is the error ratio from before. */
  async awaitSettled(ready: WorkerRow, baseline: number): Promise<string> {
    const settleMs = settleMsOf(this.planned.method);
    const check = new ErrorCheck(baseline);
    const began = performance.now();
    const firstSigns = new Map(ready.parts.map((part) => [partId(part), part.worker.seenAt ?? 0]));
    // A dead worker can stay listed for a while, so only its own word shows that it lasted.
    const hasLasted = (part: WorkerPart): boolean =>
      (part.worker.seenAt ?? Number.POSITIVE_INFINITY) >
      (firstSigns.get(partId(part)) ?? 0) + Math.max(500, settleMs - 1000);
    let heardAt: number | undefined;
    const note = await this.lookout.watch(longLook * settleMs + this.lookout.timeoutMs, (fleet) => {
      const row = this.#liveRow(fleet);
      if (row.state !== 'running')
        throw new Unhealthy(`its replacement is ${row.state}${row.reason ? ` (${row.reason})` : ''}`);
      check.observe(fleet, row);
      const now = performance.now();
      if (row.parts.every(hasLasted)) heardAt ??= now;
      // That report may be the first with rates in it, so it gets time to count.
      if (now - began < settleMs || now - (heardAt ?? now) < lookEveryMs) return undefined;
      if (check.verdict === 'doubtful' && now - began < longLook * settleMs) return undefined;
      if (check.verdict !== 'fine' && check.isBeyondChance)
        throw new Unhealthy(`with its replacement ${check.describe()}`);
      return row.metrics.jobsPerSec === 0 && !check.sawJobs ? 'healthy, no jobs seen' : 'healthy';
    });
    if (note === undefined) throw new Unhealthy('its replacement has stopped reporting');
    return note;
  }

  /** One report must show it alive and the old worker gone: a pool that has dropped out of sight shows neither. */
  async awaitTakeover(): Promise<void> {
    const { lookout } = this;
    // A system may have swapped it for another new worker while it stopped the old one.
    const isSuccessor = ({ parts }: WorkerRow): boolean =>
      parts.some(
        (part) =>
          part.origin.key === this.part?.origin.key &&
          part.worker.host === this.part.worker.host &&
          part.worker.pool === this.part.worker.pool &&
          !this.known.has(partId(part)),
      );
    const seen = await lookout.watch(lookout.timeoutMs, (fleet) => {
      const isInPlace = lookout.workers(fleet).some((row) => hasProcess(row) && isSuccessor(row));
      return (isInPlace && !lookout.oldRow(fleet)) || undefined;
    });
    if (!seen) throw new Unhealthy('its replacement was not seen to take its place');
  }

  #newPart(row: WorkerRow): WorkerPart | undefined {
    const { part: old, steps } = this.planned.method;
    const part = row.parts.find(({ origin }) => origin.key === old.origin.key);
    if (!part || this.known.has(partId(part)) || this.accounted.has(partId(part))) return undefined;
    return (steps.isReplacement?.(part.worker) ?? true) ? part : undefined;
  }

  #liveRow(fleet: WholeFleet): WorkerRow {
    const row = this.part && this.lookout.rowOf(fleet, this.part);
    if (row && hasProcess(row)) return row;
    const reason = row?.reason ?? this.lookout.service(fleet)?.crashes.findLast(({ at }) => at >= this.#since)?.reason;
    throw new Unhealthy(`its replacement died${reason ? ` (${reason})` : ''}`);
  }
}
