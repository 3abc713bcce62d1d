import type { Figures } from '../../fleet/aggregate.ts';
import { errorRatio, type MetricName } from '../../model/metrics.ts';
import { formatClock, formatRate, unknown } from '../../text/format.ts';

export const metricLabels: Readonly<Record<MetricName, string>> = {
  jobsPerSec: 'Jobs/s',
  notificationsPerSec: 'Notifications/s',
  errorsPerSec: 'Errors/s',
  loadPercent: 'Load',
  cpuPercent: 'CPU',
  memoryBytes: 'Memory',
};

/** It is only as exact as the two rates that it comes from. */
export function formatErrorRatio({ metrics, bounds }: Figures): string {
  const ratio = errorRatio(metrics);
  if (ratio === null) return unknown;
  return `${bounds.jobsPerSec || bounds.errorsPerSec ? '~' : ''}${formatRate(ratio * 100)}%`;
}

/** A duration in its largest unit only: "47s", "5m". */
export function formatAge(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 100) return `${seconds}s`;
  if (seconds < 6000) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

/** "5m ago", or "in 30s". */
export function formatWhen(time: number | null, now: number): string {
  if (time === null) return unknown;
  return time > now + 1000 ? `in ${formatAge(time - now)}` : `${formatAge(now - time)} ago`;
}

/** Local date and time: "2027-01-02 03:07:42". */
export function formatDate(time: number): string {
  const date = new Date(time);
  const [month, day] = [date.getMonth() + 1, date.getDate()].map((part) => String(part).padStart(2, '0'));
  return `${date.getFullYear()}-${month}-${day} ${formatClock(time)}`;
}
