import { errorRatio } from '../model/metrics.ts';
import { formatDuration, formatPercent, formatRate } from '../text/format.ts';
import { mayBeHigher, mayBeLower } from './aggregate.ts';
import type { Subject, TrendName } from './history.ts';
import { findOnset, latestOnset } from './onset.ts';
import { type Rule, type RuleContext, reaches, steadyRise } from './rule.ts';
import type { ServiceRow, SharedCounter } from './snapshot.ts';

function qualifier(mayBeLess: boolean, mayBeMore: boolean): string {
  return mayBeLess ? (mayBeMore ? 'about ' : 'up to ') : mayBeMore ? 'at least ' : '';
}

function trendOf(row: ServiceRow | SharedCounter): [Subject, string] {
  return 'id' in row ? ['system', row.id] : ['service', row.name];
}

/** The figure that the phrase names went up at each step of the last minute, by half in all, and has not fallen since. */
function areErrorsRising(
  row: ServiceRow | SharedCounter,
  ratio: number | null,
  { history, now }: RuleContext,
): boolean {
  const trend = (name: TrendName): (number | null)[] => history.trend(...trendOf(row), name, now, 60_000, 5);
  const jobs = ratio === null ? [] : trend('jobsPerSec');
  const steps = trend('errorsPerSec').map((errors, at) =>
    errors === null || ratio === null ? errors : jobs[at] ? errors / Math.max(errors, jobs[at]) : null,
  );
  const [gain, last] = [steadyRise(steps), steps.at(-1) ?? 0];
  const isEven = steps.every((value, at) => at === 0 || (value ?? 0) - (steps[at - 1] ?? 0) >= gain / 8);
  return gain > 0 && gain >= last / 3 && isEven && (ratio ?? row.metrics.errorsPerSec ?? 0) >= last;
}

/** Where errors are few, a moment without them is chance. They have stopped once this many have failed to come. */
const tellingErrors = 12;
const longestLullMs = 60_000;

/** The share that failed over a span that is long enough to tell, if that is still too high. */
function errorsThroughLull(row: ServiceRow | SharedCounter, context: RuleContext): string | null {
  const { history, now, thresholds } = context;
  const mean = (name: TrendName, spanMs: number): number | null =>
    history.mean(...trendOf(row), name, now - spanMs, now);
  const spanMs = Math.min(longestLullMs, (1000 * tellingErrors) / (mean('errorsPerSec', longestLullMs) ?? 0));
  if (spanMs < 5000) return null;
  const ratio = errorRatio({
    ...row.metrics,
    jobsPerSec: mean('jobsPerSec', spanMs),
    errorsPerSec: mean('errorsPerSec', spanMs),
  });
  if (ratio === null || !reaches(ratio * 100, thresholds.errorPercent, context)) return null;
  return `${describeShare(ratio, row)} of jobs failed in the last ${formatDuration(spanMs)}`;
}

function describeShare(ratio: number, { bounds }: ServiceRow | SharedCounter): string {
  const mayBeLess = mayBeLower(bounds.errorsPerSec) || mayBeHigher(bounds.jobsPerSec);
  const mayBeMore = mayBeHigher(bounds.errorsPerSec) || mayBeLower(bounds.jobsPerSec);
  return qualifier(mayBeLess, mayBeMore) + formatPercent(ratio * 100);
}

function errors(row: ServiceRow | SharedCounter, context: RuleContext): string | null {
  const { metrics, bounds } = row;
  if (metrics.errorsPerSec === null) return null;
  const ratio = errorRatio(metrics);
  const isTooHigh = (share: number): boolean => reaches(share * 100, context.thresholds.errorPercent, context);
  if (metrics.errorsPerSec === 0 || (ratio !== null && !isTooHigh(ratio)))
    return context.raised ? errorsThroughLull(row, context) : null;
  const rising = areErrorsRising(row, ratio, context) ? ', and rising' : '';
  if (ratio !== null) return `${describeShare(ratio, row)} of jobs failing${rising}`;
  const shared = 'sharedMetrics' in row ? row.sharedMetrics : null;
  // All of these errors may be another service's.
  if (shared && bounds.errorsPerSec === 'atMost') return null;
  const leastRatio = shared && errorRatio({ ...shared, errorsPerSec: metrics.errorsPerSec });
  if (leastRatio && isTooHigh(leastRatio))
    return `at least ${formatPercent(leastRatio * 100)} of jobs failing${rising}`;
  const bound = qualifier(mayBeLower(bounds.errorsPerSec), mayBeHigher(bounds.errorsPerSec));
  return `${bound}${formatRate(metrics.errorsPerSec)} errors a second${rising}`;
}

export const errorRule: Rule<ServiceRow | SharedCounter> = {
  kind: 'errors',
  check: errors,
  // By the share that fails, and among equals by how many.
  size: ({ metrics }) => Math.round(100 * (errorRatio(metrics) ?? 0)) + 1 - 1 / (1 + (metrics.errorsPerSec ?? 0)),
  began(row, { history, now, thresholds }) {
    const [subject, key] = trendOf(row);
    const onset = findOnset(now, (from, to) => {
      const errors = history.mean(subject, key, 'errorsPerSec', from, to);
      if (errors === null) return null;
      const jobs = history.mean(subject, key, 'jobsPerSec', from, to) ?? row.metrics.jobsPerSec ?? 0;
      const excess = errors - (jobs * thresholds.errorPercent) / 100;
      // A lower bound cannot show that all was well.
      return excess <= 0 && history.isPartial(subject, key, 'errorsPerSec', from, to) ? null : excess;
    });
    const errorsIn = (from: number, to: number): number | null => history.mean(subject, key, 'errorsPerSec', from, to);
    return onset.isFirst ? onset : latestOnset(onset.at, history.startedAt ?? now, errorsIn);
  },
};
