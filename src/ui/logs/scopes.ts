import { unique } from '../../collections.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import type { QueueRow, ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import { workerLabel } from '../../fleet/workers.ts';
import { formatList } from '../../text/format.ts';
import type { LogScope } from '../view.ts';

export function serviceLogScope({ label, names }: ServiceRow): LogScope {
  return { label, only: { services: names } };
}

export function workerLogScope(row: WorkerRow): LogScope {
  const workers = row.parts.flatMap(({ worker: { host, pid } }) => (pid === null ? [] : [{ host, pid }]));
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

/** The entries of any service that hold this value as a whole word. */
export function valueLogScope(label: string, value: string, before = '(?<![\\w-])'): LogScope {
  const regex = `${before}${value.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}(?![\\w-])`;
  return { label, terms: [{ field: 'message', regex, exclude: false }] };
}

/** A short id, such as BullMQ's 568, is a job's only after a word that says so. */
export function jobLogScope(id: string): LogScope {
  return valueLogScope(`job ${id}`, id, id.length < 8 ? '\\b(?:job|jid|job.?id|id)\\W{1,3}' : '\\b');
}
