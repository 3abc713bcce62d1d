import { describeError } from '../../errors.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import { hasProcess, workerLabel } from '../../fleet/workers.ts';
import type { Session } from '../../session.ts';
import { Drain, type StuckChoice } from './drain.ts';
import { Evidence } from './evidence.ts';
import { quietsFirst, timeoutMsOf } from './method.ts';
import { Replacement, type RolloutWorkers, Unhealthy } from './replacement.ts';
import { partId, StepObserver } from './step-observer.ts';
import type { PlannedStep, RestartOptions } from './types.ts';
import { Verification } from './verification.ts';

export type Phase = 'waiting' | 'draining' | 'stuck' | 'starting' | 'settling' | 'done' | 'skipped' | 'failed';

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
  readonly workers: RolloutWorkers;
  readonly onChange: () => void;
  /** Resolves with the user's choice, or with null when there is nobody to ask. */
  readonly askStuck: (step: Step) => Promise<StuckChoice | null>;
  /** The service has been scaled down by more workers than its other steps have accounted for. */
  readonly hasShrunk: (fleet: WholeFleet, step: Step) => boolean;
  /** Some other step has failed. */
  readonly hasFailed: () => boolean;
};

/** A slot is empty for a moment between two processes, too. */
const scaledAwayMs = 2000;

class ScaledAway extends Error {}
class CalledOff extends Error {}

/** Replaces one worker. It asks the system for each move, and believes only what it then observes. */
export class Step {
  progress: StepProgress;
  readonly observer: StepObserver;
  /** Someone scaled the service down meanwhile, so there is nothing to replace. */
  wasScaledAway = false;
  readonly #drain: Drain;
  readonly #evidence: Evidence;
  #doubt: string | null = null;
  #replacement: Replacement | undefined;
  #verification: Verification | undefined;

  /** `service` is as the preview saw it. */
  constructor(
    readonly planned: PlannedStep,
    readonly service: ServiceRow,
    private readonly context: StepContext,
  ) {
    const { row, method } = planned;
    const { session, options } = context;
    this.observer = new StepObserver(session, planned, options.timeoutMs ?? timeoutMsOf(method), (source) =>
      this.update({ note: `waiting for ${source}` }),
    );
    this.#evidence = new Evidence(planned, service, session.fleet.whole());
    this.#drain = new Drain(planned, this.observer, options, {
      onProgress: (note) => this.update({ phase: 'draining', note, choices: [] }),
      onStuck: (note, choices) => {
        const answer = context.askStuck(this);
        this.update({ phase: 'stuck', note, choices });
        return answer;
      },
    });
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

  /** How long its replacement has been watched while serving. */
  get servedMs(): number {
    return this.#verification?.servedMs ?? 0;
  }

  /** For a manager, those of the workers inside it. */
  get servicesAtWork(): ServiceRow[] {
    return this.#evidence.services;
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

  /**
   * Ends in phase `done`, `skipped` or `failed`; or in `waiting`, if it was called off before its worker was touched.
   * The replacement is watched for at least `watchMs`.
   */
  async run(watchMs: number): Promise<void> {
    const { order, needsStart } = this.planned.method.steps;
    const { observer } = this;
    const { fleet } = observer;
    const old = observer.oldRow(fleet);
    const hasDied = hasProcess(this.planned.row) && !old;
    // If it died by itself before its turn, its replacement may be there already.
    const known = new Set(hasDied ? [] : observer.workers(fleet).flatMap((row) => row.parts.map(partId)));
    const replacement = new Replacement(this.planned, observer, this.service, known, this.context.workers);
    this.#replacement = replacement;
    const verify = this.#prepareVerification(replacement, watchMs);
    try {
      if (this.#isRemoved(fleet)) throw new ScaledAway();
      this.update({ phase: order === 'start-first' ? 'starting' : 'draining', note: '', startedAt: Date.now() });
      let isDone = true;
      if (order === 'stop-first') isDone = await this.#stopFirst(verify);
      else if (hasDied && !needsStart) await verify();
      else isDone = await this.#startFirst(replacement, verify);
      if (!isDone) return this.#end('skipped', 'it did not drain in time');
      const cut = this.#drain.findCutJob(observer.fleet);
      if (cut) return this.#end('failed', cut);
      this.#doubt = this.#drain.findDoubt(observer.fleet);
      this.#end('done', this.#verdict());
    } catch (error) {
      this.#fail(error);
    }
  }

  /** Looks again at a step that is done. Gives false, and fails the step, if its verdict no longer holds. */
  recheck(fleet: WholeFleet): boolean {
    if (this.progress.phase !== 'done' || this.observer.lostSource(fleet) !== undefined) return true;
    try {
      this.#verification?.recheck(fleet);
      return true;
    } catch (error) {
      this.#fail(error);
      return false;
    }
  }

  /** At the end of the rollout: a replacement may have begun to fail as the old worker did. */
  updateVerdict(): void {
    const [before, now] = [this.progress.note, this.#verdict()];
    if (this.progress.phase === 'done' && now.split(';')[0] !== before.split(';')[0]) this.update({ note: now });
  }

  #verdict(): string {
    const verdict =
      this.#verification && this.#evidence.describe(this.context.session.settings.thresholds.errorPercent);
    return [verdict, this.#doubt].filter(Boolean).join('; ');
  }

  #end(phase: Phase, note: string): void {
    this.update({ phase, note, choices: [], endedAt: Date.now() });
  }

  #fail(error: unknown): void {
    this.wasScaledAway = error instanceof ScaledAway;
    if (error instanceof ScaledAway) this.#end('skipped', 'it was scaled away meanwhile');
    else if (error instanceof CalledOff)
      this.update({ phase: 'waiting', note: 'called off, as another step failed', replacement: null, startedAt: null });
    else {
      const { recovery } = this.planned.method.steps;
      const advice = error instanceof Unhealthy && recovery.replace(/^./, (letter) => letter.toUpperCase());
      const cut = this.#drain.findCutJob(this.observer.fleet);
      this.#end('failed', [cut, describeError(error), advice].filter(Boolean).join('. '));
    }
  }

  /** Its place was taken away before its turn, and must not be filled again. */
  #isRemoved(fleet: WholeFleet): boolean {
    const old = this.observer.oldRow(fleet);
    if (old ? old.state !== 'draining' : this.#replacement?.follow(fleet)) return false;
    return this.context.hasShrunk(fleet, this);
  }

  /** Notes how things stand before anything is touched, and gives the verification to run later. */
  #prepareVerification(replacement: Replacement, watchMs: number): () => Promise<void> {
    const { planned, observer, context } = this;
    const startsFirst = planned.method.steps.order === 'start-first';
    const evidence = this.#evidence;
    evidence.begin(observer.fleet, observer.oldRow(observer.fleet));
    let seenAt = 0;
    const onLook = (fleet: WholeFleet, found: WorkerRow | undefined): void => {
      if (startsFirst && observer.oldRow(fleet) && context.hasFailed()) throw new CalledOff();
      if (found) {
        seenAt = performance.now();
        this.update({ replacement: workerLabel(found) });
      } else if (performance.now() - seenAt > scaledAwayMs && context.hasShrunk(fleet, this)) throw new ScaledAway();
    };
    return async () => {
      seenAt = performance.now();
      const verification = new Verification({ planned, observer, replacement, evidence, onLook });
      this.#verification = verification;
      await verification.awaitReady();
      if (!context.options.allowIdle) await verification.awaitWork(() => this.update({ note: 'not seen to work yet' }));
      this.update({ phase: 'settling', note: '' });
      await verification.awaitSettled(watchMs);
      if (!context.options.allowIdle) await verification.awaitFlow();
    };
  }

  async #stopFirst(verify: () => Promise<void>): Promise<boolean> {
    if (!(await this.#drain.run())) return false;
    this.#evidence.completeBaselines(this.observer.fleet);
    this.update({ phase: 'starting', note: '' });
    await this.observer.ask(({ steps }, signal) => steps.start?.(signal));
    await verify();
    return true;
  }

  async #startFirst(replacement: Replacement, verify: () => Promise<void>): Promise<boolean> {
    const { observer } = this;
    const isQuietedFirst = quietsFirst(this.planned.method) && observer.oldRow(observer.fleet) !== undefined;
    try {
      if (isQuietedFirst) await observer.askQuieters('quiet');
      await observer.ask(({ steps }, signal) => steps.start?.(signal));
      await verify();
    } catch (error) {
      if (error instanceof ScaledAway) throw error;
      const troubles: string[] = [];
      await observer
        .ask(({ steps }, signal) => steps.discard?.(signal, replacement.part?.worker))
        .catch((second) => troubles.push(`the replacement could not be removed: ${describeError(second)}`));
      if (isQuietedFirst)
        await observer
          .askQuieters('unquiet')
          .catch((third) => troubles.push(`the old worker still takes no jobs: ${describeError(third)}`));
      const cause = error instanceof CalledOff ? 'it was called off' : describeError(error);
      if (troubles.length > 0) throw new Unhealthy([cause, ...troubles].join('; and '));
      throw error;
    }
    // Even with the old process gone, its place has to pass to the replacement.
    if (!observer.oldRow(observer.fleet)) await observer.ask(({ steps }, signal) => steps.stop(signal));
    if (!(await this.#drain.run())) return false;
    await replacement.awaitTakeover();
    if (this.planned.inside.length === 0 || this.context.options.allowIdle) return true;
    // Until now, the jobs that were counted for the workers inside it may all have been the old ones'.
    this.update({ phase: 'settling', note: '' });
    await this.#verification?.awaitSettled(0);
    await this.#verification?.awaitFlow();
    return true;
  }
}
