import { compareText, groupBy } from '../../collections.ts';
import { UsageError } from '../../errors.ts';
import type { ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import { hasProcess, workerLabel } from '../../fleet/workers.ts';
import type { Refusal } from '../../model/write.ts';
import { isRefusal } from '../../model/write.ts';
import type { Session } from '../../session.ts';
import { formatList } from '../../text/format.ts';
import { type Preview, staleRefusal } from '../gate.ts';
import { findWorkers, type Target } from '../targets.ts';
import { chooseMethod, type Method } from './method.ts';
import { describePlan } from './preview.ts';

export type RestartOptions = {
  /** How many workers may be down at once. */
  readonly parallel: number;
  /** A pause after each verified step. */
  readonly delayMs: number;
  /** For each wait in a step. Null takes the system's own. */
  readonly timeoutMs: number | null;
  readonly allowDowntime: boolean;
  readonly skipSingletons: boolean;
  readonly skipStuck: boolean;
  readonly killAfterMs: number | null;
};

const defaultRestartOptions: RestartOptions = {
  parallel: 1,
  delayMs: 0,
  timeoutMs: null,
  allowDowntime: false,
  skipSingletons: false,
  skipStuck: false,
  killAfterMs: null,
};

export type PlannedStep = { readonly row: WorkerRow; readonly method: Method };

export type ServicePlan = {
  readonly service: ServiceRow;
  readonly steps: readonly PlannedStep[];
  /** How many workers serve when none is down. */
  readonly strength: number;
  /** No step takes a worker out if fewer than this would go on serving. */
  readonly minServing: number;
  /** Its only worker has to stop before the next one starts. */
  readonly isSingleton: boolean;
};

export type LeftOut = { readonly row: WorkerRow; readonly reason: string };

/** A restart, worked out. Its targets are fixed by id. */
export type RestartPlan = Preview & {
  readonly options: RestartOptions;
  readonly services: readonly ServicePlan[];
  readonly leftOut: readonly LeftOut[];
};

function notInService({ state, parts }: WorkerRow): Refusal | undefined {
  if (state === 'stopped') return { refusal: 'it is stopped' };
  if (!parts.some(({ worker }) => worker.surplus)) return undefined;
  return { refusal: 'it is surplus and on its way out; hivetop worker kill ends it now' };
}

/** Workers that serve nobody go first, as they cost nothing. The order is the same for every operator. */
function inOrder(steps: readonly PlannedStep[]): PlannedStep[] {
  return steps.toSorted(
    ({ row: a, method: x }, { row: b, method: y }) =>
      Number(a.state === 'running') - Number(b.state === 'running') ||
      (x.steps.turn ?? 0) - (y.steps.turn ?? 0) ||
      compareText(a.host ?? '', b.host ?? '') ||
      (a.pid ?? 0) - (b.pid ?? 0) ||
      compareText(a.id, b.id),
  );
}

function planService(service: ServiceRow, steps: readonly PlannedStep[], options: RestartOptions): ServicePlan {
  const chosen = new Set(steps.map((step) => step.row));
  const slots = service.workers.filter((row) => !notInService(row));
  // A stuck worker outside the plan will not come back by itself, so it is not waited for.
  const writtenOff = slots.filter((row) => row.state === 'stuck' && !chosen.has(row)).length;
  const strength = Math.max(service.expectedWorkers ?? 0, slots.length) - writtenOff;
  const able = slots.filter((row) => chosen.has(row) || row.state === 'running' || row.state === 'starting').length;
  const stopsFirst = steps.some(({ row, method }) => method.steps.order === 'stop-first' && hasProcess(row));
  const isSingleton = stopsFirst && able <= 1;
  const mayEmpty = options.allowDowntime && steps.every(({ method }) => method.steps.respawns);
  const minServing = isSingleton ? 0 : Math.max(strength - options.parallel, mayEmpty ? 0 : 1);
  return { service, steps: inOrder(steps), strength, minServing, isSingleton };
}

function namesOf(plans: readonly ServicePlan[]): string {
  return formatList(plans.map((plan) => plan.service.label));
}

function findRefusal(
  plans: readonly ServicePlan[],
  options: RestartOptions,
): Pick<Preview, 'refusal' | 'causesDowntime'> {
  const having = (test: (method: Method) => boolean, among = plans): ServicePlan[] =>
    among.filter(({ steps }) => steps.some(({ method }) => test(method)));
  const singletons = plans.filter((plan) => plan.isSingleton && !plan.service.auxiliary);
  const onTrust = having((method) => !method.steps.respawns, singletons);
  const lossy = having((method) => method.drains === 'no');
  const unkillable = options.killAfterMs === null ? [] : having((method) => !method.steps.kill);
  let refusal: string | null = null;
  if (onTrust.length > 0) {
    refusal = `${namesOf(onTrust)} would lose its last worker, and nothing is known to start another; add its supervisor as a source, or leave it out with --skip-singletons`;
  } else if (unkillable.length > 0) {
    refusal = `the workers of ${namesOf(unkillable)} cannot be killed from here, so --kill-after cannot be used`;
  } else if (singletons.length > 0 && !options.allowDowntime) {
    refusal = `${namesOf(singletons)} would be left with no worker for a while; accept that with --allow-downtime, or leave it out with --skip-singletons`;
  } else if (lossy.length > 0 && !options.allowDowntime) {
    refusal = `the workers of ${namesOf(lossy)} do not drain, so work in flight will be lost; accept that with --allow-downtime`;
  }
  return { refusal, causesDowntime: singletons.length > 0 || lossy.length > 0 };
}

/** Throws a UsageError when there is nothing to restart. A plan that is unsafe as asked carries a `refusal`. */
export function planRestart(session: Session, target: Target, given: Partial<RestartOptions> = {}): RestartPlan {
  const options = { ...defaultRestartOptions, ...given };
  const fleet = session.fleet.whole();
  const rows = findWorkers(fleet, target);
  const leftOut: LeftOut[] = [];
  const steps: PlannedStep[] = [];
  for (const row of rows) {
    const method = notInService(row) ?? chooseMethod(session, row.parts);
    if (isRefusal(method)) leftOut.push({ row, reason: method.refusal });
    else steps.push({ row, method });
  }

  const stepsOf = groupBy(steps, (step) => step.row.service);
  const services: ServicePlan[] = [];
  for (const service of fleet.services) {
    const own = stepsOf.get(service.name);
    if (!own) continue;
    const lost = service.origins.find((origin) => origin.stale);
    if (lost) throw new UsageError(staleRefusal(lost));
    const plan = planService(service, own, options);
    if (options.skipSingletons && plan.isSingleton && !service.auxiliary) {
      leftOut.push(...own.map(({ row }) => ({ row, reason: 'it is the only worker of its service' })));
    } else services.push(plan);
  }
  const [first] = leftOut;
  if (services.length === 0 && first) {
    throw new UsageError(`nothing to restart: ${first.row.service} ${workerLabel(first.row)}: ${first.reason}`);
  }
  return {
    ...describePlan(session, target, { services, leftOut, options }),
    ...findRefusal(services, options),
    options,
    services,
    leftOut,
  };
}
