import { errorRatio } from '../model/metrics.ts';
import type { RunningJob } from '../model/observation.ts';
import type { Thresholds } from '../model/thresholds.ts';
import {
  formatBytes,
  formatCount,
  formatDuration,
  formatList,
  formatPercent,
  formatRate,
  plural,
} from '../text/format.ts';
import { mayBeHigher, mayBeLower } from './aggregate.ts';
import type { History } from './history.ts';
import type { Finding, ServiceRow, SharedCounter, WorkerRow } from './snapshot.ts';
import { workerLabel } from './workers.ts';

export type RuleContext = {
  readonly now: number;
  /** When the row's sources last answered. A job that ran then may have ended since. */
  readonly observedAt: number;
  readonly thresholds: Thresholds;
  readonly history: History;
  /** The finding is already raised. It then clears at a lower mark, so that it does not flicker. */
  readonly raised: boolean;
  /** One of the service's queues already has a finding about its running jobs. */
  readonly hasStuckQueue: boolean;
};

export type Rule<Row> = {
  readonly kind: Finding['kind'];
  /** Gives the trouble as a phrase that follows the row's name, or null. */
  check(row: Row, context: RuleContext): string | null;
  /** The figures that it judges are missing, so a finding that was raised has not cleared. */
  isUnknown?(row: Row): boolean;
};

/** Jobs hang when they have run this long while others wait and none finishes. */
export const hangMs = 60_000;
const crashWindowMs = 300_000;
const leastCalmMs = 60_000;
const mebibyte = 1024 * 1024;

function reaches(value: number, threshold: number, { raised }: RuleContext): boolean {
  return value > 0 && value >= threshold * (raised ? 0.8 : 1);
}

/** How much a trend gained, if it is known throughout and rose at every step. */
export function steadyRise(trend: readonly (number | null)[]): number {
  const rises = trend.every((value, at) => value !== null && (at === 0 || value > (trend[at - 1] ?? value)));
  return rises ? (trend.at(-1) ?? 0) - (trend[0] ?? 0) : 0;
}

function qualifier(mayBeLess: boolean, mayBeMore: boolean): string {
  return mayBeLess ? (mayBeMore ? 'about ' : 'up to ') : mayBeMore ? 'at least ' : '';
}

function hasLostSource({ origins }: ServiceRow): boolean {
  return origins.some(({ stale }) => stale);
}

function lastFailure({ unsettled, crashes }: ServiceRow): string {
  const reason = unsettled.find((row) => row.state === 'failed')?.reason ?? crashes.at(-1)?.reason;
  return reason ? ` (${reason})` : '';
}

function errors(row: ServiceRow | SharedCounter, context: RuleContext): string | null {
  const { metrics, bounds, name } = row;
  if (!metrics.errorsPerSec) return null;
  const ratio = errorRatio(metrics);
  const isTooHigh = (share: number): boolean => reaches(share * 100, context.thresholds.errorPercent, context);
  if (ratio !== null && !isTooHigh(ratio)) return null;
  const [earlier] = context.history.trend('service', name, 'errorsPerSec', context.now, 60_000, 2);
  const rising = typeof earlier === 'number' && metrics.errorsPerSec > earlier * 1.5 ? ', and rising' : '';
  if (ratio !== null) {
    const mayBeLess = mayBeLower(bounds.errorsPerSec) || mayBeHigher(bounds.jobsPerSec);
    const mayBeMore = mayBeHigher(bounds.errorsPerSec) || mayBeLower(bounds.jobsPerSec);
    return `${qualifier(mayBeLess, mayBeMore)}${formatPercent(ratio * 100)} of jobs failing${rising}`;
  }
  const shared = 'sharedMetrics' in row ? row.sharedMetrics : null;
  // All of these errors may be another service's.
  if (shared && bounds.errorsPerSec === 'atMost') return null;
  const leastRatio = shared && errorRatio({ ...shared, errorsPerSec: metrics.errorsPerSec });
  if (leastRatio && isTooHigh(leastRatio))
    return `at least ${formatPercent(leastRatio * 100)} of jobs failing${rising}`;
  const bound = qualifier(mayBeLower(bounds.errorsPerSec), mayBeHigher(bounds.errorsPerSec));
  return `${bound}${formatRate(metrics.errorsPerSec)} errors a second${rising}`;
}

/** Its errors are counted with those of other workers, too many of those jobs fail, and nothing shows that it is well. */
export function hasMixedErrors(
  { metrics, bounds, sharedMetrics, workerCount }: ServiceRow,
  thresholds: Thresholds,
): boolean {
  if (!sharedMetrics || workerCount === 0 || (errorRatio(sharedMetrics) ?? 1) * 100 < thresholds.errorPercent)
    return false;
  if (metrics.errorsPerSec === null || mayBeHigher(bounds.errorsPerSec)) return true;
  return metrics.errorsPerSec > 0 && metrics.jobsPerSec === null;
}

export function describeHang(running: number, runMs: number, waiting: number): string {
  const upTo = running > 1 ? 'up to ' : '';
  return `${plural(running, 'job')} running for ${upTo}${formatDuration(runMs)}, nothing finishing, ${formatCount(waiting)} waiting`;
}

export function describeLongJob(
  { name, startedAt }: RunningJob,
  { observedAt, thresholds }: RuleContext,
): string | null {
  const [runMs, limitMs] = [observedAt - (startedAt ?? observedAt), thresholds.jobSeconds * 1000];
  return runMs > limitMs
    ? `job ${name} has run for ${formatDuration(runMs)}, over the limit of ${formatDuration(limitMs)}`
    : null;
}

function stuckWorkers({ unsettled }: ServiceRow): string | null {
  const stuck = unsettled.filter((row) => row.state === 'stuck' && !row.stale);
  if (stuck.length === 0) return null;
  const reason = stuck.length === 1 && stuck[0]?.reason ? ` (${stuck[0].reason})` : '';
  return `${plural(stuck.length, 'worker')} stuck: ${formatList(stuck.map(workerLabel), 3)}${reason}`;
}

function stuckJobs({ jobs, metrics, queued }: ServiceRow, context: RuleContext): string | null {
  if (jobs.length === 0 || context.hasStuckQueue) return null;
  const runMs = ({ startedAt }: RunningJob): number => context.observedAt - (startedAt ?? context.observedAt);
  const oldest = jobs.reduce((a, b) => (runMs(b) > runMs(a) ? b : a));
  // While jobs wait, a worker that had finished one would hold a younger one.
  const isBlocked = metrics.jobsPerSec === 0 || (metrics.jobsPerSec === null && metrics.loadPercent === 100);
  if (queued && isBlocked && jobs.every((job) => runMs(job) >= hangMs))
    return describeHang(jobs.length, runMs(oldest), queued);
  return describeLongJob(oldest, context);
}

function memory({ workers, name, metrics }: ServiceRow, { history, now, thresholds }: RuleContext): string | null {
  if (metrics.memoryBytes === null) return null;
  const limit = (thresholds.memoryMiB ?? Number.POSITIVE_INFINITY) * mebibyte;
  const large = Number.isFinite(limit) && workers.find((row) => (row.metrics.memoryBytes ?? 0) > limit);
  if (large)
    return `worker ${workerLabel(large)} uses ${formatBytes(large.metrics.memoryBytes)}, over the limit of ${formatBytes(limit)}`;

  const [spanMs, steps, leastGain] = [90_000, 6, 32 * mebibyte];
  if (steadyRise(history.trend('service', name, 'memoryBytes', now, spanMs, steps)) < leastGain) return null;
  const gainOf = (row: WorkerRow): number =>
    steadyRise(history.trend('worker', row.id, 'memoryBytes', now, spanMs, steps));
  const leaking = workers.find((row) => gainOf(row) >= Math.max(leastGain, (row.metrics.memoryBytes ?? 0) / 10));
  if (!leaking) return null;
  return `memory of worker ${workerLabel(leaking)} keeps growing, now ${formatBytes(leaking.metrics.memoryBytes)}`;
}

export const serviceRules: readonly Rule<ServiceRow>[] = [
  {
    kind: 'down',
    check(service) {
      const wanted = service.expectedWorkers || service.unsettled.some((row) => row.state === 'failed');
      return service.workerCount === 0 && !service.bounds.workers && wanted
        ? `no worker is running${lastFailure(service)}`
        : null;
    },
    isUnknown: (service) => !service.workerCount && hasLostSource(service),
  },
  {
    kind: 'crashing',
    check({ crashes, workers }, { now, thresholds }) {
      const recent = crashes.filter((crash) => now - crash.at < crashWindowMs);
      if (recent.length === 0 || recent.length < thresholds.crashes) return null;
      // It is over once all are up, and have outlasted the loop's own pace by far.
      const times = recent.map((crash) => crash.at);
      const [first, last] = [Math.min(...times), Math.max(...times)];
      const isCalm = now - last > Math.max(leastCalmMs, (3 * (last - first)) / recent.length);
      if (isCalm && workers.length > 0 && !workers.some((row) => row.state === 'failed')) return null;
      return `crash loop, ${plural(recent.length, 'crash', 'crashes')} in 5 minutes (${recent.at(-1)?.reason})`;
    },
    isUnknown: hasLostSource,
  },
  {
    kind: 'errors',
    check: errors,
    isUnknown: (service) =>
      service.metrics.errorsPerSec === null
        ? service.workerCount !== 0
        : service.bounds.errorsPerSec !== undefined && hasLostSource(service),
  },
  {
    kind: 'stuck',
    check: (service, context) => stuckWorkers(service) ?? stuckJobs(service, context),
    isUnknown: hasLostSource,
  },
  {
    kind: 'short',
    check(service) {
      const { workerCount, unsettled } = service;
      const wanted =
        service.expectedWorkers ?? (workerCount ?? 0) + unsettled.filter((row) => row.state === 'failed').length;
      if (!workerCount || workerCount >= wanted || service.bounds.workers) return null;
      return `only ${workerCount} of ${plural(wanted, 'worker')} running${lastFailure(service)}`;
    },
    isUnknown: hasLostSource,
  },
  { kind: 'memory', check: memory, isUnknown: hasLostSource },
  {
    kind: 'busy',
    check({ name, metrics, bounds }, context) {
      const isHigh = (load: number): boolean => reaches(load, context.thresholds.loadPercent, context);
      if (!isHigh(metrics.loadPercent ?? 0) || mayBeLower(bounds.loadPercent)) return null;
      // Some systems only sample who is busy, so one reading says little.
      const [recent] = context.history.trend('service', name, 'loadPercent', context.now, 10_000, 1);
      return isHigh(recent ?? 100) ? `saturated, load is ${formatPercent(metrics.loadPercent)}` : null;
    },
    isUnknown: (service) => service.metrics.loadPercent === null && hasLostSource(service),
  },
];

export const sharedCounterRules: readonly Rule<SharedCounter>[] = [
  { kind: 'errors', check: errors, isUnknown: ({ metrics }) => metrics.errorsPerSec === null },
];
