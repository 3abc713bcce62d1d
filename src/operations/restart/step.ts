import { describeError, HivetopError } from '../../errors.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerPart, WorkerRow } from '../../fleet/snapshot.ts';
import { hasProcess, workerLabel } from '../../fleet/workers.ts';
import type { Session } from '../../session.ts';
import { formatDuration, plural } from '../../text/format.ts';
import { sleep, withDeadline } from '../../time.ts';
import { isRefusal } from '../gate.ts';
import { baselineFor, ErrorCheck } from './error-check.ts';
import { chooseMethod, type Method, settleMsOf, timeoutMsOf } from './method.ts';
import type { PlannedStep, RestartOptions } from './plan.ts';

export const lookEveryMs = 250;
/** A slot may read as failed for a moment between one process and the next. */
const failedForMs = 3000;

export type Phase = 'waiting' | 'draining' | 'stuck' | 'starting' | 'settling' | 'done' | 'skipped' | 'failed';
export type StuckChoice = 'wait' | 'skip' | 'kill';

export type StepProgress = {
  /** The old worker's row id. */
  readonly id: string;
  readonly service: string;
  readonly worker: string;
  readonly replacement: string | null;
  readonly phase: Phase;
  readonly note: string;
  readonly startedAt: number | null;
  readonly endedAt: number | null;
  /** In phase `stuck`: what the user may pick. */
  readonly choices: readonly StuckChoice[];
};

/** What the steps of one rollout share. */
export type StepContext = {
  readonly session: Session;
  readonly options: RestartOptions;
  /** Workers that were there when the rollout began, or that a step has taken as its replacement. */
  readonly accounted: Set<string>;
  readonly onChange: () => void;
  /** Resolves with the user's choice, or with null when there is nobody to ask. */
  readonly askStuck: (step: Step) => Promise<StuckChoice | null>;
};

export function partId({ origin, worker }: WorkerPart): string {
  return `${origin.key} ${worker.id}`;
}

export function workersOf(fleet: WholeFleet, service: string): readonly WorkerRow[] {
  return fleet.services.find(({ name }) => name === service)?.workers ?? [];
}

/** Replaces one worker. It asks the system for each move, and believes only what the reports then show. */
export class Step {
  progress: StepProgress;
  readonly #planned: PlannedStep;
  readonly #timeoutMs: number;
  #baseline: number | null;
  #newcomer: WorkerPart | undefined;

  constructor(
    planned: PlannedStep,
    private readonly context: StepContext,
  ) {
    const { row, method } = planned;
    this.#planned = planned;
    this.#timeoutMs = context.options.timeoutMs ?? timeoutMsOf(method);
    this.#baseline = baselineFor(context.session.fleet.whole(), row);
    this.progress = {
      id: row.id,
      service: row.service,
      worker: workerLabel(row),
      replacement: null,
      phase: 'waiting',
      note: '',
      startedAt: null,
      endedAt: null,
      choices: [],
    };
  }

  get planned(): PlannedStep {
    return this.#planned;
  }

  get timeoutMs(): number {
    return this.#timeoutMs;
  }

  /** Whether the row is this step's old worker, or its replacement. */
  involves(row: WorkerRow): boolean {
    const own = [this.#planned.method.part, this.#newcomer].flatMap((part) => (part ? partId(part) : []));
    return row.parts.some((part) => own.includes(partId(part)));
  }

  /** The old worker's row, while it has a process. */
  oldRow(fleet: WholeFleet): WorkerRow | undefined {
    const row = this.#rowOf(fleet, this.#planned.method.part);
    return row && hasProcess(row) ? row : undefined;
  }

  /** The first source that this step needs and that is not answering. */
  lostSource(fleet: WholeFleet): string | undefined {
    const needed = this.#planned.row.parts.map((part) => part.origin.source);
    return fleet.sources.find(({ name, state }) => state !== 'connected' && needed.includes(name))?.name;
  }

  update(change: Partial<StepProgress>): void {
    const next = { ...this.progress, ...change };
    const changed = next.phase !== this.progress.phase || next.note !== this.progress.note;
    this.progress = next;
    if (changed) this.context.onChange();
  }

  /** Ends in phase `done`, `skipped` or `failed`. */
  async run(): Promise<void> {
    const { order, recovery } = this.#planned.method.steps;
    const fleet = this.context.session.fleet.whole();
    const isThere = this.oldRow(fleet) !== undefined || !hasProcess(this.#planned.row);
    // If it died by itself before its turn, its replacement may be there already.
    const known = new Set(
      isThere ? workersOf(fleet, this.progress.service).flatMap((row) => row.parts.map(partId)) : [],
    );
    this.update({ phase: order === 'start-first' ? 'starting' : 'draining', note: '', startedAt: Date.now() });
    try {
      const note = order === 'start-first' ? await this.#startFirst(known, isThere) : await this.#stopFirst(known);
      this.update({
        phase: note === null ? 'skipped' : 'done',
        note: note ?? 'it did not drain in time',
        endedAt: Date.now(),
      });
    } catch (error) {
      const unhealthy = error instanceof Unhealthy;
      this.update({
        phase: 'failed',
        note: `${describeError(error)}${unhealthy ? `. ${recovery}` : ''}`,
        endedAt: Date.now(),
        choices: [],
      });
    }
  }

  async #stopFirst(known: ReadonlySet<string>): Promise<string | null> {
    if (!(await this.#retire())) return null;
    this.update({ phase: 'starting', note: '' });
    await this.#ask(({ steps }, signal) => steps.start?.(signal));
    return this.#verifyReplacement(known);
  }

  async #startFirst(known: ReadonlySet<string>, isThere: boolean): Promise<string | null> {
    let note: string;
    try {
      if (isThere) await this.#ask(({ steps }, signal) => steps.start?.(signal));
      note = await this.#verifyReplacement(known);
    } catch (error) {
      if (isThere) {
        await this.#ask(({ steps }, signal) => steps.discard?.(signal, this.#newcomer?.worker)).catch((second) => {
          throw new Unhealthy(
            `${describeError(error)}; and the replacement could not be removed: ${describeError(second)}`,
          );
        });
      }
      throw error;
    }
    if (!hasProcess(this.#planned.row)) await this.#ask(({ steps }, signal) => steps.stop(signal));
    return (await this.#retire()) ? note : null;
  }

  /** Drains and stops the old worker. False when it was skipped. */
  async #retire(): Promise<boolean> {
    const isGone = (fleet: WholeFleet): boolean => !this.oldRow(fleet);
    const { fleet } = this.context.session;
    const { quieter } = this.#planned.method;
    this.update({ phase: 'draining', note: '' });
    if (quieter && !isGone(fleet.whole())) {
      await this.#ask((method, signal) => method.quieter?.steps.quiet?.(signal));
      const drained = await this.#outwait((now) => {
        const worker = this.oldRow(now)?.parts.find((part) => partId(part) === partId(quieter.part))?.worker;
        return !worker || (worker.state === 'draining' && !worker.busy);
      });
      if (!drained) return false;
    }
    const row = this.oldRow(fleet.whole());
    if (!row) return true;
    this.#baseline ??= baselineFor(fleet.whole(), row);
    await this.#ask(({ steps }, signal) => steps.stop(signal));
    return this.#outwait(isGone);
  }

  /** Waits on the old worker, with the choices that the user has when it takes too long. False when skipped. */
  async #outwait(isOver: (fleet: WholeFleet) => boolean): Promise<boolean> {
    const { killAfterMs, skipStuck } = this.context.options;
    const canKill = this.#planned.method.steps.kill !== undefined;
    const look = (fleet: WholeFleet): true | undefined => {
      const busy = this.oldRow(fleet)?.busy;
      this.update({ phase: 'draining', note: busy ? `${plural(busy, 'job')} left` : '', choices: [] });
      return isOver(fleet) || undefined;
    };
    let killed = false;
    for (;;) {
      const waitMs: number = (killed ? null : killAfterMs) ?? this.#timeoutMs;
      if (await this.#watch(waitMs, look)) return true;
      if (killed) throw new HivetopError('it is still there after being killed');
      const note = `it has not drained in ${formatDuration(waitMs)}`;
      let choice: StuckChoice | null = killAfterMs !== null ? 'kill' : skipStuck ? 'skip' : null;
      if (choice === null) {
        this.update({ phase: 'stuck', note, choices: canKill ? ['wait', 'skip', 'kill'] : ['wait', 'skip'] });
        choice = await this.context.askStuck(this);
        this.update({ choices: [] });
      }
      if (isOver(this.context.session.fleet.whole())) return true;
      if (choice === 'skip') return false;
      if (choice === null) {
        throw new HivetopError(
          `${note}, and was left to finish. Run again with a longer --timeout, with --skip-stuck${canKill ? ', or with --kill-after' : ''}`,
        );
      }
      if (choice === 'kill') {
        await this.#ask(({ steps }, signal) => steps.kill?.(signal));
        killed = true;
      }
    }
  }

  async #verifyReplacement(known: ReadonlySet<string>): Promise<string> {
    const ready = await this.#awaitReplacement(known);
    this.update({ phase: 'settling', note: '' });
    const settleMs = settleMsOf(this.#planned.method);
    const check = new ErrorCheck(this.#baseline ?? 0);
    const since = performance.now();
    const firstSigns = new Map(ready.parts.map((part) => [partId(part), part.worker.seenAt]));
    // A dead worker can stay listed for a while, so only its own word shows that it lasted.
    const hasBeatenAgain = (part: WorkerPart): boolean =>
      (part.worker.seenAt ?? Number.POSITIVE_INFINITY) > (firstSigns.get(partId(part)) ?? 0) + Math.max(500, settleMs);
    let heardAt: number | undefined;
    const settled = await this.#watch(3 * settleMs + this.#timeoutMs, (fleet) => {
      const row = this.#replacementRow(fleet);
      if (row.state !== 'running')
        throw new Unhealthy(`its replacement is ${row.state}${row.reason ? ` (${row.reason})` : ''}`);
      check.observe(fleet, row);
      const now = performance.now();
      // Its second report is the first to carry rates, so that one must have had time to count.
      if (row.parts.every(hasBeatenAgain)) heardAt ??= now;
      if (now - since < settleMs || now - (heardAt ?? now) < lookEveryMs) return undefined;
      if (check.verdict === 'doubtful' && now - since < 3 * settleMs) return undefined;
      if (check.verdict === 'worse' || (check.verdict === 'doubtful' && check.isBeyondChance)) {
        throw new Unhealthy(`with its replacement ${check.describe()}`);
      }
      return row.metrics.jobsPerSec === 0 && !check.sawJobs ? 'healthy, no jobs seen' : 'healthy';
    });
    if (settled === undefined) throw new Unhealthy('its replacement has stopped reporting');
    return settled;
  }

  /** Ready means running, and known to every system that knew the old worker. */
  async #awaitReplacement(known: ReadonlySet<string>): Promise<WorkerRow> {
    const { accounted } = this.context;
    const { part: old, steps } = this.#planned.method;
    const isNew = (part: WorkerPart): boolean =>
      part.origin.key === old.origin.key &&
      !known.has(partId(part)) &&
      !accounted.has(partId(part)) &&
      (steps.isReplacement?.(part.worker) ?? true);
    const systemsOf = (row: WorkerRow): string[] => row.parts.map(({ origin }) => origin.report.system.name);
    let failedSince: number | undefined;
    const ready = await this.#watch(this.#timeoutMs, (fleet) => {
      if (!this.#newcomer) {
        const fresh = workersOf(fleet, this.progress.service).filter((row) => row.parts.some(isNew));
        const failed = fresh.find((row) => row.state === 'failed');
        const row = fresh.find(hasProcess);
        failedSince = failed && (failedSince ?? performance.now());
        if (
          failed &&
          (steps.order === 'start-first' || (!row && performance.now() - (failedSince ?? 0) > failedForMs))
        ) {
          this.#newcomer = failed.parts.find(isNew);
          throw new Unhealthy(`its replacement did not start (${failed.reason})`);
        }
        this.#newcomer = row?.parts.find(isNew);
        if (!row || !this.#newcomer) return undefined;
        accounted.add(partId(this.#newcomer));
      }
      const row = this.#replacementRow(fleet);
      this.update({ replacement: workerLabel(row), note: '' });
      return row.state === 'running' && systemsOf(this.#planned.row).every((name) => systemsOf(row).includes(name))
        ? row
        : undefined;
    });
    if (ready) return ready;
    throw new Unhealthy(
      `${this.#newcomer ? 'its replacement was not ready' : 'no replacement came up'} within ${formatDuration(this.#timeoutMs)}`,
    );
  }

  #replacementRow(fleet: WholeFleet): WorkerRow {
    const row = this.#newcomer && this.#rowOf(fleet, this.#newcomer);
    if (row && hasProcess(row)) return row;
    const crash = fleet.services
      .find(({ name }) => name === this.progress.service)
      ?.crashes.findLast(({ at }) => at >= (this.progress.startedAt ?? 0));
    const reason = row?.reason ?? crash?.reason;
    throw new Unhealthy(`its replacement died${reason ? ` (${reason})` : ''}`);
  }

  #rowOf(fleet: WholeFleet, { origin, worker }: WorkerPart): WorkerRow | undefined {
    const isIt = (part: WorkerPart): boolean => part.worker.id === worker.id && part.origin.key === origin.key;
    return workersOf(fleet, this.progress.service).find((row) => row.parts.some(isIt));
  }

  /** Looks until `check` gives something, and gives undefined when time is up. Old data is never looked at. */
  async #watch<T>(ms: number, check: (fleet: WholeFleet) => T | undefined): Promise<T | undefined> {
    const { session } = this.context;
    const deadline = performance.now() + ms;
    for (;;) {
      const fleet = session.fleet.whole();
      const lost = this.lostSource(fleet);
      const result = lost === undefined ? check(fleet) : undefined;
      if (result !== undefined) return result;
      if (lost !== undefined) this.update({ note: `waiting for ${lost}` });
      if (performance.now() >= deadline) {
        if (lost === undefined) return undefined;
        throw new HivetopError(
          `${lost} stopped answering, so the outcome is not known. Run the restart again when it is back`,
        );
      }
      session.hurry();
      await sleep(lookEveryMs);
    }
  }

  /** Asks the system for a move, with steps from the present connection. */
  async #ask(move: (method: Method, signal: AbortSignal) => Promise<void> | undefined): Promise<void> {
    const fleet = await this.#watch(this.#timeoutMs, (now) => now);
    const parts = this.#planned.row.parts.flatMap(({ origin: { key }, worker }): WorkerPart[] => {
      const origin = fleet?.origins.find((candidate) => candidate.key === key);
      return origin ? [{ origin, worker: origin.report.workers.find(({ id }) => id === worker.id) ?? worker }] : [];
    });
    // A system whose last worker has left may report nothing at all.
    const method = parts.length > 0 ? chooseMethod(parts) : this.#planned.method;
    if (isRefusal(method) && fleet && this.oldRow(fleet)) throw new HivetopError(method.refusal);
    await withDeadline(Math.max(this.#timeoutMs, 10_000), async (signal) =>
      move(isRefusal(method) ? this.#planned.method : method, signal),
    );
  }
}

/** A failure of the replacement, for which the system has advice. */
class Unhealthy extends HivetopError {}
