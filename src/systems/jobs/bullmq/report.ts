import { unique } from '../../../collections.ts';
import type {
  Facts,
  Observation,
  QueueObservation,
  ServiceObservation,
  SystemInfo,
  WorkerObservation,
} from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, formatRate, plural } from '../../../text/format.ts';
import type { Rates } from './activity.ts';
import { describeProblem } from './counts.ts';
import type { WatchedQueue } from './queue.ts';
import type { WorkerClient, WorkerList } from './workers.ts';

/** A list without a worker that took a job this long after the last listed one left is not believed. */
const unlistedAfterMs = 3000;
const unlistedForMs = 60_000;

function countWorkers(queue: WatchedQueue, list: WorkerList): number | null {
  if (list.refusal) return null;
  const listed = list.byQueue.get(queue.keys.base)?.length ?? 0;
  if (listed > 0) queue.listedAt = performance.now();
  // Where CLIENT SETNAME is refused, as on some hosted services, workers cannot be told from other clients.
  const unlisted =
    queue.servedAt > queue.listedAt + unlistedAfterMs && performance.now() - queue.servedAt < unlistedForMs;
  return unlisted ? null : listed;
}

function problemOf({ counts, meta, activity }: WatchedQueue): string | undefined {
  const problems = [...(counts?.problems ?? [])];
  if (activity.unreadable) problems.push(describeProblem('events', activity.unreadable));
  if (counts?.sizes.paused && !meta.paused) {
    problems.push(`${plural(counts.sizes.paused, 'job')} left in its paused list will not run until it is resumed`);
  }
  return problems.length > 0 ? unique(problems).join('; ') : undefined;
}

function factsOf({ keys, meta, counts }: WatchedQueue, rates: Rates): Facts {
  return {
    Prefix: cleanName(keys.prefix),
    ...(meta.version && { Library: meta.version }),
    'Completed/s': formatRate(rates.completed),
    'Final failures/s': formatRate(rates.failed),
    'Retries/s': formatRate(rates.retried),
    'Stalled/s': formatRate(rates.stalled),
    Prioritized: formatCount(counts?.sizes.prioritized ?? null),
    'Waiting for children': formatCount(counts?.sizes['waiting-children'] ?? null),
    'Completed jobs kept': formatCount(counts?.sizes.completed ?? null),
    ...(meta.concurrency && { 'Global concurrency': formatCount(meta.concurrency) }),
    ...(meta.rateLimit && { 'Rate limit': meta.rateLimit }),
  };
}

function oldestWaitOf({ counts, waitingSince }: WatchedQueue, now: number): number | null {
  if (counts?.waiting === 0) return 0;
  return waitingSince === null ? null : Math.max(0, now - waitingSince) / 1000;
}

function queueReport(queue: WatchedQueue, consumers: number | null, oldestWaitSec: number | null): QueueObservation {
  const { counts, activity } = queue;
  const { rates } = activity;
  return {
    id: queue.keys.base,
    name: queue.label,
    waiting: counts?.waiting ?? null,
    active: counts?.sizes.active ?? null,
    delayed: counts?.sizes.delayed ?? null,
    failed: counts?.sizes.failed ?? null,
    oldestWaitSec,
    paused: queue.meta.paused,
    jobsPerSec: rates.jobsPerSec,
    errorsPerSec: rates.errorsPerSec,
    arrivalsPerSec: rates.added,
    consumers,
    bounds: rates.bounds,
    problem: problemOf(queue),
    facts: factsOf(queue, rates),
  };
}

function serviceReport({ meta }: WatchedQueue, queue: QueueObservation): ServiceObservation {
  const { name, jobsPerSec, errorsPerSec, active, consumers, facts } = queue;
  // The workers' own concurrency, which Redis does not hold, may be the tighter limit.
  const loadPercent = meta.concurrency && active !== null ? Math.min(100, (100 * active) / meta.concurrency) : null;
  return {
    name,
    consumersOf: name,
    ...(consumers === null && { workerCount: null }),
    metrics: { jobsPerSec, errorsPerSec, ...(loadPercent !== null && { loadPercent }) },
    bounds: { ...queue.bounds, ...(loadPercent !== null && loadPercent < 100 && { loadPercent: 'atLeast' }) },
    facts,
  };
}

function workerReports(label: string, clients: readonly WorkerClient[] = []): WorkerObservation[] {
  return clients.map(({ id, name, address, host, connectedAt }) => ({
    id,
    label: name ?? address,
    service: label,
    host,
    pool: null,
    pid: null,
    startedAt: connectedAt,
    state: 'running',
    metrics: {},
    queues: [label],
    facts: { Connection: address, ...(name && { Name: name }) },
  }));
}

function needsAnotherPoll(
  { activity, counts, listedAt }: WatchedQueue,
  { jobsPerSec, consumers }: QueueObservation,
): boolean {
  if (jobsPerSec === null) return !activity.unreadable || typeof counts?.completedTotal === 'number';
  // Work was done and no worker has been listed: either the last has just left, or they have no names.
  return jobsPerSec > 0 && consumers === 0 && listedAt === Number.NEGATIVE_INFINITY;
}

const underPool = 'start the workers with hivetop run --queue NAME';

/** What was last reported of a queue, and from what. */
type Row = {
  readonly revision: number;
  readonly clients: readonly WorkerClient[] | undefined;
  queue: QueueObservation;
  readonly service: ServiceObservation;
  readonly workers: readonly WorkerObservation[];
};

export const system: SystemInfo = { id: 'bullmq', name: 'BullMQ', role: 'jobs' };

/** Makes the reports. What has not changed is not made again. */
export class Reports {
  readonly #rows = new WeakMap<WatchedQueue, Row>();

  constructor(private readonly list: WorkerList) {}

  of(watched: readonly WatchedQueue[]): Observation {
    const now = watched[0]?.link.now() ?? 0;
    const queues: QueueObservation[] = [];
    const services: ServiceObservation[] = [];
    const workers: WorkerObservation[] = [];
    let sampling = false;
    for (const queue of watched) {
      const row = this.#row(queue, now);
      queues.push(row.queue);
      services.push(row.service);
      for (const worker of row.workers) workers.push(worker);
      sampling ||= needsAnotherPoll(queue, row.queue);
    }
    const noRates = 'the event stream cannot be read, and no worker has the metrics option';
    const unlisted =
      this.list.refusal ?? 'jobs are being taken by workers whose connections have no name (CLIENT SETNAME)';
    const unknown = {
      jobsPerSec: watched.some(({ activity }) => activity.unreadable)
        ? noRates
        : 'BullMQ counts by queue, not by worker',
      errorsPerSec: 'BullMQ counts by queue, not by worker',
      loadPercent: "Redis does not hold a BullMQ worker's concurrency; a queue's global concurrency is used if set",
      cpuPercent: `BullMQ reports no CPU; ${underPool}`,
      memoryBytes: `BullMQ reports no memory; ${underPool}`,
      logs: `BullMQ keeps only failures and job logs; for the workers' output, ${underPool}`,
      ...(queues.some(({ consumers }) => consumers === null) && { workers: unlisted }),
    };
    return { system, queues, services, workers, pending: pendingOf(sampling && { kind: 'rates' }), unknown };
  }

  #row(queue: WatchedQueue, now: number): Row {
    const { revision, label } = queue;
    const clients = this.list.byQueue.get(queue.keys.base);
    const consumers = countWorkers(queue, this.list);
    const oldestWaitSec = oldestWaitOf(queue, now);
    const last = this.#rows.get(queue);
    const hasSameWorkers = last && last.clients === clients && last.queue.name === label;
    if (hasSameWorkers && last.revision === revision && last.queue.consumers === consumers) {
      if (last.queue.oldestWaitSec !== oldestWaitSec) last.queue = { ...last.queue, oldestWaitSec };
      return last;
    }
    const report = queueReport(queue, consumers, oldestWaitSec);
    const workers = hasSameWorkers ? last.workers : workerReports(label, clients);
    const row = { revision, clients, queue: report, service: serviceReport(queue, report), workers };
    this.#rows.set(queue, row);
    return row;
  }
}
