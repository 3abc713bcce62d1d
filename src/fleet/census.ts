import { compareText, groupBy, sumKnown, unique } from '../collections.ts';
import { fleetFigures, groupFigures } from './aggregate.ts';
import { type Claim, collectClaims, type QueueIndex, queuesNamed } from './claims.ts';
import { unknownMetrics } from './metrics.ts';
import type { Census, Origin, QueueRow, Scope, ServiceRow, SharedCounter, WorkerRow } from './snapshot.ts';
import { hasProcess, mergeWorkers } from './workers.ts';

/** The backlog's growth in jobs a second, where enough of it has been seen. */
export type GrowthOf = (queueId: string) => number | null;

function queueRows(origin: Origin, growthOf: GrowthOf): QueueRow[] {
  return (origin.report.queues ?? []).map((report) => {
    const id = `${origin.key} ${report.id}`;
    const growthPerSec = origin.stale ? null : growthOf(id);
    const drainSec =
      report.waiting && growthPerSec !== null && growthPerSec < 0 ? report.waiting / -growthPerSec : null;
    return { ...report, id, origin, report, growthPerSec, drainSec };
  });
}

function servedQueues(workers: readonly WorkerRow[], claims: readonly Claim[], index: QueueIndex): QueueRow[] {
  if (index.size === 0) return [];
  const named = claims.flatMap(({ origin, report }) =>
    report.standsInForQueue === undefined ? [] : queuesNamed(index, origin, report.standsInForQueue),
  );
  for (const [origin, parts] of groupBy(
    workers.flatMap((row) => row.parts),
    (part) => part.origin,
  )) {
    for (const name of new Set(parts.flatMap((part) => part.worker.queues ?? []))) {
      named.push(...queuesNamed(index, origin, name));
    }
  }
  return unique(named);
}

function countWorkers(workers: readonly WorkerRow[], claims: readonly Claim[]): number | null {
  const listed = workers.filter(hasProcess).length;
  const unlisted = claims.filter((claim) => claim.rows.length === 0 && claim.report.workerCount !== undefined);
  if (unlisted.length === 0) return listed;
  // Both may be counting the same processes.
  const counted = sumKnown(unlisted.map((claim) => claim.report.workerCount));
  return listed > 0 ? Math.max(listed, counted ?? 0) : counted;
}

function serviceRow(name: string, workers: readonly WorkerRow[], all: readonly Claim[], index: QueueIndex): ServiceRow {
  const known = new Set(all.map((claim) => claim.origin));
  const names = new Set([name, ...all.flatMap((claim) => claim.report.name ?? [])]);
  for (const { parts } of workers) {
    for (const { origin, worker } of parts) {
      known.add(origin);
      names.add(worker.service);
    }
  }
  const origins = [...known];
  const stale = origins.every((origin) => origin.stale);
  const rows = stale ? workers : workers.filter((row) => !row.stale);
  const claims = stale ? all : all.filter((claim) => !claim.origin.stale);
  const reports = claims.map((claim) => claim.report);
  const queues = servedQueues(workers, all, index);
  const { metrics, bounds } = groupFigures(rows, claims);
  const workerCount = countWorkers(rows, claims);
  const isIdle = (metrics.jobsPerSec ?? workerCount) === 0 && !metrics.notificationsPerSec && !metrics.loadPercent;
  const lastSign = rows.reduce((latest, row) => Math.max(latest, row.seenAt), 0);
  const shortName = all.find((claim) => claim.report.shortName && claim.report.name === name)?.report.shortName;
  return {
    name,
    label: shortName ?? name,
    names: [...names],
    state: stale ? 'stale' : isIdle ? 'idle' : 'ok',
    workers,
    workerCount,
    expectedWorkers: sumKnown(reports.map((report) => report.expectedWorkers)),
    metrics,
    bounds,
    queues,
    queued: sumKnown(queues.map((queue) => (stale || !queue.origin.stale ? queue.waiting : null))),
    stale,
    seenAt: lastSign || Math.max(...origins.map((origin) => origin.seenAt)),
    auxiliary: reports.some((report) => report.auxiliary),
    crashes: reports.flatMap((report) => report.crashes ?? []),
    facts: Object.assign({}, ...reports.map((report) => report.facts)),
    origins,
  };
}

export function isNamed(service: ServiceRow, name: string): boolean {
  return service.name === name || service.label === name;
}

export function isAt(row: WorkerRow, { host, pool }: Scope): boolean {
  return (host === undefined || row.host === host) && (pool === undefined || row.pool === pool);
}

/** What a claim can still say when only the workers at one host or pool are looked at. */
function narrow(claim: Claim, scope: Scope): Claim[] {
  const rows = claim.rows.filter((row) => isAt(row, scope));
  if (rows.length === 0) return [];
  if (rows.length === claim.rows.length) return [{ ...claim, report: { ...claim.report, expectedWorkers: undefined } }];
  const { name, shortName, auxiliary, standsInForQueue } = claim.report;
  return [{ ...claim, rows, report: { name, shortName, auxiliary, standsInForQueue } }];
}

function sharedCounter({ origin, report, rows }: Claim): SharedCounter {
  return {
    id: `${origin.key} ${report.name ?? ''}`,
    name: origin.report.system.name,
    services: unique(rows.map((row) => row.service)),
    metrics: { ...unknownMetrics, ...report.metrics },
    bounds: report.bounds ?? {},
  };
}

/** Merges every system's report into one fleet. */
export function takeCensus(origins: readonly Origin[], scope: Scope, growthOf: GrowthOf): Census {
  const allQueues = origins.flatMap((origin) => queueRows(origin, growthOf));
  const index = groupBy(allQueues, (queue) => queue.name);
  let { claims, rows } = collectClaims(origins, mergeWorkers(origins), index);
  const byPlace = scope.host !== undefined || scope.pool !== undefined;
  if (byPlace) {
    rows = rows.filter((row) => isAt(row, scope));
    claims = claims.flatMap((claim) => narrow(claim, scope));
  }
  const rowsOf = groupBy(rows, (row) => row.service);
  const claimsOf = groupBy(claims, (claim) => claim.service);
  const services = unique([...rowsOf.keys(), ...claimsOf.keys()])
    .filter((name) => name !== null)
    .sort(compareText)
    .map((name) => serviceRow(name, rowsOf.get(name) ?? [], claimsOf.get(name) ?? [], index))
    .filter((service) => scope.service === undefined || isNamed(service, scope.service));

  const workers = services.flatMap((service) => service.workers);
  const queues =
    byPlace || scope.service !== undefined ? unique(services.flatMap((service) => service.queues)) : allQueues;
  const fresh = services.filter((service) => !service.stale);
  const spanning = (scope.service === undefined ? (claimsOf.get(null) ?? []) : []).filter(
    (claim) => !claim.origin.stale,
  );
  const counted = new Set(
    spanning.filter((claim) => typeof claim.report.metrics?.jobsPerSec === 'number').flatMap((claim) => claim.rows),
  );
  return {
    origins,
    services,
    workers,
    queues,
    jobClasses: origins.flatMap((origin) => (origin.stale ? [] : (origin.report.jobClasses ?? []))),
    sharedCounters: spanning.map(sharedCounter),
    totals: {
      ...fleetFigures(fresh, spanning),
      workers: sumKnown(fresh.map((service) => service.workerCount)) ?? (fresh.length > 0 ? null : 0),
      staleWorkers: workers.filter((row) => row.stale && hasProcess(row)).length,
      queued: sumKnown(queues.map((queue) => (queue.origin.stale ? null : queue.waiting))),
      coveredServices: fresh.filter(
        (service) => service.metrics.jobsPerSec !== null || service.workers.some((row) => counted.has(row)),
      ).length,
    },
  };
}
