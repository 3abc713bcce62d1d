import { getOrAdd, groupBy } from '../collections.ts';
import type { ServiceObservation } from '../model/observation.ts';
import type { Origin, QueueRow, WorkerRow } from './snapshot.ts';

/** What a system says of several workers together: a service of its own, or all that it has. */
export type Claim = {
  readonly origin: Origin;
  readonly report: Partial<ServiceObservation>;
  readonly rows: readonly WorkerRow[];
  /** The merged service it belongs to. Null when it spans several, and so counts only toward the totals. */
  readonly service: string | null;
};

export type QueueIndex = ReadonlyMap<string, readonly QueueRow[]>;

/** The queues that a system means by `name`: its own, or, if it has none, the only one so called. */
export function queuesNamed(index: QueueIndex, origin: Origin, name: string): readonly QueueRow[] {
  const named = index.get(name) ?? [];
  if (origin.observation.queues) return named.filter((queue) => queue.origin === origin);
  return named.length === 1 ? named : [];
}

/** For each queue, the rows that a keeper says serve it. */
function keptServers(rows: readonly WorkerRow[], index: QueueIndex): Map<QueueRow, WorkerRow[]> {
  const servers = new Map<QueueRow, WorkerRow[]>();
  for (const row of rows) {
    const [keeper] = row.parts;
    if (!keeper?.worker.queues || row.parts.some(({ origin }) => origin.observation.queues)) continue;
    for (const queue of keeper.worker.queues.flatMap((name) => queuesNamed(index, keeper.origin, name))) {
      getOrAdd(servers, queue, () => []).push(row);
    }
  }
  return servers;
}

function soleService(rows: readonly WorkerRow[]): string | null {
  const name = rows[0]?.service ?? null;
  return rows.every((row) => row.service === name) ? name : null;
}

/** Gives the claims, and the rows that remain once pid-less stand-ins have given way to real processes. */
export function collectClaims(
  origins: readonly Origin[],
  rows: readonly WorkerRow[],
  index: QueueIndex,
): { claims: Claim[]; rows: readonly WorkerRow[] } {
  const servers = keptServers(rows, index);
  const replaced = new Set<WorkerRow>();
  const claims: Claim[] = [];
  for (const origin of origins) {
    const { services = [], totals } = origin.observation;
    if (services.length === 0 && !totals) continue;
    const byService = groupBy(rows, (row) => row.parts.find((part) => part.origin === origin)?.worker.service);
    byService.delete(undefined);
    if (totals) {
      const all = [...byService.values()].flat();
      claims.push({ origin, report: { metrics: totals }, rows: all, service: soleService(all) });
    }
    for (const given of services) {
      const report = { standsInForQueue: given.consumersOf, ...given };
      const own = byService.get(report.name) ?? [];
      const queues = report.standsInForQueue === undefined ? [] : queuesNamed(index, origin, report.standsInForQueue);
      const kept = queues.flatMap((queue) => servers.get(queue) ?? []);
      if (kept.length === 0) {
        claims.push({ origin, report, rows: own, service: own.length > 0 ? soleService(own) : report.name });
        continue;
      }
      for (const row of own) if (row.pid === null) replaced.add(row);
      claims.push({ origin, report: { ...report, workerCount: undefined }, rows: kept, service: soleService(kept) });
    }
  }
  return { claims, rows: replaced.size > 0 ? rows.filter((row) => !replaced.has(row)) : rows };
}
