import { fleetFigures, sumCounts, withCountBounds } from './aggregate.ts';
import type { GroupMetrics } from './group-metrics.ts';
import { countQueued } from './service-rows.ts';
import type { MergedFleet, ServiceRow, Totals } from './snapshot.ts';
import { hasProcess } from './workers.ts';

/** `isPartial`: some source is lost, or has not looked everywhere. */
export function totalsOf(
  { origins, services, queues }: Pick<MergedFleet, 'origins' | 'services' | 'queues'>,
  spanning: readonly GroupMetrics[],
  isPartial: boolean,
): Totals {
  const fresh = services.filter((service) => !service.stale);
  const isCut = (count: 'workers' | 'queued'): boolean =>
    isPartial || origins.some(({ observation }) => observation.bounds?.[count]);
  const served = new Set(queues.length > 0 ? fresh.flatMap((service) => service.queues) : []);
  const hasUnseenWorkers =
    isCut('workers') ||
    queues.some((queue) => queue.consumers === null && !served.has(queue)) ||
    (fresh.length === 0 && origins.some(({ observation }) => observation.unknown?.workers));
  const onlyManages = ({ auxiliary, workers }: ServiceRow): boolean =>
    auxiliary && workers.some(({ parts }) => parts.some(({ worker }) => worker.isManager));
  const counts = fresh
    .filter((service) => !onlyManages(service))
    .map(({ workerCount, bounds }) => ({ value: workerCount, bound: bounds.workers }));
  const workers =
    counts.length > 0 || hasUnseenWorkers ? sumCounts(counts, hasUnseenWorkers) : { value: 0, bound: undefined };
  const queued = countQueued(queues, false, isCut('queued'));
  const { metrics, bounds } = fleetFigures(fresh, spanning, isPartial);
  const counted = new Set(
    spanning.flatMap(({ observed, rows }) => (typeof observed.metrics?.jobsPerSec === 'number' ? rows : [])),
  );
  return {
    metrics,
    bounds: withCountBounds(bounds, workers, queued),
    workers: workers.value,
    staleWorkers: services.flatMap((service) => service.unsettled).filter((row) => row.stale && hasProcess(row)).length,
    queued: queued.value,
    coveredServices: fresh.filter(
      (service) =>
        service.metrics.jobsPerSec !== null || onlyManages(service) || service.workers.some((row) => counted.has(row)),
    ).length,
  };
}
