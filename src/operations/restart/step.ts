import { describeError, HivetopError } from '../../errors.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerRow } from '../../fleet/snapshot.ts';
import { hasProcess, workerLabel } from '../../fleet/workers.ts';
import type { Session } from '../../session.ts';
import { formatDuration, plural } from '../../text/format.ts';
import { baselineFor } from './error-check.ts';
import { Lookout, partId } from './lookout.ts';
import { timeoutMsOf } from './method.ts';
import type { PlannedStep, RestartOptions } from './plan.ts';
import { Replacement, Unhealthy } from './replacement.ts';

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

/** Replaces one worker. It asks the system for each move, and believes only what the reports then show. */
export class Step {
  progress: StepProgress;
  readonly lookout: Lookout;
  #baseline: number | null;
  #replacement: Replacement | undefined;

  constructor(
    readonly planned: PlannedStep,
    private readonly context: StepContext,
  ) {
    const { row, method } = planned;
    const { session, options } = context;
    this.lookout = new Lookout(session, planned, options.timeoutMs ?? timeoutMsOf(method), (source) =>
      this.update({ note: `waiting for ${source}` }),
    );
    this.#baseline = baselineFor(session.fleet.whole(), row);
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

  /** Whether the row is this step's old worker, or its replacement. */
  involves(row: WorkerRow): boolean {
    const own = [this.planned.method.part, this.#replacement?.part].flatMap((part) => (part ? partId(part) : []));
    return row.parts.some((part) => own.includes(partId(part)));
  }

  update(change: Partial<StepProgress>): void {
    const before = this.progress;
    this.progress = { ...before, ...change };
    if (this.progress.phase !== before.phase || this.progress.note !== before.note) this.context.onChange();
  }

  /** Ends in phase `done`, `skipped` or `failed`. */
  async run(): Promise<void> {
    const { order, recovery, needsStart } = this.planned.method.steps;
    const fleet = this.#fleet();
    const hasDied = hasProcess(this.planned.row) && !this.lookout.oldRow(fleet);
    // If it died by itself before its turn, its replacement may be there already.
    const known = new Set(hasDied ? [] : this.lookout.workers(fleet).flatMap((row) => row.parts.map(partId)));
    const replacement = new Replacement(this.planned, this.lookout, known, this.context.accounted);
    this.#replacement = replacement;
    this.update({ phase: order === 'start-first' ? 'starting' : 'draining', note: '', startedAt: Date.now() });
    try {
      let note: string | null;
      if (order === 'stop-first') note = await this.#stopFirst(replacement);
      else note = await (hasDied && !needsStart ? this.#verify(replacement) : this.#startFirst(replacement));
      this.update({
        phase: note === null ? 'skipped' : 'done',
        note: note ?? 'it did not drain in time',
        endedAt: Date.now(),
      });
    } catch (error) {
      this.update({
        phase: 'failed',
        note: `${describeError(error)}${error instanceof Unhealthy ? `. ${recovery.replace(/^./, (letter) => letter.toUpperCase())}` : ''}`,
        endedAt: Date.now(),
      });
    }
  }

  #fleet(): WholeFleet {
    return this.context.session.fleet.whole();
  }

  async #stopFirst(replacement: Replacement): Promise<string | null> {
    if (!(await this.#retire())) return null;
    this.update({ phase: 'starting', note: '' });
    await this.lookout.ask(({ steps }, signal) => steps.start?.(signal));
    return this.#verify(replacement);
  }

  async #startFirst(replacement: Replacement): Promise<string | null> {
    let note: string;
    try {
      await this.lookout.ask(({ steps }, signal) => steps.start?.(signal));
      note = await this.#verify(replacement);
    } catch (error) {
      await this.lookout
        .ask(({ steps }, signal) => steps.discard?.(signal, replacement.part?.worker))
        .catch((second) => {
          throw new Unhealthy(
            `${describeError(error)}; and the replacement could not be removed: ${describeError(second)}`,
          );
        });
      throw error;
    }
    // Even with the old process gone, its place has to pass to the replacement.
    if (!this.lookout.oldRow(this.#fleet())) await this.lookout.ask(({ steps }, signal) => steps.stop(signal));
    if (!(await this.#retire())) return null;
    await replacement.awaitTakeover();
    return note;
  }

  async #verify(replacement: Replacement): Promise<string> {
    const ready = await replacement.awaitReady((row) => this.update({ replacement: workerLabel(row), note: '' }));
    this.update({ phase: 'settling' });
    return replacement.awaitSettled(ready, this.#baseline ?? 0);
  }

  /** Drains and stops the old worker. False when it was skipped. */
  async #retire(): Promise<boolean> {
    const { lookout } = this;
    const { quieter } = this.planned.method;
    this.update({ phase: 'draining', note: '' });
    if (quieter && lookout.oldRow(this.#fleet())) {
      await lookout.ask((method, signal) => method.quieter?.steps.quiet?.(signal));
      const isDrained = (fleet: WholeFleet): boolean => {
        const worker = lookout.oldRow(fleet)?.parts.find((part) => partId(part) === partId(quieter.part))?.worker;
        return !worker || (worker.state === 'draining' && !worker.busy);
      };
      if (!(await this.#outwait(isDrained))) return false;
    }
    const row = lookout.oldRow(this.#fleet());
    if (!row) return true;
    // Where rates come slowly, they may be known only by now.
    this.#baseline ??= baselineFor(this.#fleet(), row);
    await lookout.ask(({ steps }, signal) => steps.stop(signal));
    return this.#outwait((fleet) => !lookout.oldRow(fleet));
  }

  /** Waits on the old worker, with the choices that the user has when it takes too long. False when skipped. */
  async #outwait(isOver: (fleet: WholeFleet) => boolean): Promise<boolean> {
    const { lookout } = this;
    const look = (fleet: WholeFleet): true | undefined => {
      const busy = lookout.oldRow(fleet)?.busy;
      this.update({ phase: 'draining', note: busy ? `${plural(busy, 'job')} left` : '' });
      return isOver(fleet) || undefined;
    };
    const waitMs = this.context.options.killAfterMs ?? lookout.timeoutMs;
    while (!(await lookout.watch(waitMs, look))) {
      const choice = await this.#chooseForStuck(`it has not drained in ${formatDuration(waitMs)}`);
      // It may have finished while the user was thinking.
      if (choice === 'wait' || (await lookout.watch(0, look))) continue;
      if (choice === 'skip') return false;
      await lookout.ask(({ steps }, signal) => steps.kill?.(signal));
      if (await lookout.watch(lookout.timeoutMs, (fleet) => !lookout.oldRow(fleet) || undefined)) return true;
      throw new HivetopError('it is still there after being killed');
    }
    return true;
  }

  async #chooseForStuck(note: string): Promise<StuckChoice> {
    const { killAfterMs, skipStuck } = this.context.options;
    if (killAfterMs !== null) return 'kill';
    if (skipStuck) return 'skip';
    const canKill = this.planned.method.steps.kill !== undefined;
    const answer = this.context.askStuck(this);
    this.update({ phase: 'stuck', note, choices: canKill ? ['wait', 'skip', 'kill'] : ['wait', 'skip'] });
    const choice = await answer;
    this.update({ choices: [] });
    if (choice !== null) return choice;
    throw new HivetopError(
      `${note}, and was left to finish. Run again with a longer --timeout, with --skip-stuck${canKill ? ', or with --kill-after' : ''}`,
    );
  }
}
