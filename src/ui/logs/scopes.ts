import { unique } from '../../collections.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import type { QueueRow, ServiceRow, Snapshot, WorkerRow } from '../../fleet/snapshot.ts';
import { workerLabel } from '../../fleet/workers.ts';
import { parseTerms, valueTerm } from '../../logs/terms.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import { formatList } from '../../text/format.ts';
import { hasKeeper } from '../offers.ts';
import type { LogScope } from '../view.ts';

function processesOf({ parts }: WorkerRow): Pick<LogEntry, 'host' | 'pid'>[] {
  return parts.flatMap(({ worker: { host, pid } }) => (pid === null ? [] : [{ host, pid }]));
}

/** A file's lines go by the file's name, so only their pid ties them to a service. */
export function serviceLogScope({ label, names, workers }: ServiceRow, { snapshot }: ViewSnapshot): LogScope {
  const hasFiles = snapshot.sources.some(({ kind }) => kind === 'file');
  return { label, only: { services: names, ...(hasFiles && { workers: workers.flatMap(processesOf) }) } };
}

export function workerLogScope(row: WorkerRow): LogScope {
  const workers = processesOf(row);
  // A container has no pid, and its entries carry its name as their pool.
  if (row.pid === null && row.pool !== null && hasKeeper(row))
    return { label: workerLabel(row), only: { pools: [row.pool], workers } };
  if (workers.length > 0) return { label: workerLabel(row), only: { workers } };
  return { label: row.service, only: { services: [row.service] } };
}

/** The logs of the services that work on it, and failures logged under its own name. */
export function queueLogScope({ id, name }: QueueRow, { snapshot }: ViewSnapshot): LogScope {
  const serving = snapshot.services.filter((service) => service.queues.some((queue) => queue.id === id));
  const label =
    formatList(
      serving.map((service) => service.label),
      3,
    ) || `queue ${name}`;
  return { label, only: { services: unique([name, ...serving.flatMap((service) => service.names)]) } };
}

/** The names under which the work on other queues, and on those alone, is logged. */
function namesOfOtherQueues(queue: string, { services, queues }: Snapshot): string[] {
  const mayServe = (service: ServiceRow): boolean =>
    service.queues.length === 0 || service.queues.some(({ name }) => name === queue);
  const own = new Set([queue, ...services.filter(mayServe).flatMap(({ names }) => names)]);
  return unique([...queues.map(({ name }) => name), ...services.flatMap(({ names }) => names)]).filter(
    (name) => !own.has(name),
  );
}

/** The entries of any service that name the job. Each queue may count its own jobs, so a number can mean another. */
export function jobLogScope(id: string, queue: string | null, snapshot: Snapshot): LogScope {
  const except = queue !== null && /^\d+$/.test(id) ? { services: namesOfOtherQueues(queue, snapshot) } : undefined;
  return { label: `job ${id}`, terms: parseTerms(valueTerm(id)), except };
}
