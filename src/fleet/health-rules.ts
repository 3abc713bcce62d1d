import { errorRatio } from '../model/metrics.ts';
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
import type { History } from './history.ts';
import type { Finding, QueueRow, ServiceRow, SharedCounter, WorkerRow } from './snapshot.ts';
import { workerLabel } from './workers.ts';

export type RuleContext = {
  readonly now: number;
  readonly thresholds: Thresholds;
  readonly history: History;
  /** The finding is already raised. It then clears at a lower mark, so that it does not flicker. */
  readonly raised: boolean;
};

/** Gives the trouble as a phrase that follows the row's name, or null. */
export type Rule<Row> = { readonly kind: Finding['kind']; check(row: Row, context: RuleContext): string | null };

const crashWindowMs = 300_000;
const leastCalmMs = 60_000;
const mebibyte = 1024 * 1024;

function reaches(value: number, threshold: number, { raised }: RuleContext): boolean {
  return value > 0 && value >= threshold * (raised ? 0.8 : 1);
}

/** How much a trend gained, if it is known throughout and rose at every step. */
function steadyRise(trend: readonly (number | null)[]): number {
  const rises = trend.every((value, at) => value !== null && (at === 0 || value > (trend[at - 1] ?? value)));
  return rises ? (trend.at(-1) ?? 0) - (trend[0] ?? 0) : 0;
}

function lastFailure({ unsettled, crashes }: ServiceRow): string {
  const reason = unsettled.find((row) => row.state === 'failed')?.reason ?? crashes.at(-1)?.reason;
  return reason ? ` (${reason})` : '';
}

function errors({ metrics, bounds, name }: ServiceRow | SharedCounter, context: RuleContext): string | null {
  if (!metrics.errorsPerSec) return null;
  const ratio = errorRatio(metrics);
  if (ratio !== null && !reaches(ratio * 100, context.thresholds.errorPercent, context)) return null;
  const [earlier] = context.history.trend('service', name, 'errorsPerSec', context.now, 60_000, 2);
  const rising = typeof earlier === 'number' && metrics.errorsPerSec > earlier * 1.5 ? ', and rising' : '';
  const upTo = bounds.errorsPerSec === 'atMost' || bounds.errorsPerSec === 'about' ? 'up to ' : '';
  if (ratio === null) return `${upTo}${formatRate(metrics.errorsPerSec)} errors a second${rising}`;
  return `${upTo}${formatPercent(ratio * 100)} of jobs failing${rising}`;
}

function memory({ workers, name }: ServiceRow, { history, now, thresholds }: RuleContext): string | null {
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
      return service.workerCount === 0 && wanted ? `no worker is running${lastFailure(service)}` : null;
    },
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
  },
  { kind: 'errors', check: errors },
  {
    kind: 'stuck',
    check({ unsettled }) {
      const stuck = unsettled.filter((row) => row.state === 'stuck');
      if (stuck.length === 0) return null;
      const reason = stuck.length === 1 && stuck[0]?.reason ? ` (${stuck[0].reason})` : '';
      return `${plural(stuck.length, 'worker')} stuck: ${formatList(stuck.map(workerLabel), 3)}${reason}`;
    },
  },
  {
    kind: 'short',
    check(service) {
      const { workerCount, unsettled } = service;
      const wanted =
        service.expectedWorkers ?? (workerCount ?? 0) + unsettled.filter((row) => row.state === 'failed').length;
      if (!workerCount || workerCount >= wanted || unsettled.some((row) => row.stale)) return null;
      return `only ${workerCount} of ${plural(wanted, 'worker')} running${lastFailure(service)}`;
    },
  },
  { kind: 'memory', check: memory },
  {
    kind: 'busy',
    check({ name, metrics }, context) {
      // Some systems only sample who is busy, so one reading says little.
      const [recent] = context.history.trend('service', name, 'loadPercent', context.now, 10_000, 1);
      const load = Math.min(metrics.loadPercent ?? 0, recent ?? Number.POSITIVE_INFINITY);
      return reaches(load, context.thresholds.loadPercent, context)
        ? `saturated, load is ${formatPercent(metrics.loadPercent)}`
        : null;
    },
  },
];

export const sharedCounterRules: readonly Rule<SharedCounter>[] = [{ kind: 'errors', check: errors }];

export const queueRules: readonly Rule<QueueRow>[] = [
  { kind: 'unreadable', check: ({ problem }) => problem ?? null },
  {
    kind: 'unserved',
    check: ({ waiting, consumers, paused }) =>
      waiting && consumers === 0 && !paused ? `${plural(waiting, 'job')} waiting, and no worker serves it` : null,
  },
  {
    kind: 'backlog',
    check({ id, waiting, consumers, paused, growthPerSec, oldestWaitSec }, { history, now, thresholds, raised }) {
      if (!waiting || (consumers === 0 && !paused)) return null;
      const state = `${paused ? 'paused with ' : ''}${formatCount(waiting)} waiting`;
      if (growthPerSec !== null && growthPerSec > 0) {
        if (raised || steadyRise(history.trend('queue', id, 'waiting', now, 24_000, 4)) >= 10) {
          return `backlog growing by ${formatRate(growthPerSec)} a second, ${state}`;
        }
      }
      if (oldestWaitSec === null || oldestWaitSec < thresholds.waitSeconds) return null;
      return `the next job has waited ${formatDuration(oldestWaitSec * 1000)}, ${state}`;
    },
  },
];
