import { getOrAdd, groupBy } from '../collections.ts';
import type { ServiceObservation } from '../model/observation.ts';
import type { ObservedSystem, Origin, QueueRow, WorkerRow } from './snapshot.ts';

/** What a system says of several workers together: one of its services, or all that it has. */
export type GroupMetrics = {
  readonly origin: Origin;
  readonly observed: Partial<ServiceObservation>;
  readonly rows: readonly WorkerRow[];
  /** The merged service it belongs to. Null when it spans several, and so counts only toward the totals. */
  readonly service: string | null;
};

export class QueueIndex {
  readonly #byName: ReadonlyMap<string, readonly QueueRow[]>;
  readonly #byAlias: ReadonlyMap<string | undefined, readonly QueueRow[]>;

  constructor(queues: readonly QueueRow[]) {
    this.#byName = groupBy(queues, (queue) => queue.name);
    this.#byAlias = groupBy(queues, (queue) => queue.alias);
  }

  /** The queues that a system means by `name`: its own, or, if it has none, the only one so called in `systemId`. */
  named(origin: Origin, name: string, systemId?: string): readonly QueueRow[] {
    const mayBeMeant = (queue: QueueRow): boolean => {
      const { id, queueSystem = id } = queue.origin.observation.system;
      return origin.hasQueues ? queue.origin === origin : systemId === undefined || queueSystem === systemId;
    };
    const exact = this.#byName.get(name)?.filter(mayBeMeant) ?? [];
    const named = exact.length > 0 ? exact : (this.#byAlias.get(name)?.filter(mayBeMeant) ?? []);
    return origin.hasQueues || named.length === 1 ? named : [];
  }

  /** For each queue, the rows that only a keeper says serve it. */
  keptConsumers(rows: readonly WorkerRow[]): Map<QueueRow, WorkerRow[]> {
    const consumers = new Map<QueueRow, WorkerRow[]>();
    for (const row of this.#byName.size > 0 ? rows : []) {
      const [keeper] = row.parts;
      if (!keeper?.worker.queues || row.parts.some(({ origin }) => origin.hasQueues)) continue;
      for (const queue of keeper.worker.queues.flatMap((name) =>
        this.named(keeper.origin, name, keeper.worker.queueSystem),
      )) {
        getOrAdd(consumers, queue, () => []).push(row);
      }
    }
    return consumers;
  }
}

function soleService(rows: readonly WorkerRow[]): string | null {
  const name = rows[0]?.service ?? null;
  return rows.every((row) => row.service === name) ? name : null;
}

function isWriter({ parts }: WorkerRow, { writers = [] }: ServiceObservation): boolean {
  return parts.some(({ worker }) =>
    [worker, ...(worker.identities ?? [])].some((own) =>
      writers.some(({ host, pid }) => own.pid === pid && own.host === host),
    ),
  );
}

/** A worker's own figure, from a job system or a keeper that counts the same lines, is better than a log file's. */
function isCounted({ metrics }: WorkerRow): boolean {
  return metrics.jobsPerSec !== null;
}

function isInJobSystem({ parts }: WorkerRow): boolean {
  return parts.some(({ origin }) => origin.observation.system.role === 'jobs');
}

export type GroupedWorkers = {
  readonly groups: readonly GroupMetrics[];
  /** By merged service. A queue's indirect workers have given way to a keeper's. */
  readonly rowsOf: ReadonlyMap<string, readonly WorkerRow[]>;
};

export function groupWorkers(
  systems: readonly ObservedSystem[],
  rows: readonly WorkerRow[],
  index: QueueIndex,
): GroupedWorkers {
  const consumers = index.keptConsumers(rows);
  const rowsOf = groupBy(rows, (row) => row.service);
  const withWorkers = systems.filter(({ observation }) => observation.workers.length > 0);
  const replaced = new Set<WorkerRow>();
  const groups: GroupMetrics[] = [];
  for (const { origin, observation } of systems) {
    const { services = [], totals, bounds } = observation;
    if (services.length === 0 && !totals) continue;
    // A system that is alone names every row itself.
    const isAlone = withWorkers.length === 1 && observation.workers.length > 0;
    const byOwnName: Map<string | undefined, WorkerRow[]> = isAlone
      ? rowsOf
      : groupBy(rows, (row) => row.parts.find((part) => part.origin === origin)?.worker.service);
    byOwnName.delete(undefined);
    if (totals) {
      const all = [...byOwnName.values()].flat();
      groups.push({ origin, observed: { metrics: totals, bounds }, rows: all, service: soleService(all) });
    }
    for (const observed of services) {
      const writing = observed.writers ? rows.filter((row) => isWriter(row, observed)) : [];
      if (writing.length > 0) {
        const service = soleService(writing);
        // A job system's service may span hosts and files, so there a file speaks only for those who write to it.
        const covered = (service !== null && !writing.some(isInJobSystem) && rowsOf.get(service)) || writing;
        if (observed.counters && !writing.some(isCounted)) groups.push({ origin, observed, rows: covered, service });
        continue;
      }
      const own = byOwnName.get(observed.name) ?? [];
      const queues = observed.consumersOf === undefined ? [] : index.named(origin, observed.consumersOf);
      const kept = queues.flatMap((queue) => consumers.get(queue) ?? []);
      if (kept.length === 0) {
        groups.push({
          origin,
          observed,
          rows: own,
          service: isAlone || own.length === 0 ? observed.name : soleService(own),
        });
        continue;
      }
      for (const row of own) if (row.parts[0]?.worker.indirect) replaced.add(row);
      groups.push({
        origin,
        observed: { ...observed, workerCount: undefined },
        rows: kept,
        service: soleService(kept),
      });
    }
  }
  return {
    groups,
    rowsOf:
      replaced.size > 0
        ? groupBy(
            rows.filter((row) => !replaced.has(row)),
            (row) => row.service,
          )
        : rowsOf,
  };
}
