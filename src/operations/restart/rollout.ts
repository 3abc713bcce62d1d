import { unique } from '../../collections.ts';
import { HivetopError } from '../../errors.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import type { Session } from '../../session.ts';
import { formatDuration, plural } from '../../text/format.ts';
import { sleep } from '../../time.ts';
import type { AuditEntry } from '../audit.ts';
import { admit, record } from '../gate.ts';
import { idsWithin } from '../nesting.ts';
import { leftUnserved } from '../served.ts';
import type { StuckChoice } from './drain.ts';
import { LeaseKeeper } from './leases.ts';
import { leavesGap } from './method.ts';
import { Step, type StepProgress } from './step.ts';
import { lookEveryMs, partId } from './step-observer.ts';
import { type RolloutSummary, summarize } from './summary.ts';
import type { RestartPlan, ServicePlan } from './types.ts';

export type RolloutProgress = {
  /** `paused` and `stopping` both let the workers in hand finish. */
  readonly state: 'running' | 'paused' | 'stopping' | 'ended';
  readonly startedAt: number;
  readonly steps: readonly StepProgress[];
};

/** By how many workers a service has been scaled down since the preview. */
function shrinkage(fleet: WholeFleet, { name, expectedWorkers }: ServiceRow): number {
  const now = fleet.services.find((service) => service.name === name)?.expectedWorkers ?? null;
  return now === null || expectedWorkers === null ? 0 : Math.max(0, expectedWorkers - now);
}

/** Runs a restart plan: one state machine for every system, for the screen and the command. */
export class Rollout {
  /** Never rejects. */
  readonly done: Promise<RolloutSummary>;
  readonly #startedAt = Date.now();
  readonly #steps = new Map<ServicePlan, Step[]>();
  readonly #inHand = new Map<Step, Promise<void>>();
  readonly #questions = new Map<string, (choice: StuckChoice | null) => void>();
  readonly #listeners = new Set<() => void>();
  readonly #notices = new Set<string>();
  readonly #accounted: Set<string>;
  readonly #stop = new AbortController();
  #state: RolloutProgress['state'] = 'running';
  #stoppedByUser = false;
  #hasFailed = false;
  /** What kept a step from beginning. */
  #obstacle: unknown;

  /** Throws a UsageError if the plan is refused. With `canAsk`, a stuck worker waits for `choose`. */
  constructor(
    private readonly session: Session,
    readonly plan: RestartPlan,
    canAsk: boolean,
  ) {
    admit(session, plan);
    this.#accounted = new Set(
      plan.services.flatMap(({ service }) => service.workers.flatMap((row) => row.parts.map(partId))),
    );
    const context = {
      session,
      options: plan.options,
      workers: { startedAt: this.#startedAt, original: new Set(this.#accounted), accounted: this.#accounted },
      onChange: () => this.#changed(),
      askStuck: (step: Step) =>
        new Promise<StuckChoice | null>((resolve) => {
          if (canAsk && !this.#stop.signal.aborted) this.#questions.set(step.progress.id, resolve);
          else resolve(null);
        }),
      hasShrunk: (fleet: WholeFleet, step: Step) =>
        shrinkage(fleet, step.service) > this.#stepsOf(step).filter(({ wasScaledAway }) => wasScaledAway).length,
      hasFailed: () => this.#hasFailed,
    };
    for (const service of plan.services)
      this.#steps.set(
        service,
        service.steps.map((planned) => new Step(planned, service.service, context)),
      );
    this.done = sleep(0).then(() => this.#run());
  }

  get progress(): RolloutProgress {
    return { state: this.#state, startedAt: this.#startedAt, steps: this.#allSteps().map((step) => step.progress) };
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  togglePause(): void {
    if (this.#state === 'running' || this.#state === 'paused')
      this.#setState(this.#state === 'running' ? 'paused' : 'running');
  }

  /** Stops after the workers in hand. */
  stop(): void {
    if (this.#state === 'ended') return;
    this.#stoppedByUser = true;
    this.#halt();
    for (const id of [...this.#questions.keys()]) this.choose(id, null);
  }

  /** Answers for a step in phase `stuck`. */
  choose(stepId: string, choice: StuckChoice | null): void {
    this.#questions.get(stepId)?.(choice);
    this.#questions.delete(stepId);
  }

  async #run(): Promise<RolloutSummary> {
    const releases: Promise<void>[] = [];
    const rechecks = setInterval(() => this.#recheck(), lookEveryMs);
    const { parallel, watchMs } = this.plan.options;
    const last = this.#allSteps().at(-1);
    for (const [service, steps] of this.#steps) {
      if (this.#stop.signal.aborted) break;
      const leases = new LeaseKeeper(this.session);
      for (const [at, step] of steps.entries()) {
        try {
          await this.#awaitTurn(service, step, leases);
        } catch (error) {
          this.#obstacle = error;
          this.#halt();
        }
        if (this.#stop.signal.aborted) break;
        // The first of a service show whether the deploy is sound, and no later step gives the last one time.
        this.#inHand.set(step, this.#runStep(step, at < parallel || step === last ? watchMs : 0));
      }
      releases.push(Promise.all(steps.map((step) => this.#inHand.get(step))).then(() => leases.release()));
    }
    await Promise.all(releases);
    await this.#finishWatching().catch((error) => {
      this.#obstacle = error;
    });
    clearInterval(rechecks);
    for (const step of this.#allSteps()) step.updateVerdict();
    this.#setState('ended');
    return summarize({
      plan: this.plan,
      steps: this.#allSteps(),
      fleet: this.session.fleet.whole(),
      tookMs: Date.now() - this.#startedAt,
      stoppedByUser: this.#stoppedByUser,
      obstacle: this.#obstacle,
      notices: this.#notices,
    });
  }

  /** Every replacement is watched until the rollout ends. */
  #recheck(): void {
    const fleet = this.session.fleet.whole();
    for (const step of this.#allSteps()) if (!step.recheck(fleet)) this.#recordOutcome(step);
  }

  /** Where the last step was passed over, the ones before it may still be owed their time. */
  async #finishWatching(): Promise<void> {
    const { watchMs } = this.plan.options;
    const isOwed = (step: Step): boolean => step.progress.phase === 'done' && step.servedMs < watchMs;
    for (const step of this.#allSteps().filter(isOwed)) {
      await step.observer.watch(watchMs, () => this.#stop.signal.aborted || !isOwed(step) || undefined);
    }
    this.#recheck();
  }

  /** Returns when the step may begin, or when the rollout is stopping. */
  async #awaitTurn(service: ServicePlan, step: Step, leases: LeaseKeeper): Promise<void> {
    const { signal } = this.#stop;
    let blockedSince: number | undefined;
    let leased = false;
    while (!signal.aborted) {
      if (this.session.closed) return this.stop();
      const fleet = this.session.fleet.whole();
      const hasRoom = this.#state === 'running' && this.#inHand.size < this.plan.options.parallel;
      const lost = step.observer.lostSource(fleet);
      if (hasRoom && !leased && lost === undefined) {
        await leases.take(
          step.planned.row.parts,
          (holder) => step.update({ note: `waiting for the rollout of ${holder}` }),
          signal,
        );
        leased = true;
        continue;
      }
      const obstacle = !hasRoom
        ? ''
        : lost === undefined
          ? this.#overBudget(fleet, service, step)
          : `${lost} is not answering`;
      if (obstacle === null) return this.#recheck();
      step.update({ note: obstacle });
      leased &&= hasRoom && lost === undefined;
      // Our own steps have deadlines of their own.
      blockedSince = obstacle && this.#inHand.size === 0 ? (blockedSince ?? performance.now()) : undefined;
      if (blockedSince !== undefined && performance.now() - blockedSince > step.observer.timeoutMs) {
        throw new HivetopError(`gave up after ${formatDuration(step.observer.timeoutMs)}: ${obstacle}`);
      }
      if (obstacle) this.session.hurry();
      await Promise.race([sleep(lookEveryMs, signal), ...this.#inHand.values()]);
    }
  }

  /** Counts from live state, so it also sees what a crashed run or another operator has taken down. */
  #overBudget(fleet: WholeFleet, { service, minServing, unserved }: ServicePlan, step: Step): string | null {
    if (!leavesGap(step.planned.method) || step.observer.oldRow(fleet)?.state !== 'running') return null;
    const skipped = this.#stepsOf(step).filter((other) => other.progress.phase === 'skipped' && !other.wasScaledAway);
    const unsettled = [...this.#inHand.keys(), ...skipped];
    // While steps are open or were skipped, an unknown worker may be a replacement that nobody has verified.
    const isProven = (row: WorkerRow): boolean =>
      unsettled.length === 0 ||
      row.service !== service.name ||
      row.parts.some((part) => this.#accounted.has(partId(part)));
    const isServing = (row: WorkerRow): boolean =>
      row.state === 'running' && isProven(row) && !unsettled.some((other) => other.involves(row));
    const serving = step.observer.workers(fleet).filter(isServing).length;
    const needed = Math.max(minServing - skipped.length - shrinkage(fleet, service), Math.min(1, minServing));
    if (serving <= needed)
      return `${service.label} has only ${plural(serving, 'worker')} serving and must keep ${needed}; a higher --parallel allows more to be down`;
    const own = idsWithin(fleet, (row) => step.involves(row));
    const duty = leftUnserved(fleet, (row) => own.has(row.id) || !isServing(row)).find(
      ({ key, workers }) =>
        key !== service.name && workers.some(({ id }) => own.has(id)) && !unserved.some((one) => one.key === key),
    );
    return duty ? `no other worker serves ${duty.label}` : null;
  }

  async #runStep(step: Step, watchMs: number): Promise<void> {
    this.#record(step, 'started', ' was being replaced');
    await step.run(watchMs);
    this.#recordOutcome(step);
    if (this.#allSteps().some(({ progress }) => progress.phase === 'waiting'))
      await sleep(this.plan.options.delayMs, this.#stop.signal);
    this.#inHand.delete(step);
  }

  /** A step that has failed stops the rollout. */
  #recordOutcome(step: Step): void {
    const { phase, replacement, note } = step.progress;
    if (phase === 'done') this.#record(step, 'done', ` was replaced by ${replacement}`);
    else this.#record(step, step.wasScaledAway ? 'done' : 'failed', `: ${note}`);
    if (phase !== 'failed') return;
    this.#hasFailed = true;
    this.#halt();
  }

  #record({ progress, planned }: Step, outcome: AuditEntry['outcome'], detail: string): void {
    const notice = record(this.session, {
      action: 'restart',
      subject: progress.service,
      sources: unique(planned.row.parts.map((part) => part.origin.source)),
      outcome,
      detail: `${progress.worker}${detail}`,
    });
    if (notice !== null) this.#notices.add(notice);
  }

  #stepsOf({ service }: Step): Step[] {
    return this.#allSteps().filter((step) => step.service === service);
  }

  #allSteps(): Step[] {
    return [...this.#steps.values()].flat();
  }

  #halt(): void {
    this.#stop.abort();
    this.#setState('stopping');
  }

  #setState(state: RolloutProgress['state']): void {
    this.#state = state;
    this.#changed();
  }

  #changed(): void {
    for (const listener of this.#listeners) listener();
  }
}
