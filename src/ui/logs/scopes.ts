import { unique } from '../../collections.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import type { QueueRow, ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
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

/** The entries of any service that name the job. */
export function jobLogScope(id: string): LogScope {
  return { label: `job ${id}`, terms: parseTerms(valueTerm(id)) };
}
