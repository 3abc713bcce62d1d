import { unique } from '../../collections.ts';
import { describeError, exitCodes, HivetopError, UsageError } from '../../errors.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerRow } from '../../fleet/snapshot.ts';
import type { Session } from '../../session.ts';
import { formatDuration, formatList, plural } from '../../text/format.ts';
import { sleep } from '../../time.ts';
import type { AuditEntry } from '../audit.ts';
import { admit, record } from '../gate.ts';
import { LeaseKeeper } from './leases.ts';
import { lookEveryMs, partId } from './lookout.ts';
import type { RestartPlan, ServicePlan } from './plan.ts';
import { Step, type StepProgress, type StuckChoice } from './step.ts';

export type RolloutProgress = {
  /** `paused` and `stopping` both let the workers in hand finish. */
  readonly state: 'running' | 'paused' | 'stopping' | 'ended';
  readonly startedAt: number;
  readonly steps: readonly StepProgress[];
};

export type RolloutSummary = {
  readonly outcome: 'done' | 'failed' | 'stopped' | 'refused';
  readonly exitCode: number;
  /** Sentences: the result first, then what failed and who was left untouched. */
  readonly lines: readonly string[];
  readonly restarted: readonly string[];
  readonly untouched: readonly string[];
};

const outcomeCodes = {
  done: exitCodes.done,
  failed: exitCodes.failed,
  stopped: exitCodes.interrupted,
  refused: exitCodes.usage,
} as const;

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
      accounted: this.#accounted,
      onChange: () => this.#changed(),
      askStuck: (step: Step) =>
        new Promise<StuckChoice | null>((resolve) => {
          if (canAsk && !this.#stop.signal.aborted) this.#questions.set(step.progress.id, resolve);
          else resolve(null);
        }),
    };
    for (const service of plan.services)
      this.#steps.set(
        service,
        service.steps.map((planned) => new Step(planned, context)),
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
    for (const [service, steps] of this.#steps) {
      if (this.#stop.signal.aborted) break;
      const leases = new LeaseKeeper(this.session);
      for (const step of steps) {
        try {
          await this.#awaitTurn(service, step, leases);
        } catch (error) {
          this.#obstacle = error;
          this.#halt();
        }
        if (this.#stop.signal.aborted) break;
        this.#inHand.set(step, this.#runStep(step));
      }
      releases.push(Promise.all(steps.map((step) => this.#inHand.get(step))).then(() => leases.release()));
    }
    await Promise.all(releases);
    this.#setState('ended');
    return this.#summarize();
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
      const lost = step.lookout.lostSource(fleet);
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
      if (obstacle === null) return;
      step.update({ note: obstacle });
      leased &&= hasRoom && lost === undefined;
      // Our own steps have deadlines of their own.
      blockedSince = obstacle && this.#inHand.size === 0 ? (blockedSince ?? performance.now()) : undefined;
      if (blockedSince !== undefined && performance.now() - blockedSince > step.lookout.timeoutMs) {
        throw new HivetopError(`gave up after ${formatDuration(step.lookout.timeoutMs)}: ${obstacle}`);
      }
      if (obstacle) this.session.hurry();
      await Promise.race([sleep(lookEveryMs, signal), ...this.#inHand.values()]);
    }
  }

  /** Counts from live state, so it also sees what a crashed run or another operator has taken down. */
  #overBudget(fleet: WholeFleet, { service, minServing }: ServicePlan, step: Step): string | null {
    if (step.planned.method.steps.order === 'start-first' || step.lookout.oldRow(fleet)?.state !== 'running')
      return null;
    const skipped = this.#allSteps().filter(
      ({ progress }) => progress.phase === 'skipped' && progress.service === service.name,
    );
    const unsettled = [...this.#inHand.keys(), ...skipped];
    // While steps are open or were skipped, an unknown worker may be a replacement that nobody has verified.
    const isProven = (row: WorkerRow): boolean =>
      unsettled.length === 0 || row.parts.some((part) => this.#accounted.has(partId(part)));
    const serving = step.lookout
      .workers(fleet)
      .filter(
        (row) => row.state === 'running' && isProven(row) && !unsettled.some((other) => other.involves(row)),
      ).length;
    const needed = Math.max(minServing - skipped.length, Math.min(1, minServing));
    if (serving > needed) return null;
    return `${service.label} has only ${plural(serving, 'worker')} serving and must keep ${needed}; a higher --parallel allows more to be down`;
  }

  async #runStep(step: Step): Promise<void> {
    const { worker, service } = step.progress;
    const note = (outcome: AuditEntry['outcome'], detail: string): void => {
      const sources = unique(step.planned.row.parts.map((part) => part.origin.source));
      const notice = record(this.session, {
        action: 'restart',
        subject: service,
        sources,
        outcome,
        detail: `${worker}${detail}`,
      });
      if (notice !== null) this.#notices.add(notice);
    };
    note('started', ' was being replaced');
    await step.run();
    const { phase, replacement, note: reason } = step.progress;
    if (phase === 'done') note('done', ` was replaced by ${replacement}`);
    else note('failed', `: ${reason}`);
    if (phase === 'failed') this.#halt();
    if (this.#allSteps().some(({ progress }) => progress.phase === 'waiting'))
      await sleep(this.plan.options.delayMs, this.#stop.signal);
    this.#inHand.delete(step);
  }

  #summarize(): RolloutSummary {
    const all = this.#allSteps().map((step) => step.progress);
    const inPhase = (...phases: StepProgress['phase'][]): StepProgress[] =>
      all.filter((step) => phases.includes(step.phase));
    const nameOf = (step: StepProgress): string =>
      this.plan.services.length > 1 ? `${step.service} ${step.worker}` : step.worker;
    const [restarted, untouched] = [inPhase('done').map(nameOf), inPhase('waiting').map(nameOf)];
    const troubled = inPhase('failed', 'skipped');
    let outcome: RolloutSummary['outcome'] = 'failed';
    if (restarted.length === all.length) outcome = 'done';
    else if (this.#obstacle instanceof UsageError && untouched.length === all.length) outcome = 'refused';
    else if (this.#stoppedByUser && troubled.length === 0) outcome = 'stopped';
    const lines = [
      `${this.plan.title}: ${outcome}. ${restarted.length} of ${plural(all.length, 'worker')} replaced in ${formatDuration(Date.now() - this.#startedAt)}.`,
      ...troubled.map((step) => `${nameOf(step)} ${step.phase}: ${step.note}`),
      ...(this.#obstacle === undefined ? [] : [describeError(this.#obstacle)]),
      ...(untouched.length > 0 ? [`Left untouched: ${formatList(untouched, 20)}`] : []),
      ...this.#notices,
    ];
    return { outcome, exitCode: outcomeCodes[outcome], lines, restarted, untouched };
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
