import type { Finding, QueueRow, Snapshot, SourceStatus } from '../fleet/snapshot.ts';
import { workerLabel } from '../fleet/workers.ts';
import type { Metrics } from '../model/metrics.ts';
import { isoTime } from './output.ts';

/* The public JSON. Fields may be added, but never renamed or removed. */

/** Six digits hide the dust of floating-point sums, and never turn a small rate into zero. */
function tidy(value: number | null): number | null {
  // Most figures come with two decimals at most, and need no costly trip through text.
  return value === null || Math.round(value * 100) / 100 === value ? value : Number(value.toPrecision(6));
}

function metricsJson(metrics: Metrics): Metrics {
  return {
    jobsPerSec: tidy(metrics.jobsPerSec),
    notificationsPerSec: tidy(metrics.notificationsPerSec),
    errorsPerSec: tidy(metrics.errorsPerSec),
    loadPercent: tidy(metrics.loadPercent),
    cpuPercent: tidy(metrics.cpuPercent),
    memoryBytes: tidy(metrics.memoryBytes),
  };
}

export function sourceJson({ name, kind, state, error, notices, searching }: SourceStatus): object {
  return { name, kind, state, error, notices, searching };
}

export function findingJson({ kind, scope, subject, text, since, onset, unknown }: Finding): object {
  return {
    kind,
    scope,
    subject,
    text,
    since: onset === 'unknown' ? null : isoTime(since),
    ...(onset === 'orEarlier' && { orEarlier: true }),
    ...(unknown && { unknown }),
  };
}

export function queueJson(row: QueueRow): object {
  const { name, waiting, active, delayed, failed, paused, consumers, oldestActive, origin } = row;
  return {
    name,
    waiting,
    active,
    delayed,
    failed,
    oldestWaitSec: tidy(row.oldestWaitSec),
    paused,
    jobsPerSec: tidy(row.jobsPerSec),
    errorsPerSec: tidy(row.errorsPerSec),
    arrivalsPerSec: tidy(row.arrivalsPerSec ?? null),
    consumers,
    oldestActive: oldestActive ? { ...oldestActive, startedAt: isoTime(oldestActive.startedAt) } : null,
    bounds: row.bounds ?? {},
    problem: row.problem ?? null,
    system: origin.observation.system.name,
    source: origin.source,
    stale: origin.stale,
    facts: row.facts ?? {},
  };
}

export function fleetJson({
  time,
  sources,
  origins,
  services,
  workers,
  queues,
  totals,
  findings,
  jobClasses,
}: Snapshot): object {
  return {
    time: isoTime(time),
    sources: sources.map(sourceJson),
    systems: origins.map(({ source, observation }) => ({
      name: observation.system.name,
      source,
      facts: observation.facts ?? {},
      unknown: observation.unknown ?? {},
    })),
    totals: { workers: totals.workers, queued: totals.queued, ...metricsJson(totals.metrics), bounds: totals.bounds },
    services: services.map((row) => ({
      name: row.name,
      workers: row.workerCount,
      expectedWorkers: row.expectedWorkers,
      state: row.state,
      ...metricsJson(row.metrics),
      bounds: row.bounds,
      queued: row.queued,
      facts: row.facts,
    })),
    workers: workers.map((row) => ({
      service: row.service,
      host: row.host,
      pool: row.pool,
      pid: row.pid,
      name: workerLabel(row),
      state: row.stale ? 'stale' : row.state,
      reason: row.reason,
      startedAt: isoTime(row.startedAt),
      ...metricsJson(row.metrics),
      bounds: row.bounds,
      busy: row.busy,
      facts: Object.assign({}, ...row.parts.map((part) => part.worker.facts)),
      systems: row.parts.map((part) => part.origin.observation.system.name),
    })),
    queues: queues.map(queueJson),
    jobClasses,
    findings: findings.map(findingJson),
  };
}
