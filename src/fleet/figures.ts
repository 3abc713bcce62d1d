import type { Bound, Bounds, MetricName, Metrics } from '../model/metrics.ts';
import { formatBytes, formatPercent, formatRate } from '../text/format.ts';

const formats: Readonly<Record<MetricName, (value: number | null) => string>> = {
  jobsPerSec: formatRate,
  notificationsPerSec: formatRate,
  errorsPerSec: formatRate,
  loadPercent: formatPercent,
  cpuPercent: formatPercent,
  memoryBytes: formatBytes,
};

export const metricTitles: Readonly<Record<MetricName, string>> = {
  jobsPerSec: 'JOBS/s',
  notificationsPerSec: 'NOTIF/s',
  errorsPerSec: 'ERR/s',
  loadPercent: 'LOAD',
  cpuPercent: 'CPU',
  memoryBytes: 'MEM',
};

const marks = { atLeast: '≥', atMost: '≤', about: '~' } as const;

/** The `text` of a figure, marked when the figure is only a bound. */
export function formatBound(text: string, value: number | null, bound: Bound | undefined): string {
  return value === null || bound === undefined || (value === 0 && bound === 'atMost') ? text : `${marks[bound]}${text}`;
}

/** A metric as the screen and the commands show it, marked when it is only a bound. */
export function formatMetric(name: MetricName, metrics: Partial<Metrics>, bounds: Bounds = {}): string {
  const value = metrics[name] ?? null;
  const bound = bounds[name];
  const text = formats[name](value);
  // "<1%" is a bound already.
  if (bound && text.startsWith('<')) return bound === 'atMost' ? text : `${marks[bound]}${formats[name](0)}`;
  return formatBound(text, value, bound);
}
