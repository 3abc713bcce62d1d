import { compareText, getOrAdd, groupBy, sumKnown, unique } from '../collections.ts';
import { unknownMetrics } from '../model/metrics.ts';
import { fleetFigures, groupFigures } from './aggregate.ts';
import { type Claim, collectClaims, type QueueIndex, queuesNamed } from './claims.ts';
import type { IdOf } from './row-ids.ts';
import type {
  MergedFleet,
  Origin,
  QueueRow,
  Scope,
  ServiceRow,
  SharedCounter,
  WorkerPart,
  WorkerRow,
} from './snapshot.ts';
import { hasProcess, mergeWorkers } from './workers.ts';

/** The backlog's growth in jobs a second, where enough of it has been seen. */
export type GrowthOf = (queueId: string) => number | null;

function queueRows(origin: Origin, idOf: IdOf, growthOf: GrowthOf): QueueRow[] {
  return (origin.observation.queues ?? []).map((report) => {
    const id = idOf(origin, report.id);
    const growthPerSec = origin.stale ? null : growthOf(id);
    const drainSec =
      report.waiting && growthPerSec !== null && growthPerSec < 0 ? report.waiting / -growthPerSec : null;
    // Fields added after a spread take many times as long.
    const row = { origin, observation: report, growthPerSec, drainSec, ...report };
    row.id = id;
    return row;
  });
}

type Speakers = {
  /** What the systems call the service. */
  readonly names: Set<string>;
  /** For each system that knows the service, the names of the queues that it serves. */
  readonly queueNames: Map<Origin, Set<string>>;
};

function speakersOf(name: string, workers: readonly WorkerRow[], claims: readonly Claim[]): Speakers {
  const speakers: Speakers = { names: new Set([name]), queueNames: new Map() };
  const note = (origin: Origin, called: string | undefined, queues: readonly string[] = []): void => {
    speakers.names.add(called ?? name);
    const known = getOrAdd(speakers.queueNames, origin, () => new Set());
    for (const queue of queues) known.add(queue);
  };
  for (const { origin, report } of claims) {
    note(origin, report.name, report.standsInForQueue === undefined ? [] : [report.standsInForQueue]);
  }
  let last: WorkerPart | undefined;
  for (const { parts } of workers) {
    for (const part of parts) {
      const { origin, worker } = part;
      // Most workers of a service say just what the one before did.
      const isNews = origin !== last?.origin || worker.service !== last.worker.service || worker.queues;
      if (isNews) note(origin, worker.service, worker.queues);
      last = part;
    }
  }
  return speakers;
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
  const { names, queueNames } = speakersOf(name, workers, all);
  const origins = [...queueNames.keys()];
  const stale = origins.every((origin) => origin.stale);
  const rows = stale ? workers : workers.filter((row) => !row.stale);
  const claims = stale ? all : all.filter((claim) => !claim.origin.stale);
  const reports = claims.map((claim) => claim.report);
  const queues: QueueRow[] = [];
  for (const [origin, named] of queueNames)
    for (const queue of named) queues.push(...queuesNamed(index, origin, queue));
  const served = unique(queues);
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
    unsettled: workers.filter((row) => row.stale || row.state !== 'running'),
    workerCount,
    expectedWorkers: sumKnown(reports.map((report) => report.expectedWorkers)),
    metrics,
    bounds,
    queues: served,
    queued: sumKnown(served.map((queue) => (stale || !queue.origin.stale ? queue.waiting : null))),
    stale,
    seenAt: lastSign || Math.max(...origins.map((origin) => origin.seenAt)),
    auxiliary: reports.some((report) => report.auxiliary),
    crashes: reports.flatMap((report) => report.crashes ?? []),
    exits: Object.fromEntries(all.flatMap(({ origin, report }) => (report.exits ? [[origin.key, report.exits]] : []))),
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
    name: origin.observation.system.name,
    services: unique(rows.map((row) => row.service)),
    metrics: { ...unknownMetrics, ...report.metrics },
    bounds: report.bounds ?? {},
  };
}

/** Merges every system's report into one fleet. */
export function mergeFleet(origins: readonly Origin[], scope: Scope, idOf: IdOf, growthOf: GrowthOf): MergedFleet {
  const allQueues = origins.flatMap((origin) => queueRows(origin, idOf, growthOf));
  const index = groupBy(allQueues, (queue) => queue.name);
  let { claims, rows } = collectClaims(origins, mergeWorkers(origins, idOf), index);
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
    jobClasses: origins.flatMap((origin) => (origin.stale ? [] : (origin.observation.jobClasses ?? []))),
    sharedCounters: spanning.map(sharedCounter),
    totals: {
      ...fleetFigures(fresh, spanning),
      workers: sumKnown(fresh.map((service) => service.workerCount)) ?? (fresh.length > 0 ? null : 0),
      staleWorkers: services.flatMap((service) => service.unsettled).filter((row) => row.stale && hasProcess(row))
        .length,
      queued: sumKnown(queues.map((queue) => (queue.origin.stale ? null : queue.waiting))),
      coveredServices: fresh.filter(
        (service) => service.metrics.jobsPerSec !== null || service.workers.some((row) => counted.has(row)),
      ).length,
    },
  };
}
