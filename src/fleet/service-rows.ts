import { isDeepStrictEqual } from 'node:util';
import { isSameList, sumKnown, unique } from '../collections.ts';
import { type Metrics, unknownMetrics } from '../model/metrics.ts';
import { type Figures, groupFigures, mayBeHigher, type Sum, sumCounts, withCountBounds } from './aggregate.ts';
import type { GroupMetrics, QueueIndex } from './group-metrics.ts';
import type { Origin, QueueRow, ServiceRow, ServiceState, WorkerRow } from './snapshot.ts';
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

const none: readonly never[] = [];
const noFields = {};

/** A large fleet makes thousands of rows at each update, and most of their lists are empty. They share one. */
function orNone<T>(items: readonly T[]): readonly T[] {
  return items.length > 0 ? items : none;
}

function namingOf({ name, workers, groups }: ServiceInputs): Naming {
  let origins: readonly Origin[] = none;
  let names: readonly string[] = [name];
  let queueNames: Map<string, QueueName> | undefined;
  const note = (origin: Origin, called: string, queues: readonly string[] = none, systemId?: string): void => {
    if (!origins.includes(origin)) origins = origins.concat(origin);
    if (!names.includes(called)) names = names.concat(called);
    for (const queue of queues) {
      queueNames ??= new Map();
      queueNames.set(`${origin.key} ${systemId} ${queue}`, [origin, queue, systemId]);
    }
  };
  for (const { origin, observed } of groups) {
    note(origin, observed.name ?? name, observed.consumersOf === undefined ? none : [observed.consumersOf]);
  }
  for (const { parts } of workers)
    for (const { origin, worker } of parts) note(origin, worker.service, worker.queues, worker.queueSystem);
  return { origins, names, queueNames: queueNames ? [...queueNames.values()] : none };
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

type Said = Pick<ServiceRow, 'label' | 'expectedWorkers' | 'auxiliary' | 'crashes' | 'exits' | 'facts'>;

/** A stale system still gives its name and its exits, and the rest only `withStale`. */
function whatGroupsSay(name: string, groups: readonly GroupMetrics[], withStale: boolean): Said {
  let label: string | undefined;
  let expectedWorkers: number | null = null;
  let auxiliary = false;
  let crashes: Said['crashes'] = none;
  let exits: Said['exits'] = noFields;
  let facts: Said['facts'] = noFields;
  for (const { origin, observed } of groups) {
    if (observed.name === name) label ||= observed.shortName;
    if (observed.exits) exits = { ...exits, [origin.key]: observed.exits };
    if (origin.stale && !withStale) continue;
    expectedWorkers = sumKnown([expectedWorkers, observed.expectedWorkers]);
    auxiliary ||= observed.auxiliary === true;
    if (observed.crashes) crashes = [...crashes, ...observed.crashes];
    if (observed.facts) facts = { ...facts, ...observed.facts };
  }
  return { label: label || name, expectedWorkers, auxiliary, crashes, exits, facts };
}

function serviceRow(inputs: ServiceInputs, { names, origins }: Naming, queues: readonly QueueRow[]): ServiceRow {
  const { name, workers, sharedMetrics } = inputs;
  const stale = origins.every((origin) => origin.stale);
  const unsettled = orNone(workers.filter((row) => row.stale || row.state !== 'running'));
  const isPartial = !stale && unsettled.some((row) => row.stale && hasProcess(row));
  const rows = stale || unsettled.length === 0 ? workers : workers.filter((row) => !row.stale);
  const groups = stale ? inputs.groups : inputs.groups.filter((group) => !group.origin.stale);
  const figures = groupFigures(rows, groups, isPartial);
  const count = countWorkers(rows, groups, isPartial);
  const queued = countQueued(queues, stale);
  const said = whatGroupsSay(name, inputs.groups, stale);
  return {
    name,
    label: said.label,
    names,
    state: stale ? 'stale' : stateOf(figures, count, rows, queues),
    workers,
    unsettled,
    jobs: rows.some((row) => row.jobs.length > 0) ? rows.flatMap((row) => row.jobs) : none,
    workerCount: count.value,
    expectedWorkers: said.expectedWorkers,
    metrics: figures.metrics,
    bounds: withCountBounds(figures.bounds, count, queued),
    sharedMetrics: sharedMetrics ? { ...unknownMetrics, ...sharedMetrics } : null,
    queues,
    queued: queued.value,
    stale,
    seenAt: lastSeen(rows.length > 0 ? rows : origins),
    auxiliary: said.auxiliary,
    crashes: said.crashes,
    exits: said.exits,
    facts: said.facts,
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
  readonly #kept = new Map<
    string,
    { readonly inputs: ServiceInputs; readonly naming: Naming; readonly row: ServiceRow }
  >();

  merge(services: readonly ServiceInputs[], index: QueueIndex): ServiceRow[] {
    const rows: ServiceRow[] = [];
    for (const inputs of services) rows.push(this.#rowOf(inputs, index));
    if (this.#kept.size > services.length) {
      const names = new Set(services.map(({ name }) => name));
      for (const name of this.#kept.keys()) if (!names.has(name)) this.#kept.delete(name);
    }
    return rows;
  }

  #rowOf(inputs: ServiceInputs, index: QueueIndex): ServiceRow {
    const earlier = this.#kept.get(inputs.name);
    const same = earlier && isSameInput(earlier.inputs, inputs) ? earlier : undefined;
    const naming = same?.naming ?? namingOf(inputs);
    const { queueNames } = naming;
    const queues = queueNames.length > 0 ? unique(queueNames.flatMap((queue) => index.named(...queue))) : none;
    if (same && isSameList(same.row.queues, queues)) return same.row;
    const row = serviceRow(inputs, naming, queues);
    this.#kept.set(inputs.name, { inputs, naming, row });
    return row;
  }
}
