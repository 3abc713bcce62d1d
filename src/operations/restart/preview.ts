import { groupBy, unique } from '../../collections.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import { workerLabel } from '../../fleet/workers.ts';
import { isPending } from '../../model/pending.ts';
import type { Session } from '../../session.ts';
import { formatDuration, formatList, formatPercent, plural } from '../../text/format.ts';
import { asName, type Fields } from '../../text/wire.ts';
import { recentAudit } from '../audit.ts';
import { contextLine, type Preview } from '../gate.ts';
import { isManager } from '../nesting.ts';
import { dutyLabels, outages } from '../served.ts';
import type { Target } from '../targets.ts';
import { serviceFigures } from './error-check.ts';
import { leavesGap, type Method, settleMsOf, timeoutMsOf } from './method.ts';
import type { RestartOptions, RestartPlan, ServicePlan } from './types.ts';

type Draft = Pick<RestartPlan, 'services' | 'leftOut' | 'options'>;

function stopsFirst({ steps }: ServicePlan): boolean {
  return steps.some(({ method }) => leavesGap(method));
}

function describeMethod(method: Method): string {
  const { steps } = method;
  const [quieter] = method.quieters;
  if (!quieter || quieter.steps === steps) return steps.summary;
  const quiet = `quiet it through ${quieter.part.origin.observation.system.name} until it has no job`;
  return leavesGap(method) ? `${quiet}; ${steps.summary}` : `${steps.summary}; before the stop, ${quiet}`;
}

function countServing({ service }: ServicePlan): number {
  return service.workers.filter((row) => row.state === 'running').length;
}

/** A rollout keeps `minServing` only where that many serve to begin with. */
function describeServing(plan: ServicePlan): string {
  const serving = countServing(plan);
  if (serving === 0) return 'none is serving now';
  if (!stopsFirst(plan)) return 'none out of service';
  return serving < plan.minServing ? `only ${serving} serving now` : `at least ${plan.minServing} serving`;
}

/** The load on the others while workers are out. */
function loadDuring(plan: ServicePlan): number | null {
  const { loadPercent } = plan.service.metrics;
  const serving = countServing(plan);
  return loadPercent === null || plan.minServing === 0 || serving < plan.minServing || !stopsFirst(plan)
    ? null
    : (loadPercent * serving) / plan.minServing;
}

function lastFailure({ service }: ServicePlan, audit: readonly Fields[]): string | null {
  const last = audit.findLast(
    ({ action, subject, sources }) =>
      action === 'restart' &&
      subject === service.name &&
      Array.isArray(sources) &&
      service.origins.some(({ source }) => sources.includes(source)),
  );
  if (!last || last.outcome === 'done') return null;
  const ago = formatDuration(Date.now() - Date.parse(String(last.time)));
  return `the last restart of ${service.label}, ${ago} ago, ${last.outcome === 'failed' ? 'failed' : 'was cut short'}: ${asName(last.detail)}`;
}

function* warningsFor(plan: ServicePlan, options: RestartOptions, audit: readonly Fields[]): Iterable<string> {
  const { service, steps, strength, minServing } = plan;
  const { label } = service;
  const failure = lastFailure(plan, audit);
  if (failure) yield failure;
  const down = strength - countServing(plan) - steps.filter(({ row }) => row.state !== 'running').length;
  if (down >= options.parallel && minServing > 0 && stopsFirst(plan)) {
    yield `${label} already has ${plural(down, 'worker')} down or draining, and the rollout waits until that is over; --parallel ${down + 1} goes ahead regardless`;
  }
  const unserved = outages(plan.unserved);
  if (unserved.length > 0) yield `${formatList(dutyLabels(unserved))} will have no worker for a while`;
  const load = loadDuring(plan);
  if (load !== null && load > 100)
    yield `the remaining workers of ${label} cannot carry its load: about ${formatPercent(load)}`;
  for (const { method } of steps) {
    if (method.drains === 'no')
      yield method.whenStopped.cutsJobs ?? `the workers of ${label} do not drain: work in flight will be lost`;
    if (!method.steps.respawns)
      yield `no supervisor is known for ${label}: if nothing starts the first worker again, the rollout stops there`;
    const { warnings = [], unlessQuieted = [] } = method.steps;
    yield* method.quieters.length > 0 ? warnings.filter((text) => !unlessQuieted.includes(text)) : warnings;
    yield* method.whenStopped.warnings ?? [];
  }
}

/** What the verdict on a replacement will rest on. */
function describeChecks(
  { services }: WholeFleet,
  plans: readonly ServicePlan[],
  { allowIdle }: RestartOptions,
): string {
  const working = plans.flatMap(({ steps }) =>
    steps.flatMap(({ row, inside }) => (isManager(row) && inside.length > 0 ? inside : [row, ...inside])),
  );
  const names = new Set(working.map((row) => row.service));
  const judged = services.filter(({ name }) => names.has(name));
  const blind = judged.filter(
    (service) =>
      serviceFigures(service).metrics.errorsPerSec === null &&
      !service.origins.some(({ observation }) => isPending(observation, 'rates') || observation.totals),
  );
  const limit = `the errors of ${formatList(blind.map(({ label }) => label))} cannot be seen`;
  if (blind.length === judged.length) return `each new worker must stay up to the end; ${limit}`;
  const checks = `each new worker must stay up to the end${allowIdle ? '' : ', take up work'} and fail no more jobs`;
  return blind.length > 0 ? `${checks}; ${limit}` : checks;
}

function describeWaits(methods: readonly Method[], options: RestartOptions): string {
  const { timeoutMs, killAfterMs, skipStuck, watchMs } = options;
  const longest = (of: (method: Method) => number): number =>
    methods.reduce((most, method) => Math.max(most, of(method)), 0);
  const drain = formatDuration(killAfterMs ?? timeoutMs ?? longest(timeoutMsOf));
  const then = killAfterMs !== null ? ', then it is killed' : skipStuck ? ', then it is skipped' : null;
  const mayDrain = methods.some(({ steps, quieters }) => steps.drains !== 'no' || quieters.length > 0);
  const leaving = mayDrain ? `drain${then ?? ', never killed'}` : `exit${then ?? ''}`;
  const settleMs = Math.max(1000, longest(settleMsOf));
  const longer = watchMs > settleMs ? `, the first and the last ${formatDuration(watchMs)}` : '';
  return `up to ${drain} to ${leaving}; the new one is watched ${formatDuration(settleMs)}${longer}`;
}

function describeTargets(plans: readonly ServicePlan[], place: string | undefined): string {
  const [plan, ...others] = plans;
  if (!plan || others.length > 0)
    return `${plural(plans.length, 'service')}${place === undefined ? '' : ` of ${place}`}`;
  const { service, steps } = plan;
  if (steps.length >= Math.min(service.workerCount ?? 0, service.workers.length)) return service.label;
  return `${steps.length === 1 && steps[0] ? workerLabel(steps[0].row) : plural(steps.length, 'worker')} of ${service.label}`;
}

/** The words of a restart's preview, for the screen and the command alike. */
export function describePlan(
  session: Session,
  target: Target,
  { services, leftOut, options }: Draft,
): Omit<Preview, 'refusal' | 'causesDowntime' | 'drainQuestion'> {
  const steps = services.flatMap((plan) => plan.steps);
  const methods = steps.map((step) => step.method);
  const only = services.length === 1 ? services[0] : undefined;
  const place = target.pool ?? target.host;
  const subject = only?.service.label ?? place ?? 'all';
  const serving = only && `, ${describeServing(only)}`;
  const load = only && loadDuring(only);
  const inside = unique(steps.flatMap((step) => step.inside.map((row) => row.service)));
  const gaps = unique(methods.flatMap((method) => (leavesGap(method) && method.whenStopped.gap) || []));
  const lines = [
    contextLine(session.settings, unique(methods.map((method) => method.part.origin.source))),
    {
      label: 'Plan',
      text: `${plural(steps.length, 'worker')}, ${options.parallel} at a time${serving ?? ` in ${formatList(services.map((plan) => plan.service.label))}`}`,
    },
    ...unique(methods.map(describeMethod)).map((text, at) => ({ label: at === 0 ? 'Each' : '', text })),
    ...(inside.length > 0
      ? [{ label: 'With it', text: `the workers of ${formatList(inside)} that run inside it` }]
      : []),
    ...gaps.map((text, at) => ({ label: at === 0 ? 'Gap' : '', text })),
    { label: 'Waits', text: describeWaits(methods, options) },
    { label: 'Checks', text: describeChecks(session.fleet.whole(), services, options) },
    { label: 'Failure', text: 'stop and leave the rest untouched' },
    ...(only && typeof load === 'number'
      ? [
          {
            label: 'Load',
            text: `${formatPercent(only.service.metrics.loadPercent)} now, about ${formatPercent(load)} with ${plural(only.strength - only.minServing, 'worker')} out`,
          },
        ]
      : []),
    {
      label: 'Order',
      text: formatList(
        steps.map((step) => workerLabel(step.row)),
        12,
      ),
    },
    ...[...groupBy(leftOut, ({ reason }) => reason)].map(([reason, group], at) => ({
      label: at === 0 ? 'Left out' : '',
      text: `${formatList(
        group.map(({ row }) => `${row.service} ${workerLabel(row)}`),
        4,
      )}: ${reason}`,
    })),
  ];
  const audit = recentAudit();
  return {
    title: `Restart ${describeTargets(services, place)}`,
    subject,
    lines,
    warnings: unique(services.flatMap((plan) => [...warningsFor(plan, options, audit)])),
  };
}
