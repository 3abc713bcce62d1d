import { getOrAdd, groupBy, isSameList, sumKnown } from '../collections.ts';
import { isUsage, type Metrics, metricNames, noBounds } from '../model/metrics.ts';
import type { WorkerState } from '../model/observation.ts';
import { groupFigures } from './aggregate.ts';
import { type MatchedWorker, matchWorkers } from './identities.ts';
import type { ObservedSystem, WorkerPart, WorkerRow } from './snapshot.ts';
import { hasProcess } from './workers.ts';

/** In a merged row the first of these that any system reports wins. */
const stateOrder: readonly WorkerState[] = ['failed', 'stopped', 'draining', 'stuck', 'starting', 'running'];

const noJobs: readonly never[] = [];

/** Null, which means live, is later than any time. */
export function lastSeen(rows: readonly { readonly seenAt: number | null }[]): number | null {
  let latest = 0;
  for (const { seenAt } of rows) {
    if (seenAt === null) return null;
    latest = Math.max(latest, seenAt);
  }
  return latest;
}

/** How many workers a row stands for: more than one where its system lists only their supervisor. */
export function processCount(row: WorkerRow): number {
  if (!hasProcess(row)) return 0;
  return row.parts.findLast(({ worker }) => worker.workerCount !== undefined)?.worker.workerCount ?? 1;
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
    parentId: null,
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

/** Several processes of one system in one worker. It serves while any of them does, but one that is stuck shows. */
function combine(rows: readonly WorkerRow[]): WorkerRow {
  const best = rows.reduce((a, b) => (stateOrder.indexOf(b.state) > stateOrder.indexOf(a.state) ? b : a));
  if (rows.length === 1) return best;
  return {
    ...(rows.find(({ state }) => state === 'stuck') ?? best),
    ...groupFigures(rows),
    busy: sumKnown(rows.map((row) => row.busy)),
    jobs: rows.flatMap((row) => row.jobs),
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
  const jobs = other.jobs === noJobs ? keeper.jobs : other.jobs;
  const busy = other.busy ?? keeper.busy;
  return { ...keeper, state, reason, seenAt: lastSeen([keeper, other]), metrics, bounds, busy, jobs };
}

function mergeParts(id: string, parts: MatchedWorker['parts']): WorkerRow {
  if (parts.length === 1) return rowFor(id, parts, parts[0]);
  const bySystem = [...groupBy(parts, (part) => part.origin).values()];
  return bySystem.map((own) => combine(own.map((part) => rowFor(id, parts, part)))).reduce(overlay);
}

/** A parent's figures include its children's. With theirs taken off, any rows can be added up. */
function withoutChildren(parent: WorkerRow, children: readonly WorkerRow[]): WorkerRow {
  const theirs = groupFigures(children.filter((child) => child.stale === parent.stale)).metrics;
  const metrics = { ...parent.metrics };
  for (const name of metricNames) {
    const own = metrics[name];
    if (own !== null && name !== 'loadPercent') metrics[name] = Math.max(0, own - (theirs[name] ?? 0));
  }
  return { ...parent, metrics };
}

function isSamePart(a: WorkerPart, b: WorkerPart): boolean {
  return a.worker === b.worker && a.origin === b.origin;
}

const noRows = (): Map<string, WorkerRow> => new Map();

/** Makes one row for each worker. A row whose observations have not changed stays the very same object. */
export class WorkerRows {
  /** By the key of the system that names the row, and the worker's id there. */
  readonly #rows = new Map<string, Map<string, WorkerRow>>();

  merge(systems: readonly ObservedSystem[]): WorkerRow[] {
    this.#forgetDeparted(systems);
    const [only, ...others] = systems.filter(({ observation }) => observation.workers.length > 0);
    if (only && others.length === 0 && !only.observation.workers.some((one) => one.identities || one.parentId)) {
      const rows: WorkerRow[] = [];
      for (const worker of only.observation.workers) rows.push(this.#rowOf([{ origin: only.origin, worker }]));
      return rows;
    }
    const workers = matchWorkers(systems);
    const childrenOf = groupBy(workers, (worker) => worker.parent);
    const rowOf = ({ parts }: MatchedWorker): WorkerRow => this.#rowOf(parts);
    return workers.map((worker) => {
      const children = childrenOf.get(worker);
      const row = children ? withoutChildren(rowOf(worker), children.map(rowOf)) : rowOf(worker);
      return worker.parent ? { ...row, parentId: rowOf(worker.parent).id } : row;
    });
  }

  #rowOf(parts: MatchedWorker['parts']): WorkerRow {
    const { origin, worker } = parts[0];
    const rows = getOrAdd(this.#rows, origin.key, noRows);
    const earlier = rows.get(worker.id);
    if (earlier && isSameList(earlier.parts, parts, isSamePart)) return earlier;
    // A new string of the same text would be hashed again by each map that it is looked up in.
    const row = mergeParts(earlier?.id ?? `${origin.key} ${worker.id}`, parts);
    rows.set(worker.id, row);
    return row;
  }

  #forgetDeparted(systems: readonly ObservedSystem[]): void {
    for (const [key, rows] of this.#rows) {
      const workers = systems.find(({ origin }) => origin.key === key)?.observation.workers ?? [];
      if (rows.size <= workers.length * 1.25) continue;
      const present = new Set(workers.map(({ id }) => id));
      for (const id of rows.keys()) if (!present.has(id)) rows.delete(id);
    }
  }
}
