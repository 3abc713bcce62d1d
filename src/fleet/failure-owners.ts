import { getOrAdd, unique } from '../collections.ts';
import type { LogEntry } from '../model/log-entry.ts';
import type { Fleet } from './fleet.ts';
import type { WorkerPart } from './snapshot.ts';

/** Failures can come by the thousand, and rows change only with a poll. */
const rememberMs = 1000;

function mayHaveRun(
  { origin, worker }: WorkerPart,
  source: string,
  { service, host, pid, failure }: LogEntry,
): boolean {
  if (pid !== null) return worker.pid === pid && worker.host === host;
  if (origin.source !== source || worker.service !== service) return false;
  return !failure?.queue || (worker.queues?.includes(failure.queue) ?? true);
}

/** Gives the name of the row whose worker ran a failed job. Where several may have, the job system's name stays. */
export function failureOwners(fleet: Pick<Fleet, 'whole'>): (source: string, entry: LogEntry) => string {
  const owners = new Map<string, string>();
  let clearedAt = performance.now();
  return (source, entry) => {
    if (performance.now() - clearedAt > rememberMs) {
      owners.clear();
      clearedAt = performance.now();
    }
    const { service, host, pid, failure } = entry;
    return getOrAdd(owners, [source, service, host, pid, failure?.queue].join('\n'), () => {
      const rows = fleet.whole().workers.filter(({ parts }) => parts.some((part) => mayHaveRun(part, source, entry)));
      const [only, second] = unique(rows.map((row) => row.service));
      return only !== undefined && second === undefined ? only : service;
    });
  };
}
