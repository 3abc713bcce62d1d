import { getOrAdd } from '../collections.ts';
import type { WorkerReport, WorkerState } from '../sources/report.ts';
import { type Bounds, isUsage, type MetricName, metricNames, unknownMetrics } from './metrics.ts';
import type { Origin, WorkerPart, WorkerRow } from './snapshot.ts';

/** Start times are rounded, and pass through two clocks. */
export const startSlackMs = 2000;

/** In a merged row the first of these that any system reports wins. */
const stateOrder: readonly WorkerState[] = ['failed', 'stopped', 'draining', 'stuck', 'starting', 'running'];

const noBounds: Bounds = {};
const noJobs: readonly never[] = [];

export function hasProcess({ state }: { readonly state: WorkerState }): boolean {
  return state !== 'stopped' && state !== 'failed';
}

/** "app-1:4112", or the best name there is. */
export function workerLabel({ host, pid, parts }: WorkerRow): string {
  return pid === null ? (parts[0]?.worker.label ?? parts[0]?.worker.id ?? '') : `${host ?? '?'}:${pid}`;
}

function isSameProcess(known: readonly WorkerPart[], part: WorkerPart): boolean {
  const [first] = known;
  if (!first || known.some(({ origin }) => origin === part.origin)) return false;
  const [a, b] = [first.origin.report.system, part.origin.report.system];
  const isChild = first.worker.pid !== part.worker.pid;
  if (isChild && b.role !== 'jobs') return false;
  // One system heard through two brokers.
  if (first.worker.startedAt === null || part.worker.startedAt === null) return !isChild && a.name === b.name;
  const lagMs = part.worker.startedAt - first.worker.startedAt;
  return lagMs >= -(a.bootMs ?? startSlackMs) && (isChild || lagMs <= (b.bootMs ?? startSlackMs));
}

function placeOf({ host, pool }: WorkerReport): string {
  return `${host}\n${pool}`;
}

/** The pools that some source hears for itself. */
function firstHandPlaces(origins: readonly Origin[]): Set<string> {
  const fresh = origins.length > 1 ? origins.filter((origin) => !origin.stale) : [];
  return new Set(fresh.flatMap(({ report }) => report.workers.filter((worker) => !worker.secondHand).map(placeOf)));
}

/** Groups the reports that describe one process. Keepers come first in each group. */
function groupParts(origins: readonly Origin[]): WorkerPart[][] {
  const groups: WorkerPart[][] = [];
  const byProcess = new Map<string, WorkerPart[][]>();
  const keepersFirst = origins.toSorted(
    (a, b) => Number(a.report.system.role === 'jobs') - Number(b.report.system.role === 'jobs'),
  );
  const firstHand = firstHandPlaces(origins);
  for (const origin of keepersFirst) {
    for (const worker of origin.report.workers) {
      if (worker.secondHand && firstHand.has(placeOf(worker))) continue;
      const part = { origin, worker };
      const mergeable = origins.length > 1 && worker.host !== null && worker.pid !== null;
      const known =
        mergeable && byProcess.get(`${worker.host}:${worker.pid}`)?.find((group) => isSameProcess(group, part));
      if (known) {
        known.push(part);
        continue;
      }
      const group = [part];
      groups.push(group);
      if (!mergeable) continue;
      for (const pid of [worker.pid, ...(worker.childPids ?? [])]) {
        getOrAdd(byProcess, `${worker.host}:${pid}`, () => []).push(group);
      }
    }
  }
  return groups;
}

/** Keepers are trusted first for what the operating system measures, job systems for the rest. */
function mergeMetrics(parts: readonly WorkerPart[]): Pick<WorkerRow, 'metrics' | 'bounds'> {
  const metrics: Record<MetricName, number | null> = { ...unknownMetrics };
  let bounds = noBounds;
  for (const name of metricNames) {
    const knows = ({ worker }: WorkerPart): boolean => typeof worker.metrics[name] === 'number';
    const part = isUsage(name) ? parts.find(knows) : parts.findLast(knows);
    metrics[name] = part?.worker.metrics[name] ?? null;
    if (part?.worker.bounds?.[name]) bounds = { ...bounds, [name]: part.worker.bounds[name] };
  }
  return { metrics, bounds };
}

function toRow(parts: readonly WorkerPart[]): WorkerRow {
  const { origin, worker } = parts[0] as WorkerPart;
  const fresh = parts.filter((part) => !part.origin.stale);
  const trusted = fresh.length > 0 ? fresh : parts;
  const worst = trusted.reduce((a, b) =>
    stateOrder.indexOf(b.worker.state) < stateOrder.indexOf(a.worker.state) ? b : a,
  );
  const { metrics, bounds } = mergeMetrics(trusted);
  return {
    id: `${origin.key} ${worker.id}`,
    service: worker.service,
    host: worker.host,
    pool: worker.pool,
    pid: worker.pid,
    startedAt: worker.startedAt,
    state: worst.worker.state,
    reason: worst.worker.reason ?? null,
    stale: fresh.length === 0,
    seenAt: trusted.reduce((latest, part) => Math.max(latest, part.worker.seenAt ?? part.origin.seenAt), 0),
    metrics,
    bounds,
    busy: trusted.findLast((part) => part.worker.busy !== undefined)?.worker.busy ?? null,
    jobs: trusted.findLast((part) => part.worker.jobs)?.worker.jobs ?? noJobs,
    parts,
  };
}

/** One row for each process: the same host and pid, and a start time that agrees. */
export function mergeWorkers(origins: readonly Origin[]): WorkerRow[] {
  return groupParts(origins).map(toRow);
}
