import { formatCount, formatDuration, formatRate, plural } from '../text/format.ts';
import { mayBeHigher, mayBeLower } from './aggregate.ts';
import { describeHang, describeLongJob, hangMs } from './health-rules.ts';
import { findRise, type Onset, onsetAt } from './onset.ts';
import { type Rule, type RuleContext, steadyRise } from './rule.ts';
import type { QueueRow } from './snapshot.ts';

function isUnserved({ consumers, bounds, paused, pausedWorkers }: QueueRow): boolean {
  return paused ? pausedWorkers !== undefined : consumers === 0 && !mayBeHigher(bounds?.consumers);
}

function describeUnserved({ waiting, pausedWorkers }: QueueRow): string {
  return `${plural(waiting ?? 0, 'job')} waiting, and ${pausedWorkers ?? 'no worker serves it'}`;
}

function isNothingFinishing(
  { id, lastFinishedAt, jobsPerSec, bounds }: QueueRow,
  { history, now, observedAt }: RuleContext,
): boolean {
  if (jobsPerSec) return false;
  if (lastFinishedAt !== undefined) return observedAt - lastFinishedAt >= hangMs;
  if (jobsPerSec === null || mayBeHigher(bounds?.jobsPerSec)) return false;
  return !history.trend('queue', id, 'jobsPerSec', now, hangMs / 2, 1)[0];
}

function stuck(queue: QueueRow, context: RuleContext): string | null {
  const { oldestActive, active, waiting, oldestWaitSec, paused, bounds } = queue;
  if (typeof oldestActive?.startedAt !== 'number' || mayBeLower(bounds?.oldestActive)) return null;
  const runMs = context.observedAt - oldestActive.startedAt;
  // A job that has only just come may yet be taken by a free worker.
  const holdsUpOthers = waiting && !paused && (oldestWaitSec ?? 1) >= 1;
  if (holdsUpOthers && runMs >= hangMs && isNothingFinishing(queue, context))
    return describeHang(active || 1, runMs, waiting);
  return describeLongJob(oldestActive, context);
}

function backlog(queue: QueueRow, { history, now, thresholds, raised }: RuleContext): string | null {
  const { id, waiting, paused, growthPerSec, oldestWaitSec, bounds } = queue;
  if (!waiting || isUnserved(queue)) return null;
  // The workers that are left may yet take a job that has only just come.
  if (queue.pausedWorkers && (raised || (oldestWaitSec ?? 1) >= 1)) return describeUnserved(queue);
  const state = `${paused ? 'paused with ' : ''}${formatCount(waiting)} waiting`;
  if (growthPerSec !== null && growthPerSec > 0) {
    if (raised || steadyRise(history.trend('queue', id, 'waiting', now, 24_000, 4)) >= 10) {
      return `backlog growing by ${formatRate(growthPerSec)} a second, ${state}`;
    }
  }
  if (oldestWaitSec === null || oldestWaitSec < thresholds.waitSeconds || mayBeLower(bounds?.oldestWaitSec))
    return null;
  const atLeast = bounds?.oldestWaitSec ? 'at least ' : '';
  return `the next job has waited ${atLeast}${formatDuration(oldestWaitSec * 1000)}, ${state}`;
}

/** When it began to grow, or its next job came, whichever was first. */
function backlogBegan({ id, oldestWaitSec, bounds }: QueueRow, { history, now }: RuleContext): Onset | null {
  const waiting = (from: number, to: number): number | null => history.mean('queue', id, 'waiting', from, to);
  const rise = findRise(now, waiting);
  if (!oldestWaitSec || mayBeLower(bounds?.oldestWaitSec)) return rise;
  const cameAt = now - oldestWaitSec * 1000;
  return rise && rise.at <= cameAt ? rise : { at: cameAt, isFirst: (waiting(cameAt - 30_000, cameAt - 5000) ?? 1) < 1 };
}

export const queueRules: readonly Rule<QueueRow>[] = [
  { kind: 'unreadable', check: ({ problem }) => problem ?? null },
  {
    kind: 'unserved',
    check: (queue) => (queue.waiting && isUnserved(queue) ? describeUnserved(queue) : null),
    size: ({ waiting }) => waiting ?? 0,
    // A worker that was there after both would have taken the job.
    began: ({ lastFinishedAt, oldestWaitSec }, { now, wasWell }) =>
      wasWell || lastFinishedAt === undefined || oldestWaitSec === null
        ? null
        : onsetAt(Math.max(lastFinishedAt, now - oldestWaitSec * 1000)),
    isUnknown: ({ waiting }) => waiting === null,
  },
  {
    kind: 'stuck',
    check: stuck,
    size: ({ oldestActive }, { now }) => now - (oldestActive?.startedAt ?? now),
    began: ({ oldestActive }) => onsetAt(oldestActive?.startedAt),
    isUnknown: ({ active, oldestActive, jobsPerSec }) => active !== 0 && !oldestActive && !jobsPerSec,
  },
  {
    kind: 'backlog',
    check: backlog,
    size: ({ waiting }) => waiting ?? 0,
    began: backlogBegan,
    isUnknown: ({ waiting }) => waiting === null,
  },
  {
    kind: 'failed',
    check({ failed, bounds }, { thresholds: { failedJobs } }) {
      if (failed === null || failedJobs === null || failed <= failedJobs || mayBeLower(bounds?.failed)) return null;
      return `${bounds?.failed ? 'at least ' : ''}${plural(failed, 'failed job')}, over the limit of ${formatCount(failedJobs)}`;
    },
    size: ({ failed }) => failed ?? 0,
    isUnknown: ({ failed }) => failed === null,
  },
];
