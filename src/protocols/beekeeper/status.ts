import type { Metrics } from '../../model/metrics.ts';
import { asPid } from '../../process/pid.ts';
import { asAmount, type Fields } from '../../text/wire.ts';
import { type NotificationReader, notificationReader } from './notification.ts';

/* A worker's status, as it reports it and as supervisors keep it in their table. */

export const statusMethods = {
  report: '_bkpr.supervisor.worker_status',
  exit: '_bkpr.supervisor.worker_exit',
  table: '_bkpr.supervisor.get_workers_status',
} as const;

/** How often a worker reports, and a supervisor measures CPU and memory. */
export const reportPeriodMs = 5000;
/** Every worker that is not in a long call reports within this time. */
export const roundMs = reportPeriodMs + 500;

/** What names a worker. It is all that `worker_exit` carries. */
export type WorkerIdentity = {
  readonly class: string;
  readonly host: string;
  readonly pool: string;
  readonly pid: number;
};

/** The `params` of a report. Unknown figures are left out. */
export function encodeStatus(worker: WorkerIdentity, metrics: Partial<Metrics>): Fields {
  const { memoryBytes } = metrics;
  return {
    ...worker,
    cps: metrics.jobsPerSec?.toFixed(2),
    nps: metrics.notificationsPerSec?.toFixed(2),
    err: metrics.errorsPerSec?.toFixed(2),
    load: metrics.loadPercent?.toFixed(2),
    cpu: metrics.cpuPercent?.toFixed(2),
    mem: typeof memoryBytes === 'number' ? Math.round(memoryBytes / 1024) : undefined,
    queue: [],
  };
}

/** Every field that is read, yet to be filled in. `hivetop` marks the workers of `hivetop run`. */
export function blankStatus(): Record<string, unknown> {
  const none = undefined;
  return {
    class: none,
    host: none,
    pool: none,
    pid: none,
    queue: none,
    hivetop: none,
    cps: none,
    nps: none,
    err: none,
    load: none,
  };
}

export const readStatus: NotificationReader = notificationReader(Object.keys(blankStatus()));

/** The names are as they came, not yet cleaned: a restart must send them back exactly. */
export function decodeIdentity(status: Fields): WorkerIdentity | null {
  const { class: name, host, pool } = status;
  const pid = asPid(status.pid);
  if (typeof name !== 'string' || typeof host !== 'string' || pid === null) return null;
  // Perl writes a pool id of digits as a number or as a string, as it last used it.
  const poolId = typeof pool === 'number' ? String(pool) : pool;
  return name && host && poolId && typeof poolId === 'string' ? { class: name, host, pool: poolId, pid } : null;
}

export function decodeMetrics(status: Fields): Metrics {
  const memoryKiB = asAmount(status.mem);
  const load = asAmount(status.load);
  return {
    jobsPerSec: asAmount(status.cps),
    notificationsPerSec: asAmount(status.nps),
    errorsPerSec: asAmount(status.err),
    loadPercent: load === null ? null : Math.min(100, load),
    cpuPercent: asAmount(status.cpu),
    memoryBytes: memoryKiB === null ? null : memoryKiB * 1024,
  };
}
