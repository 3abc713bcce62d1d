import { compareText, groupBy } from '../../collections.ts';
import { UsageError } from '../../errors.ts';
import type { ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import { hasProcess, workerLabel } from '../../fleet/workers.ts';
import type { Session } from '../../session.ts';
import { formatList } from '../../text/format.ts';
import { judgeDrains } from '../drains.ts';
import { joinRefusals, type Preview, staleRefusal } from '../gate.ts';
import { prepare } from '../proposal.ts';
import { type Duty, dutyLabels, findDuties, outages } from '../served.ts';
import { findWorkers, type Target } from '../targets.ts';
import { awaitNextRuns } from './between-runs.ts';
import { chooseSteps, notInService } from './choose-steps.ts';
import { leavesGap, type Method } from './method.ts';
import { describePlan } from './preview.ts';
import type { PlannedStep, RestartOptions, RestartPlan, ServicePlan } from './types.ts';

const defaultRestartOptions: Omit<RestartOptions, 'watchMs'> = {
  parallel: 1,
  delayMs: 0,
  timeoutMs: null,
  allowDowntime: false,
  assumeDrains: false,
  allowIdle: false,
  skipSingletons: false,
  skipStuck: false,
  killAfterMs: null,
};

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

/** The chosen workers that are out of service during their step. */
function goingOut(steps: readonly PlannedStep[]): Set<WorkerRow> {
  return new Set(
    steps.flatMap(({ row, method, inside }) => (leavesGap(method) && hasProcess(row) ? [row, ...inside] : [])),
  );
}

/** A duty's workers that serve now, or will after their step. */
function ableWorkers({ workers }: Duty, chosen: ReadonlySet<WorkerRow>): WorkerRow[] {
  return workers.filter(
    (row) => !notInService(row) && (chosen.has(row) || row.state === 'running' || row.state === 'starting'),
  );
}

/** The duties that go unserved if up to `atOnce` of these steps are open together. */
function unservedBy(steps: readonly PlannedStep[], duties: readonly Duty[], atOnce: number): Duty[] {
  const stepOf = new Map(steps.flatMap((step) => [step.row, ...step.inside].map((row) => [row, step])));
  const [chosen, out] = [new Set(stepOf.keys()), goingOut(steps)];
  return duties.filter((duty) => {
    const able = ableWorkers(duty, chosen);
    return (
      able.length > 0 && able.every((row) => out.has(row)) && new Set(able.map((row) => stepOf.get(row))).size <= atOnce
    );
  });
}

function planService(
  service: ServiceRow,
  steps: readonly PlannedStep[],
  duties: readonly Duty[],
  options: RestartOptions,
): ServicePlan {
  const chosen = new Set(steps.map((step) => step.row));
  const slots = service.workers.filter((row) => !notInService(row));
  // A stuck worker outside the plan will not come back by itself, so it is not waited for.
  const writtenOff = slots.filter((row) => row.state === 'stuck' && !chosen.has(row)).length;
  const strength = Math.max(service.expectedWorkers ?? 0, slots.length) - writtenOff;
  const alone = unservedBy(steps, duties, 1);
  const mayEmpty = options.allowDowntime && steps.every(({ method }) => method.steps.respawns);
  const minServing = alone.some(({ key }) => key === service.name)
    ? 0
    : Math.max(strength - options.parallel, mayEmpty ? 0 : 1);
  const atOnce = Math.max(1, Math.min(options.parallel, strength - minServing));
  // The service as a whole is held to `minServing`, which also allows for workers that are down already.
  const unserved = unservedBy(steps, duties, atOnce).filter(({ key }) => key !== service.name || minServing === 0);
  return { service, steps: inOrder(steps), strength, minServing, unserved, isSingleton: alone.length > 0 };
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
  const interrupted = plans.filter((plan) => outages(plan.unserved).length > 0);
  const unservedIn = (among: readonly ServicePlan[]): string =>
    formatList(dutyLabels(among.flatMap((plan) => outages(plan.unserved))));
  const onTrust = having(
    (method) => !method.steps.respawns,
    interrupted.filter((plan) => plan.isSingleton),
  );
  const lossy = having((method) => method.drains === 'no');
  const unkillable = options.killAfterMs === null ? [] : having((method) => !method.steps.kill);
  let refusal: string | null = null;
  if (onTrust.length > 0) {
    refusal = `${unservedIn(onTrust)} would lose its last worker, and nothing is known to start another; add its supervisor as a source, or leave it out with --skip-singletons`;
  } else if (unkillable.length > 0) {
    refusal = `the workers of ${namesOf(unkillable)} cannot be killed from here, so --kill-after cannot be used`;
  } else if (interrupted.length > 0 && !options.allowDowntime) {
    const way = interrupted.some((plan) => plan.isSingleton)
      ? 'leave it out with --skip-singletons'
      : 'lower --parallel';
    refusal = `${unservedIn(interrupted)} would be left with no worker for a while; accept that with --allow-downtime, or ${way}`;
  } else if (lossy.length > 0 && !options.allowDowntime) {
    refusal = `the workers of ${namesOf(lossy)} do not drain, so work in flight will be lost; accept that with --allow-downtime`;
  }
  return { refusal, causesDowntime: interrupted.length > 0 || lossy.length > 0 };
}

/** Throws a UsageError when there is nothing to restart. A plan that is unsafe as asked carries a `refusal`. */
export function planRestart(session: Session, target: Target, given: Partial<RestartOptions> = {}): RestartPlan {
  const options = { ...defaultRestartOptions, watchMs: session.settings.watchSeconds * 1000, ...given };
  const fleet = session.fleet.whole();
  const { steps, leftOut } = chooseSteps(session, fleet, findWorkers(fleet, target));
  const stepsOf = groupBy(steps, (step) => step.row.service);
  const duties = findDuties(fleet);
  const services: ServicePlan[] = [];
  for (const service of fleet.services) {
    const own = stepsOf.get(service.name);
    if (!own) continue;
    const lost = service.origins.find((origin) => origin.stale);
    if (lost) throw new UsageError(staleRefusal(lost));
    const singletons = new Set<WorkerRow>();
    for (const duty of options.skipSingletons ? outages(unservedBy(own, duties, 1)) : []) {
      for (const { row } of own.filter((step) =>
        [step.row, ...step.inside].some((one) => duty.workers.includes(one)),
      )) {
        if (singletons.has(row)) continue;
        singletons.add(row);
        leftOut.push({
          row,
          reason: `it is the only worker of ${duty.key === service.name ? 'its service' : duty.label}`,
        });
      }
    }
    const kept = own.filter(({ row }) => !singletons.has(row));
    if (kept.length > 0) services.push(planService(service, kept, duties, options));
  }
  const [first] = leftOut;
  if (services.length === 0 && first) {
    throw new UsageError(`nothing to restart: ${first.row.service} ${workerLabel(first.row)}: ${first.reason}`);
  }
  const unproven = services.filter((plan) => plan.steps.some(({ method }) => method.drains === 'unknown'));
  const drains = judgeDrains(
    session.settings,
    unproven.map((plan) => plan.service),
    options,
  );
  const described = describePlan(session, target, { services, leftOut, options });
  const { refusal, causesDowntime } = findRefusal(services, options);
  return {
    ...described,
    lines: [...described.lines, ...drains.lines],
    refusal: joinRefusals(refusal, drains.refusal),
    drainQuestion: drains.drainQuestion,
    causesDowntime,
    options,
    services,
    leftOut,
  };
}

/** As `planRestart`, after each system has read what only a restart needs. */
export async function proposeRestart(
  session: Session,
  target: Target,
  given: Partial<RestartOptions> = {},
): Promise<RestartPlan> {
  const rows = findWorkers(session.fleet.whole(), target);
  await prepare(
    session,
    rows.flatMap(({ parts }) => parts.map(({ origin }) => origin)),
    rows,
  );
  await awaitNextRuns(session, new Set(rows.map(({ service }) => service)));
  return planRestart(session, target, given);
}
