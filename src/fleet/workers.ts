import { getOrAdd } from '../collections.ts';
import { isUsage, type Metrics, metricNames, noBounds } from '../model/metrics.ts';
import type { WorkerObservation, WorkerState } from '../model/observation.ts';
import type { IdOf } from './row-ids.ts';
import type { Origin, WorkerPart, WorkerRow } from './snapshot.ts';

/** Start times are rounded, and pass through two clocks. */
export const startSlackMs = 2000;

/** In a merged row the first of these that any system reports wins. */
const stateOrder: readonly WorkerState[] = ['failed', 'stopped', 'draining', 'stuck', 'starting', 'running'];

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
  const [a, b] = [first.origin.observation.system, part.origin.observation.system];
  const isChild = first.worker.pid !== part.worker.pid;
  if (isChild && b.role !== 'jobs') return false;
  // One system heard through two brokers.
  if (first.worker.startedAt === null || part.worker.startedAt === null) return !isChild && a.name === b.name;
  const lagMs = part.worker.startedAt - first.worker.startedAt;
  return (
    lagMs >= -(a.processMatch?.startLagMs ?? a.bootMs ?? startSlackMs) &&
    (isChild || lagMs <= (b.processMatch?.startLagMs ?? b.bootMs ?? startSlackMs))
  );
}

function placeOf({ host, pool }: WorkerObservation): string {
  return `${host}\n${pool}`;
}

/** The pools that some source hears for itself. */
function firstHandPlaces(origins: readonly Origin[]): Set<string> {
  const fresh = origins.length > 1 ? origins.filter((origin) => !origin.stale) : [];
  return new Set(
    fresh.flatMap(({ observation }) =>
      observation.workers.filter((worker) => !worker.secondHand && !worker.indirect).map(placeOf),
    ),
  );
}

/** Groups the reports that describe one process. Keepers come first in each group. */
function groupParts(origins: readonly Origin[]): WorkerPart[][] {
  const groups: WorkerPart[][] = [];
  const byProcess = new Map<string, WorkerPart[][]>();
  const keepersFirst = origins.toSorted(
    (a, b) => Number(a.observation.system.role === 'jobs') - Number(b.observation.system.role === 'jobs'),
  );
  const firstHand = firstHandPlaces(origins);
  for (const origin of keepersFirst) {
    for (const worker of origin.observation.workers) {
      if ((worker.secondHand || worker.indirect) && firstHand.has(placeOf(worker))) continue;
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
      for (const pid of [worker.pid, ...(worker.identities?.map(({ pid }) => pid) ?? worker.childPids ?? [])]) {
        getOrAdd(byProcess, `${worker.host}:${pid}`, () => []).push(group);
      }
    }
  }
  return groups;
}

function filledIn(metrics: Partial<Metrics>): Metrics {
  if (metricNames.every((name) => metrics[name] !== undefined)) return metrics as Metrics;
  // Spelled out, so that thousands of rows share one shape.
  return {
    jobsPerSec: metrics.jobsPerSec ?? null,
    notificationsPerSec: metrics.notificationsPerSec ?? null,
    errorsPerSec: metrics.errorsPerSec ?? null,
    loadPercent: metrics.loadPercent ?? null,
    cpuPercent: metrics.cpuPercent ?? null,
    memoryBytes: metrics.memoryBytes ?? null,
  };
}

function rowFor(id: string, parts: readonly WorkerPart[], { origin, worker }: WorkerPart): WorkerRow {
  return {
    id,
    service: worker.service,
    host: worker.host,
    pool: worker.pool,
    pid: worker.pid,
    startedAt: worker.startedAt,
    state: worker.state,
    reason: worker.reason ?? null,
    stale: origin.stale,
    seenAt: worker.seenAt ?? origin.seenAt,
    metrics: filledIn(worker.metrics),
    bounds: worker.bounds ?? noBounds,
    busy: worker.busy ?? null,
    jobs: worker.jobs ?? noJobs,
    parts,
  };
}

/** The keeper names the row and is trusted for what the operating system measures; the job system for the rest. */
function overlay(keeper: WorkerRow, other: WorkerRow): WorkerRow {
  const { id, service, host, pool, pid, startedAt } = keeper;
  if (keeper.stale !== other.stale)
    return keeper.stale ? { ...other, id, service, host, pool, pid, startedAt } : keeper;
  const metrics = { ...keeper.metrics };
  const bounds = { ...keeper.bounds };
  for (const name of metricNames) {
    if (other.metrics[name] === null || (isUsage(name) && metrics[name] !== null)) continue;
    metrics[name] = other.metrics[name];
    if (other.bounds[name]) bounds[name] = other.bounds[name];
    else delete bounds[name];
  }
  const { state, reason } = stateOrder.indexOf(other.state) < stateOrder.indexOf(keeper.state) ? other : keeper;
  const seenAt = Math.max(keeper.seenAt, other.seenAt);
  const jobs = other.jobs === noJobs ? keeper.jobs : other.jobs;
  return { ...keeper, state, reason, seenAt, metrics, bounds, busy: other.busy ?? keeper.busy, jobs };
}

/** One row for each process: the same host and pid, and a start time that agrees. */
export function mergeWorkers(origins: readonly Origin[], idOf: IdOf): WorkerRow[] {
  return groupParts(origins).map((parts) => {
    const keeper = parts[0] as WorkerPart;
    const id = idOf(keeper.origin, keeper.worker.id);
    if (parts.length === 1) return rowFor(id, parts, keeper);
    return parts.map((part) => rowFor(id, parts, part)).reduce(overlay);
  });
}
