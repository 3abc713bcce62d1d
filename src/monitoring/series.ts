import type { SourceReading } from '../fleet/fold.ts';
import type { QueueRow, Snapshot, WorkerRow } from '../fleet/snapshot.ts';
import { findUnjudged } from '../fleet/unjudged.ts';
import { hasProcess, workerLabel } from '../fleet/workers.ts';
import type { Bound, Bounds, Counters, Metrics } from '../model/metrics.ts';
import type { Thresholds } from '../model/thresholds.ts';

/* The public names of the Prometheus metrics. They may be added to, but never renamed. */

export type Labels = Readonly<Record<string, string>>;

/** Takes one sample, unless its value is unknown. A name that ends in `_total` is a counter. */
export type Put = (name: string, help: string, labels: Labels, value: number | null | undefined) => void;

const boundNames: Readonly<Record<Bound, string>> = { atLeast: 'at_least', atMost: 'at_most', about: 'about' };

function marked(labels: Labels, bound: Bound | undefined): Labels {
  return bound ? { ...labels, bound: boundNames[bound] } : labels;
}

function scaled(value: number | null | undefined, divisor: number): number | null {
  return typeof value === 'number' ? value / divisor : null;
}

const figures = [
  ['jobsPerSec', 'jobs_per_second', 1, 'Jobs ended a second, failed attempts included.'],
  ['errorsPerSec', 'errors_per_second', 1, 'Failed attempts a second.'],
  ['notificationsPerSec', 'notifications_per_second', 1, 'Notifications handled a second.'],
  ['loadPercent', 'load_ratio', 100, 'Share of the capacity in use, from 0 to 1.'],
  ['cpuPercent', 'cpu_cores', 100, 'CPU in use, in cores.'],
  ['memoryBytes', 'memory_bytes', 1, 'Resident memory.'],
] as const;

function putFigures(put: Put, of: string, labels: Labels, metrics: Partial<Metrics>, bounds: Bounds = {}): void {
  for (const [key, name, divisor, help] of figures)
    put(`${of}_${name}`, help, marked(labels, bounds[key]), scaled(metrics[key], divisor));
}

const counts = [
  ['jobs', 'jobsPerSec', 'Jobs ended, failed attempts included.'],
  ['errors', 'errorsPerSec', 'Failed attempts.'],
  ['notifications', 'notificationsPerSec', 'Notifications handled.'],
  ['arrivals', 'arrivalsPerSec', 'Jobs put in.'],
] as const;

function putCounters(put: Put, of: string, labels: Labels, row: { counters?: Counters; bounds?: Bounds }): void {
  for (const [key, rate, help] of counts)
    put(`${of}_${key}_total`, help, marked(labels, row.bounds?.[rate]), row.counters?.[key]);
}

function putSources(put: Put, readings: readonly SourceReading[]): void {
  for (const { status, observations } of readings) {
    const { name: source, state, seenAt, searching, unreadable } = status;
    const isUp = state === 'connected';
    put('source_up', 'Whether the source answers with fresh data.', { source }, state === 'connecting' ? null : +isUp);
    for (const each of ['connecting', 'connected', 'stale', 'retrying'])
      put('source_state', 'One for the state that the source is in.', { source, state: each }, +(each === state));
    put('source_last_answer_timestamp_seconds', 'When it last answered.', { source }, scaled(seenAt, 1000));
    if (!isUp) continue;
    put('source_complete', 'Whether all of it has been read.', { source }, +(!searching && unreadable.length === 0));
    for (const observation of observations) {
      const labels = { source, system: observation.system.id };
      putFigures(put, 'system', labels, observation.totals ?? {}, observation.bounds);
      putCounters(put, 'system', labels, observation);
      for (const row of observation.services ?? []) putCounters(put, 'service', { ...labels, service: row.name }, row);
    }
  }
}

function putServices(put: Put, { services }: Snapshot): void {
  for (const { name, stale, metrics, bounds, workerCount, expectedWorkers, queued } of services) {
    if (stale) continue;
    const labels = { service: name };
    put('service_workers', 'Workers that have a process.', marked(labels, bounds.workers), workerCount);
    put('service_expected_workers', 'Workers that are configured.', labels, expectedWorkers);
    put('service_waiting_jobs', 'Jobs waiting in its queues.', marked(labels, bounds.queued), queued);
    putFigures(put, 'service', labels, metrics, bounds);
  }
}

function putQueue(put: Put, row: QueueRow, now: number): void {
  const { origin, bounds = {}, oldestActive, paused } = row;
  const labels = { source: origin.source, system: origin.observation.system.id, queue: row.name };
  for (const state of ['waiting', 'active', 'delayed', 'failed'] as const)
    put(`queue_${state}_jobs`, `Jobs that are ${state}.`, marked(labels, bounds[state]), row[state]);
  const runningMs = oldestActive?.startedAt ? now - oldestActive.startedAt : null;
  const gauges = [
    ['consumers', 'consumers', 'Workers that take jobs from it.', row.consumers],
    ['oldestWaitSec', 'oldest_wait_seconds', 'How long its next job has waited.', row.oldestWaitSec],
    ['oldestActive', 'oldest_active_seconds', 'How long its oldest active job has run.', scaled(runningMs, 1000)],
    ['arrivalsPerSec', 'arrivals_per_second', 'Jobs put in a second.', row.arrivalsPerSec],
  ] as const;
  for (const [key, name, help, value] of gauges) put(`queue_${name}`, help, marked(labels, bounds[key]), value);
  put('queue_paused', 'Whether it is paused.', labels, paused === null ? null : +paused);
  putFigures(put, 'queue', labels, row, bounds);
  putCounters(put, 'queue', labels, row);
}

function putWorker(put: Put, row: WorkerRow): void {
  const labels = { service: row.service, worker: workerLabel(row) };
  put('worker_state', 'One for the state that the worker is in.', { ...labels, state: row.state }, 1);
  if (!hasProcess(row)) return;
  put('worker_start_time_seconds', 'When it started.', labels, scaled(row.startedAt, 1000));
  put('worker_active_jobs', 'Jobs in hand.', labels, row.busy);
  putFigures(put, 'worker', labels, row.metrics, row.bounds);
  putCounters(put, 'worker', labels, row.parts.find(({ worker }) => worker.counters)?.worker ?? {});
}

function putFindings(put: Put, snapshot: Snapshot, thresholds: Thresholds): void {
  for (const { kind, scope, subject, since } of snapshot.findings) {
    put('finding', 'One for each finding that holds.', { kind, scope, subject }, 1);
    put('finding_start_time_seconds', 'When it began, or was first seen.', { kind, scope, subject }, since / 1000);
  }
  for (const { scope, subjects, blocking } of findUnjudged(snapshot, thresholds)) {
    for (const subject of blocking ? subjects : [])
      put('unjudged', 'One where trouble is feared but cannot be judged.', { scope, subject }, 1);
  }
}

export type SeriesOptions = { readonly thresholds: Thresholds; readonly byWorker: boolean };

/** Gives `put` every sample of one moment. What is stale is left out, like what is unknown. */
export function putSeries(
  put: Put,
  snapshot: Snapshot,
  readings: readonly SourceReading[],
  options: SeriesOptions,
): void {
  putSources(put, readings);
  putServices(put, snapshot);
  for (const queue of snapshot.queues) if (!queue.origin.stale) putQueue(put, queue, snapshot.time);
  if (options.byWorker) for (const worker of snapshot.workers) if (!worker.stale) putWorker(put, worker);
  putFindings(put, snapshot, options.thresholds);
}
