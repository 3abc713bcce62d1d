import { isDeepStrictEqual } from 'node:util';
import { isSameList, sumKnown, unique } from '../collections.ts';
import { type Metrics, unknownMetrics } from '../model/metrics.ts';
import { type Figures, groupFigures, mayBeHigher, type Sum, sumCounts, withCountBounds } from './aggregate.ts';
import type { GroupMetrics, QueueIndex } from './group-metrics.ts';
import type { Origin, QueueRow, ServiceRow, ServiceState, WorkerPart, WorkerRow } from './snapshot.ts';
import { lastSeen, processCount } from './worker-rows.ts';
import { hasProcess } from './workers.ts';

/** What a service's row is made from, beside its queues. */
export type ServiceInputs = {
  readonly name: string;
  readonly workers: readonly WorkerRow[];
  readonly groups: readonly GroupMetrics[];
  readonly sharedMetrics: Partial<Metrics> | undefined;
};

/** A queue as a system calls it, with the id of the system that holds it where that is known. */
type QueueName = readonly [origin: Origin, name: string, systemId: string | undefined];

/** The systems that know a service, what they call it, and the queues that they say it serves. */
type Naming = Pick<ServiceRow, 'origins' | 'names'> & { readonly queueNames: readonly QueueName[] };

function namingOf({ name, workers, groups }: ServiceInputs): Naming {
  const [origins, names] = [new Set<Origin>(), new Set([name])];
  const queueNames = new Map<string, QueueName>();
  const note = (
    origin: Origin,
    called: string | undefined,
    queues: readonly string[] = [],
    systemId?: string,
  ): void => {
    origins.add(origin);
    names.add(called ?? name);
    for (const queue of queues) queueNames.set(`${origin.key} ${systemId} ${queue}`, [origin, queue, systemId]);
  };
  for (const { origin, observed } of groups) {
    note(origin, observed.name, observed.consumersOf === undefined ? [] : [observed.consumersOf]);
  }
  let last: WorkerPart | undefined;
  for (const { parts } of workers) {
    for (const part of parts) {
      const { origin, worker } = part;
      // Most workers of a service say just what the one before did.
      const differs = origin !== last?.origin || worker.service !== last.worker.service || worker.queues;
      if (differs) note(origin, worker.service, worker.queues, worker.queueSystem);
      last = part;
    }
  }
  return { origins: [...origins], names: [...names], queueNames: [...queueNames.values()] };
}

function countWorkers(workers: readonly WorkerRow[], groups: readonly GroupMetrics[], isPartial: boolean): Sum {
  const listed = workers.reduce((sum, row) => sum + processCount(row), 0);
  const unlisted = groups.filter(({ rows, observed }) => rows.length === 0 && observed.workerCount !== undefined);
  if (unlisted.length === 0) {
    const isCut = isPartial || groups.some(({ observed }) => observed.bounds?.workers && !observed.consumersOf);
    return { value: listed, bound: isCut ? 'atLeast' : undefined };
  }
  const counts = unlisted.map(({ observed }) => ({
    value: observed.workerCount ?? null,
    bound: observed.bounds?.workers,
  }));
  const counted = sumCounts(counts, isPartial);
  // Both may be counting the same processes.
  return listed > (counted.value ?? 0) ? { value: listed, bound: isPartial ? 'atLeast' : undefined } : counted;
}

/** Jobs waiting in these queues. Stale ones count as unknown, unless `withStale`. */
export function countQueued(queues: readonly QueueRow[], withStale: boolean, isPartial = false): Sum {
  const counts = queues.map(({ origin, waiting, bounds }) => ({
    value: withStale || !origin.stale ? waiting : null,
    bound: bounds?.waiting,
  }));
  return sumCounts(counts, isPartial);
}

/** `idle` needs proof that nothing is being done, and `ok` a worker or a job that was seen. */
function stateOf(
  { metrics, bounds }: Figures,
  count: Sum,
  rows: readonly WorkerRow[],
  queues: readonly QueueRow[],
): ServiceState {
  if (metrics.jobsPerSec || metrics.notificationsPerSec || metrics.loadPercent) return 'ok';
  if (count.value === 0 && !count.bound) return 'idle';
  const hasWork = rows.some((row) => row.busy) || queues.some((queue) => queue.active || queue.waiting);
  if (metrics.jobsPerSec === 0 && !mayBeHigher(bounds.jobsPerSec) && !hasWork) return 'idle';
  return count.value ? 'ok' : 'unknown';
}

function serviceRow(inputs: ServiceInputs, { names, origins }: Naming, queues: readonly QueueRow[]): ServiceRow {
  const { name, workers, sharedMetrics } = inputs;
  const stale = origins.every((origin) => origin.stale);
  const unsettled = workers.filter((row) => row.stale || row.state !== 'running');
  const isPartial = !stale && unsettled.some((row) => row.stale && hasProcess(row));
  const rows = stale || unsettled.length === 0 ? workers : workers.filter((row) => !row.stale);
  const groups = stale ? inputs.groups : inputs.groups.filter((group) => !group.origin.stale);
  const observed = groups.map((group) => group.observed);
  const figures = groupFigures(rows, groups, isPartial);
  const count = countWorkers(rows, groups, isPartial);
  const queued = countQueued(queues, stale);
  const named = inputs.groups.find(({ observed }) => observed.shortName && observed.name === name);
  return {
    name,
    label: named?.observed.shortName ?? name,
    names,
    state: stale ? 'stale' : stateOf(figures, count, rows, queues),
    workers,
    unsettled,
    jobs: rows.filter((row) => row.jobs.length > 0).flatMap((row) => row.jobs),
    workerCount: count.value,
    expectedWorkers: sumKnown(observed.map((one) => one.expectedWorkers)),
    metrics: figures.metrics,
    bounds: withCountBounds(figures.bounds, count, queued),
    sharedMetrics: sharedMetrics ? { ...unknownMetrics, ...sharedMetrics } : null,
    queues,
    queued: queued.value,
    stale,
    seenAt: lastSeen(rows.length > 0 ? rows : origins),
    auxiliary: observed.some((one) => one.auxiliary),
    crashes: observed.flatMap((one) => one.crashes ?? []),
    exits: Object.fromEntries(
      inputs.groups.flatMap(({ origin, observed }) => (observed.exits ? [[origin.key, observed.exits]] : [])),
    ),
    facts: Object.assign({}, ...observed.map((one) => one.facts)),
    origins,
  };
}

function isSameGroup(a: GroupMetrics, b: GroupMetrics): boolean {
  return (
    a.origin === b.origin &&
    isSameList(a.rows, b.rows) &&
    (a.observed === b.observed || isDeepStrictEqual(a.observed, b.observed))
  );
}

function isSameInput(a: ServiceInputs, b: ServiceInputs): boolean {
  return (
    a.sharedMetrics === b.sharedMetrics &&
    isSameList(a.workers, b.workers) &&
    isSameList(a.groups, b.groups, isSameGroup)
  );
}

/** Makes one row for each service. A row whose inputs have not changed stays the very same object. */
export class ServiceRows {
  #kept = new Map<string, { readonly inputs: ServiceInputs; readonly naming: Naming; readonly row: ServiceRow }>();

  merge(services: readonly ServiceInputs[], index: QueueIndex): ServiceRow[] {
    const before = this.#kept;
    this.#kept = new Map();
    const rows: ServiceRow[] = [];
    for (const inputs of services) {
      const earlier = before.get(inputs.name);
      const same = earlier && isSameInput(earlier.inputs, inputs) ? earlier : undefined;
      const naming = same?.naming ?? namingOf(inputs);
      const named = naming.queueNames.flatMap((queue) => index.named(...queue));
      const queues = named.length > 1 ? unique(named) : named;
      const kept =
        same && isSameList(same.row.queues, queues)
          ? same
          : { inputs, naming, row: serviceRow(inputs, naming, queues) };
      this.#kept.set(inputs.name, kept);
      rows.push(kept.row);
    }
    return rows;
  }
}
