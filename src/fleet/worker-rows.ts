import { groupBy, isSameList, sumKnown } from '../collections.ts';
import { isUsage, type Metrics, metricNames, noBounds } from '../model/metrics.ts';
import type { WorkerObservation, WorkerState } from '../model/observation.ts';
import { groupFigures } from './aggregate.ts';
import { type MatchedWorker, matchWorkers } from './identities.ts';
import type { ObservedSystem, Origin, WorkerPart, WorkerRow } from './snapshot.ts';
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
  let count = 1;
  for (const { worker } of row.parts) count = worker.workerCount ?? count;
  return count;
}

function filledIn(metrics: Partial<Metrics>): Metrics {
  // Spelled out, so that thousands of rows share one shape.
  const { jobsPerSec, notificationsPerSec, errorsPerSec, loadPercent, cpuPercent, memoryBytes } = metrics;
  const values = [jobsPerSec, notificationsPerSec, errorsPerSec, loadPercent, cpuPercent, memoryBytes];
  if (!values.includes(undefined)) return metrics as Metrics;
  return {
    jobsPerSec: jobsPerSec ?? null,
    notificationsPerSec: notificationsPerSec ?? null,
    errorsPerSec: errorsPerSec ?? null,
    loadPercent: loadPercent ?? null,
    cpuPercent: cpuPercent ?? null,
    memoryBytes: memoryBytes ?? null,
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

/** Give the earlier row's `id`: a new one of the same text would be hashed again by each map that it is looked up in. */
function mergeParts(parts: MatchedWorker['parts'], id = `${parts[0].origin.key} ${parts[0].worker.id}`): WorkerRow {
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

function mayBeNested({ identities, parentId }: WorkerObservation): boolean {
  return Boolean(identities || parentId);
}

function isSamePart(a: WorkerPart, b: WorkerPart): boolean {
  return a.worker === b.worker && a.origin === b.origin;
}

/** How many workers in a row may have left, for those after them to be found in the last merge. */
const longestGap = 16;

/**
 * Makes one row for each worker. A row whose observations have not changed stays the very same object. Systems keep
 * their workers in one order, so it is found by its place in the last merge; one that is not is only made anew.
 */
export class WorkerRows {
  #rows: WorkerRow[] = [];
  #earlier: readonly WorkerRow[] = [];
  #nextEarlier = 0;

  merge(systems: readonly ObservedSystem[]): WorkerRow[] {
    [this.#earlier, this.#rows, this.#nextEarlier] = [this.#rows, [], 0];
    const [only, ...others] = systems.filter(({ observation }) => observation.workers.length > 0);
    const isPlain = only && others.length === 0 && !only.observation.workers.some(mayBeNested);
    const rows = isPlain ? this.#ofOneSystem(only) : this.#ofMatched(matchWorkers(systems));
    this.#earlier = [];
    return rows;
  }

  #ofOneSystem({ origin, observation }: ObservedSystem): WorkerRow[] {
    for (const worker of observation.workers) {
      const earlier = this.#findEarlier(origin, worker);
      const part = earlier?.parts.length === 1 ? earlier.parts[0] : undefined;
      // Parts that were made only to be compared would be most of what V8 keeps of a merge.
      if (earlier && part?.worker === worker && part.origin === origin) this.#rows.push(earlier);
      else this.#rows.push(mergeParts([{ origin, worker }], earlier?.id));
    }
    return this.#rows;
  }

  #ofMatched(workers: readonly MatchedWorker[]): WorkerRow[] {
    const rows = new Map(workers.map((worker) => [worker, this.#add(worker.parts)]));
    const rowOf = (worker: MatchedWorker): WorkerRow => rows.get(worker) ?? mergeParts(worker.parts);
    const childrenOf = groupBy(workers, (worker) => worker.parent);
    return workers.map((worker) => {
      const children = childrenOf.get(worker);
      const row = children ? withoutChildren(rowOf(worker), children.map(rowOf)) : rowOf(worker);
      return worker.parent ? { ...row, parentId: rowOf(worker.parent).id } : row;
    });
  }

  #add(parts: MatchedWorker['parts']): WorkerRow {
    const earlier = this.#findEarlier(parts[0].origin, parts[0].worker);
    const row = earlier && isSameList(earlier.parts, parts, isSamePart) ? earlier : mergeParts(parts, earlier?.id);
    this.#rows.push(row);
    return row;
  }

  #findEarlier(origin: Origin, worker: WorkerObservation): WorkerRow | undefined {
    const end = Math.min(this.#earlier.length, this.#nextEarlier + longestGap + 1);
    for (let at = this.#nextEarlier; at < end; at++) {
      const row = this.#earlier[at] as WorkerRow;
      const first = row.parts[0] as WorkerPart;
      if (first.worker.id !== worker.id || first.origin.key !== origin.key) continue;
      this.#nextEarlier = at + 1;
      return row;
    }
    return undefined;
  }
}
