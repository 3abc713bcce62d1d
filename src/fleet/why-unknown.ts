import { unique } from '../collections.ts';
import { isUsage, type MetricName } from '../model/metrics.ts';
import type { Origin, WorkerRow } from './snapshot.ts';

/**
 * Why a row lacks a figure, in the words of the systems that are best placed to give it. The others would only advise
 * adding a source that is there already.
 */
export function whyUnknown(origins: readonly Origin[], workers: readonly WorkerRow[], name: MetricName): string[] {
  const all = origins.filter(({ observation }) => observation.unknown?.[name]);
  const keepers = all.filter(({ observation }) => observation.system.role === 'keeper');
  // A job system that sees only queues or connections leaves the counting to the keeper.
  const seesWorkers = ({ key }: Origin): boolean =>
    workers.some(({ parts }) => parts.some(({ origin, worker }) => origin.key === key && !worker.indirect));
  const counters = isUsage(name) ? [] : all.filter((origin) => !keepers.includes(origin) && seesWorkers(origin));
  const best = [counters, keepers].find((some) => some.length > 0) ?? all;
  return unique(best.flatMap(({ observation }) => observation.unknown?.[name] ?? []));
}
