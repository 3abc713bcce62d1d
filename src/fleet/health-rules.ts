import { errorRatio } from '../model/metrics.ts';
import type { RunningJob } from '../model/observation.ts';
import type { Thresholds } from '../model/thresholds.ts';
import { formatBytes, formatCount, formatDuration, formatList, formatPercent, plural } from '../text/format.ts';
import { mayBeHigher, mayBeLower } from './aggregate.ts';
import { errorRule } from './error-rule.ts';
import { findOnset, findRise, onsetAt } from './onset.ts';
import { type Rule, type RuleContext, reaches, steadyRise } from './rule.ts';
import type { ServiceRow, SharedCounter, WorkerRow } from './snapshot.ts';
import { workerLabel } from './workers.ts';

/** Jobs hang when they have run this long while others wait and none finishes. */
export const hangMs = 60_000;
const crashWindowMs = 300_000;
const leastCalmMs = 60_000;
const mebibyte = 1024 * 1024;

function hasLostSource({ origins }: ServiceRow): boolean {
  return origins.some(({ stale }) => stale);
}

function wantedWorkers({ expectedWorkers, workerCount, unsettled }: ServiceRow): number {
  return expectedWorkers ?? (workerCount ?? 0) + unsettled.filter((row) => row.state === 'failed').length;
}

function lastFailure({ unsettled, crashes }: ServiceRow): string {
  const reason = unsettled.find((row) => row.state === 'failed')?.reason ?? crashes.at(-1)?.reason;
  return reason ? ` (${reason})` : '';
}

/** When a worker of the service last ended. */
function lastExit({ crashes, exits }: ServiceRow): number | undefined {
  const times = [...crashes, ...Object.values(exits).flat()].map(({ at }) => at);
  return times.length > 0 ? times.reduce((a, b) => Math.max(a, b)) : undefined;
}

/** When the first of its stuck workers fell silent, or else its oldest job began. */
function stuckSince({ unsettled, jobs }: ServiceRow): number | null {
  const stuck = unsettled.filter((row) => row.state === 'stuck' && !row.stale);
  const times = stuck.length > 0 ? stuck.map(({ seenAt }) => seenAt) : jobs.map(({ startedAt }) => startedAt);
  return times.reduce((first, time) => (time === null ? first : Math.min(first ?? time, time)), null);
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
    size: ({ expectedWorkers, unsettled }) => expectedWorkers ?? unsettled.length,
    began: (service, { wasWell }) => (wasWell ? null : onsetAt(lastExit(service))),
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
    size: ({ crashes }, { now }) => crashes.filter((crash) => now - crash.at < crashWindowMs).length,
    began({ crashes }, { now, wasWell }) {
      const times = crashes.map(({ at }) => at).sort((a, b) => b - a);
      const first = times.reduce((later, at) => (later - at < crashWindowMs ? at : later), now);
      // A keeper remembers only so many.
      return { at: first, isFirst: wasWell || first !== times.at(-1) };
    },
    isUnknown: hasLostSource,
  },
  {
    ...errorRule,
    isUnknown: (service) =>
      service.metrics.errorsPerSec === null
        ? service.workerCount !== 0
        : service.bounds.errorsPerSec !== undefined && hasLostSource(service),
  },
  {
    kind: 'stuck',
    check: (service, context) => stuckWorkers(service) ?? stuckJobs(service, context),
    size: (service, { now }) => now - (stuckSince(service) ?? now),
    began: (service) => onsetAt(stuckSince(service)),
    isUnknown: hasLostSource,
  },
  {
    kind: 'short',
    check(service) {
      const [{ workerCount }, wanted] = [service, wantedWorkers(service)];
      if (!workerCount || workerCount >= wanted || service.bounds.workers) return null;
      return `only ${workerCount} of ${plural(wanted, 'worker')} running${lastFailure(service)}`;
    },
    size: (service) => 1 - (service.workerCount ?? 0) / wantedWorkers(service),
    began: (service, { wasWell }) => (wasWell ? null : onsetAt(lastExit(service), false)),
    isUnknown: hasLostSource,
  },
  {
    kind: 'memory',
    check: memory,
    size: ({ workers }) => workers.reduce((most, { metrics }) => Math.max(most, metrics.memoryBytes ?? 0), 0),
    began: ({ name }, { history, now }) =>
      findRise(now, (from, to) => history.mean('service', name, 'memoryBytes', from, to)),
    isUnknown: (service) =>
      hasLostSource(service) || (service.workerCount !== 0 && service.metrics.memoryBytes === null),
  },
  {
    kind: 'busy',
    check({ name, metrics, bounds }, context) {
      const isHigh = (load: number): boolean => reaches(load, context.thresholds.loadPercent, context);
      if (!isHigh(metrics.loadPercent ?? 0) || mayBeLower(bounds.loadPercent)) return null;
      // Some systems only sample who is busy, so one reading says little.
      const [recent] = context.history.trend('service', name, 'loadPercent', context.now, 10_000, 1);
      return isHigh(recent ?? 100) ? `saturated, load is ${formatPercent(metrics.loadPercent)}` : null;
    },
    size: ({ metrics }) => metrics.loadPercent ?? 0,
    began: ({ name }, { history, now, thresholds }) =>
      findOnset(now, (from, to) => {
        const load = history.mean('service', name, 'loadPercent', from, to);
        return load === null ? null : load - thresholds.loadPercent;
      }),
    isUnknown: (service) => service.metrics.loadPercent === null && hasLostSource(service),
  },
];

export const sharedCounterRules: readonly Rule<SharedCounter>[] = [
  { ...errorRule, isUnknown: ({ metrics }) => metrics.errorsPerSec === null },
];
