import { groupBy, unique } from '../collections.ts';
import { type Metrics, unknownMetrics } from '../model/metrics.ts';
import { type GroupMetrics, groupWorkers, QueueIndex } from './group-metrics.ts';
import { type GrowthOf, QueueRows } from './queue-rows.ts';
import { type ServiceInputs, ServiceRows } from './service-rows.ts';
import type { MergedFleet, ObservedSystem, Scope, ServiceRow, SharedCounter, WorkerRow } from './snapshot.ts';
import { totalsOf } from './totals.ts';
import { WorkerRows } from './worker-rows.ts';

export function isNamed(service: ServiceRow, name: string): boolean {
  return service.name === name || service.label === name;
}

export function isAt(row: WorkerRow, { host, pool }: Scope): boolean {
  return (host === undefined || row.host === host) && (pool === undefined || row.pool === pool);
}

/** What a group can still say when only the workers at one host or pool are looked at. */
function narrow(group: GroupMetrics, scope: Scope): GroupMetrics[] {
  const rows = group.rows.filter((row) => isAt(row, scope));
  if (rows.length === 0) return [];
  if (rows.length === group.rows.length)
    return [{ ...group, observed: { ...group.observed, expectedWorkers: undefined } }];
  const { name, shortName, auxiliary, consumersOf } = group.observed;
  return [{ ...group, rows, observed: { name, shortName, auxiliary, consumersOf } }];
}

/** By service, the figures of a group with errors in which it has a part, beside other services or hosts. */
function sharedMetricsOf(groups: readonly GroupMetrics[], scope: Scope): Map<string, Partial<Metrics>> {
  const shared = new Map<string, Partial<Metrics>>();
  for (const { origin, observed, rows, service } of groups) {
    if (!observed.metrics?.errorsPerSec || origin.stale) continue;
    if (service !== null && rows.every((row) => isAt(row, scope))) continue;
    for (const row of rows) shared.set(row.service, observed.metrics);
  }
  return shared;
}

function sharedCounter({ origin, observed, rows }: GroupMetrics): SharedCounter {
  return {
    id: `${origin.key} ${observed.name ?? ''}`,
    name: origin.observation.system.name,
    origin,
    services: unique(rows.map((row) => row.service)),
    metrics: { ...unknownMetrics, ...observed.metrics },
    bounds: observed.bounds ?? {},
  };
}

/** In the order of their names. */
function serviceInputs(
  rowsOf: ReadonlyMap<string, readonly WorkerRow[]>,
  groupsOf: ReadonlyMap<string | null, readonly GroupMetrics[]>,
  shared: ReadonlyMap<string, Partial<Metrics>>,
): ServiceInputs[] {
  const names = [...rowsOf.keys()];
  for (const name of groupsOf.keys()) if (name !== null && !rowsOf.has(name)) names.push(name);
  const inputs: ServiceInputs[] = [];
  for (const name of names.sort())
    inputs.push({
      name,
      workers: rowsOf.get(name) ?? [],
      groups: groupsOf.get(name) ?? [],
      sharedMetrics: shared.get(name),
    });
  return inputs;
}

function workersOf(services: readonly ServiceRow[]): WorkerRow[] {
  const workers: WorkerRow[] = [];
  for (const service of services) for (const row of service.workers) workers.push(row);
  return workers;
}

/** Merges every system's observation into one fleet, as seen through a scope. It makes anew only the rows that changed. */
export class FleetMerger {
  readonly #workers = new WorkerRows();
  readonly #queues = new QueueRows();
  readonly #services = new ServiceRows();

  constructor(private readonly scope: Scope) {}

  /** `isPartial`: some source is lost, or has not looked everywhere. */
  merge(systems: readonly ObservedSystem[], isPartial: boolean, growthOf: GrowthOf): MergedFleet {
    const { scope } = this;
    const allQueues = this.#queues.merge(systems, growthOf);
    const index = new QueueIndex(allQueues);
    let { groups, rowsOf } = groupWorkers(systems, this.#workers.merge(systems), index);
    const shared = sharedMetricsOf(groups, scope);
    const byPlace = scope.host !== undefined || scope.pool !== undefined;
    if (byPlace) {
      rowsOf = groupBy(
        [...rowsOf.values()].flat().filter((row) => isAt(row, scope)),
        (row) => row.service,
      );
      groups = groups.flatMap((group) => narrow(group, scope));
    }
    const groupsOf = groupBy(groups, (group) => group.service);
    const services = this.#services
      .merge(serviceInputs(rowsOf, groupsOf, shared), index)
      .filter((service) => scope.service === undefined || isNamed(service, scope.service));

    const origins = systems.map(({ origin }) => origin);
    const queues =
      byPlace || scope.service !== undefined ? unique(services.flatMap((service) => service.queues)) : allQueues;
    const spanning = (scope.service === undefined ? (groupsOf.get(null) ?? []) : []).filter(
      (group) => !group.origin.stale,
    );
    return {
      origins,
      services,
      workers: workersOf(services),
      queues,
      jobClasses: systems.flatMap(({ origin, observation }) => (origin.stale ? [] : (observation.jobClasses ?? []))),
      sharedCounters: spanning.map(sharedCounter),
      totals: totalsOf({ origins, services, queues }, spanning, isPartial),
    };
  }
}
