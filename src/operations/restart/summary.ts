import { describeError, exitCodes, UsageError } from '../../errors.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { ServiceRow } from '../../fleet/snapshot.ts';
import { errorRatio } from '../../model/metrics.ts';
import { formatDuration, formatList, formatPercent, formatRate, plural } from '../../text/format.ts';
import { serviceFigures } from './error-check.ts';
import type { Step } from './step.ts';
import type { RestartPlan } from './types.ts';

/** Null is unknown. */
export type Throughput = { readonly jobsPerSec: number | null; readonly errorRatio: number | null };

export type RolloutSummary = {
  readonly outcome: 'done' | 'failed' | 'stopped' | 'refused';
  readonly exitCode: number;
  /** Sentences: the result first, then what failed and who was left untouched. */
  readonly lines: readonly string[];
  readonly restarted: readonly string[];
  readonly untouched: readonly string[];
  /** For each service that was touched. `shared` figures also count the other services of its job system. */
  readonly figures: readonly {
    readonly service: string;
    readonly shared: boolean;
    readonly before: Throughput;
    readonly after: Throughput;
  }[];
};

export type Ending = {
  readonly plan: RestartPlan;
  readonly steps: readonly Step[];
  readonly fleet: WholeFleet;
  readonly tookMs: number;
  readonly stoppedByUser: boolean;
  /** What kept a step from beginning, or the last replacements from being watched. */
  readonly obstacle: unknown;
  readonly notices: Iterable<string>;
};

const outcomeCodes = {
  done: exitCodes.done,
  failed: exitCodes.failed,
  stopped: exitCodes.interrupted,
  refused: exitCodes.usage,
} as const;

function throughputOf(service: ServiceRow | undefined): Throughput {
  const metrics = service && !service.stale ? serviceFigures(service).metrics : undefined;
  // Jobs that outlast the sample leave none finished in it.
  if (metrics?.jobsPerSec === 0 && service?.workers.some(({ busy }) => busy))
    return { jobsPerSec: null, errorRatio: null };
  return { jobsPerSec: metrics?.jobsPerSec ?? null, errorRatio: metrics ? errorRatio(metrics) : null };
}

function describeThroughput({ jobsPerSec, errorRatio: ratio }: Throughput): string {
  if (jobsPerSec === null) return 'not known';
  const failing = ratio === null ? 'errors not known' : `${formatPercent(100 * ratio)} failing`;
  return `${formatRate(jobsPerSec)} jobs/s${jobsPerSec > 0 ? `, ${failing}` : ''}`;
}

export function summarize({ plan, steps, fleet, tookMs, stoppedByUser, obstacle, notices }: Ending): RolloutSummary {
  const due = steps.filter((step) => !step.wasScaledAway);
  const inPhase = (...phases: string[]): Step[] => due.filter(({ progress }) => phases.includes(progress.phase));
  const nameOf = ({ progress }: Step): string =>
    plan.services.length > 1 ? `${progress.service} ${progress.worker}` : progress.worker;
  const [restarted, untouched] = [inPhase('done').map(nameOf), inPhase('waiting').map(nameOf)];
  const troubled = inPhase('failed', 'skipped');
  const scaledAway = steps.filter((step) => step.wasScaledAway).map(nameOf);
  let outcome: RolloutSummary['outcome'] = 'failed';
  if (restarted.length === due.length && obstacle === undefined) outcome = 'done';
  else if (obstacle instanceof UsageError && untouched.length === due.length) outcome = 'refused';
  else if (stoppedByUser && troubled.length === 0) outcome = 'stopped';

  const touched = inPhase('done', 'failed', 'skipped').flatMap((step) => step.servicesAtWork);
  const figures = [...new Map(touched.map((service) => [service.name, service])).values()].map((service) => ({
    service: service.label,
    shared: serviceFigures(service).shared,
    before: throughputOf(service),
    after: throughputOf(fleet.services.find(({ name }) => name === service.name)),
  }));
  const lines = [
    `${plan.title}: ${outcome}. ${restarted.length} of ${plural(due.length, 'worker')} replaced in ${formatDuration(tookMs)}.`,
    ...troubled.map((step) => `${nameOf(step)} ${step.progress.phase}: ${step.progress.note}`),
    ...(obstacle === undefined ? [] : [describeError(obstacle)]),
    ...(untouched.length > 0 ? [`Left untouched: ${formatList(untouched, 20)}`] : []),
    ...(scaledAway.length > 0 ? [`Passed over, as scaled away: ${formatList(scaledAway, 20)}`] : []),
    ...figures.map(({ service, shared, before, after }) =>
      before.jobsPerSec === null && after.jobsPerSec === null
        ? `${service}: its throughput and errors are not known.`
        : `${service}${shared ? ', with the services that share its counters' : ''}: before ${describeThroughput(before)}; after ${describeThroughput(after)}.`,
    ),
    ...notices,
  ];
  return { outcome, exitCode: outcomeCodes[outcome], lines, restarted, untouched, figures };
}
