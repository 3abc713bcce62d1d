import type { Metrics } from '../../../model/metrics.ts';

/*
 * A row of the supervisor's table has no age. Its rates come from the worker's last report, however old, but its
 * CPU is measured anew every 5 s. Where the two disagree, the rates cannot be taken as current.
 */

/** Each worker's first report, made before it could take any work, reads like this. Its load is that of connecting. */
export function claimsNoWork({ jobsPerSec, notificationsPerSec, errorsPerSec }: Metrics): boolean {
  return jobsPerSec === 0 && !notificationsPerSec && !errorsPerSec;
}

/** It claims no work, yet is too young to have been measured, or has just spent more CPU than idling takes. */
export function looksNew(row: Metrics): boolean {
  return claimsNoWork(row) && (row.cpuPercent === null || row.cpuPercent > 0.5);
}

/** It claims steady work, yet used next to no CPU, where a call takes about 0.3 ms: a handler may be blocked. */
export function looksBlocked({ jobsPerSec, notificationsPerSec, cpuPercent }: Metrics): boolean {
  const perSec = (jobsPerSec ?? 0) + (notificationsPerSec ?? 0);
  return cpuPercent !== null && perSec >= 1 && cpuPercent < Math.min(0.5, perSec * 0.025);
}

/** Far more CPU than busy time: a handler may be spinning, or a new supervisor has counted a lifetime's ticks. */
export function hasExcessCpu({ cpuPercent, loadPercent }: Metrics): boolean {
  return cpuPercent !== null && loadPercent !== null && cpuPercent > loadPercent + 25;
}
