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
import { keepUnchanged } from '../../kit/unchanged.ts';
import type { Rates } from './activity.ts';
import { describeProblem } from './counts.ts';
import type { QueueState, WatchedQueue } from './queue.ts';
import type { WorkerClient, WorkerList } from './workers.ts';

export const system: SystemInfo = { id: 'bullmq', name: 'BullMQ', role: 'jobs' };

/** A list without a worker that took a job this long after the last listed one left is not believed. */
const unlistedAfterMs = 3000;
const unlistedForMs = 60_000;

/** Where CLIENT SETNAME is refused, as on some hosted services, workers cannot be told from other clients. */
function countWorkers(queue: WatchedQueue, state: QueueState, listed: number, list: WorkerList): number | null {
  const now = performance.now();
  if (listed > 0) queue.listedAt = now;
  const tookJobs = queue.servedAt > queue.listedAt + unlistedAfterMs && now - queue.servedAt < unlistedForMs;
  const mayBeUnnamed = state.isLocked || (list.hasUnnamed && (!state.counts.waiting || state.meta.paused));
  return list.refusal || tookJobs || (queue.listedAt === Number.NEGATIVE_INFINITY && mayBeUnnamed) ? null : listed;
}

function problemOf({ activity }: WatchedQueue, state: QueueState, consumers: number | null): string | undefined {
  const { counts, meta, overdue } = state;
  const problems = [...counts.problems];
  if (activity.unreadable) problems.push(describeProblem('events', activity.unreadable));
  if (counts.sizes.paused && !meta.paused) {
    problems.push(`${plural(counts.sizes.paused, 'job')} left in its paused list will not run until it is resumed`);
  }
  if (overdue && consumers === 0 && !counts.waiting && !meta.paused) {
    problems.push(`${plural(overdue, 'delayed job')} overdue, and no worker serves it`);
  }
  return problems.length > 0 ? unique(problems).join('; ') : undefined;
}

const factsOf = keepUnchanged(
  ({ keys }: WatchedQueue, { meta, counts }: QueueState, rates: Rates): Facts => ({
    Prefix: cleanName(keys.prefix),
    ...(meta.version && { Library: meta.version }),
    'Completed/s': formatRate(rates.completed),
    'Final failures/s': formatRate(rates.failed),
    'Retries/s': formatRate(rates.retried),
    'Stalled/s': formatRate(rates.stalled),
    Prioritized: formatCount(counts.sizes.prioritized),
    'Waiting for children': formatCount(counts.sizes['waiting-children']),
    'Completed jobs kept': formatCount(counts.sizes.completed),
    ...(meta.concurrency && { 'Global concurrency': formatCount(meta.concurrency) }),
    ...(meta.rateLimit && { 'Rate limit': meta.rateLimit }),
  }),
);

function queueOf(
  queue: WatchedQueue,
  state: QueueState,
  rates: Rates,
  consumers: number | null,
  seenAt?: number,
): QueueObservation {
  const { keys, label, link, activity } = queue;
  const { counts, meta, oldestActive } = state;
  const wait = queue.wait.at(link.now() - (seenAt === undefined ? 0 : Date.now() - seenAt));
  return {
    id: keys.base,
    name: label,
    waiting: counts.waiting,
    active: counts.sizes.active,
    delayed: counts.sizes.delayed,
    failed: counts.sizes.failed,
    oldestWaitSec: wait.sec,
    oldestActive,
    lastFinishedAt: activity.lastFinishedAt === null ? undefined : link.clock.toLocal(activity.lastFinishedAt),
    seenAt,
    paused: meta.paused,
    jobsPerSec: rates.jobs,
    errorsPerSec: rates.errors,
    arrivalsPerSec: rates.added,
    consumers,
    bounds: {
      ...(rates.bound && { jobsPerSec: rates.bound, errorsPerSec: rates.bound }),
      ...(wait.bound && { oldestWaitSec: wait.bound }),
    },
    problem: problemOf(queue, state, consumers),
    facts: factsOf(queue, state, rates),
  };
}

const serviceOf = keepUnchanged(
  (queue: WatchedQueue, name: string, state: QueueState, rates: Rates, hasCount: boolean): ServiceObservation => {
    const [{ concurrency }, { active }] = [state.meta, state.counts.sizes];
    // The workers' own concurrency, which Redis does not hold, may be the tighter limit.
    const loadPercent = concurrency && active !== null ? Math.min(100, (100 * active) / concurrency) : null;
    return {
      name,
      consumersOf: name,
      ...(!hasCount && { workerCount: null }),
      metrics: { jobsPerSec: rates.jobs, errorsPerSec: rates.errors, ...(loadPercent !== null && { loadPercent }) },
      bounds: {
        ...(rates.bound && { jobsPerSec: rates.bound, errorsPerSec: rates.bound }),
        ...(loadPercent !== null && loadPercent < 100 && { loadPercent: 'atLeast' }),
      },
      facts: factsOf(queue, state, rates),
    };
  },
);

const workerOf = keepUnchanged(
  ({ id, name, address, host, connectedAt }: WorkerClient, queue: string): WorkerObservation => ({
    id,
    label: name ?? address,
    service: queue,
    host,
    pool: null,
    pid: null,
    startedAt: connectedAt,
    state: 'running',
    indirect: true,
    metrics: {},
    queues: [queue],
    facts: { Connection: address, ...(name && { Name: name }) },
  }),
);

const underPool =
  'add the source that keeps the workers up, with ?queues=SERVICE:NAME; or use hivetop run --queue NAME';
const byQueue = 'BullMQ counts by queue, not by worker';

/** `seenAt` gives when a queue was read, if its figures may have changed since. */
export function observe(
  watched: readonly WatchedQueue[],
  list: WorkerList,
  seenAt: (queue: WatchedQueue) => number | undefined,
): Observation {
  let isSampling = false;
  const rows = watched.flatMap((queue) => {
    const { state, activity, label, link } = queue;
    if (!state) return [];
    const { rates } = activity;
    const workers = list.of(queue.keys).map((client) => workerOf(client, label));
    const consumers = countWorkers(queue, state, workers.length, list);
    // Work was done and no worker has been listed: either the last has just left, or they have no names.
    const mayBeUnnamed = Boolean(rates.jobs) && consumers === 0 && queue.listedAt === Number.NEGATIVE_INFINITY;
    isSampling ||= mayBeUnnamed || (rates.jobs === null && activity.isSampling);
    return {
      workers,
      queue: queueOf(queue, state, rates, consumers, seenAt(queue)),
      service: serviceOf(queue, label, state, rates, consumers !== null),
      classes: queue.classes.observe(label, activity, link.clock.isKnown ? link.now() : null),
    };
  });
  const noRates = 'the event stream cannot be read, and no worker has the metrics option';
  const unlisted = list.refusal ?? 'jobs are being taken by workers whose connections have no name (CLIENT SETNAME)';
  return {
    system,
    queues: rows.map(({ queue }) => queue),
    services: rows.map(({ service }) => service),
    workers: rows.flatMap(({ workers }) => workers),
    jobClasses: rows.flatMap(({ classes }) => classes),
    pending: pendingOf(isSampling && { kind: 'rates' }),
    unknown: {
      jobsPerSec: watched.some(({ activity }) => activity.unreadable) ? noRates : byQueue,
      errorsPerSec: byQueue,
      loadPercent: "Redis does not hold a BullMQ worker's concurrency; a queue's global concurrency is used if set",
      cpuPercent: `BullMQ reports no CPU; ${underPool}`,
      memoryBytes: `BullMQ reports no memory; ${underPool}`,
      logs: `BullMQ keeps only failures and job logs; for the workers' output, ${underPool}`,
      ...(rows.some(({ queue }) => queue.consumers === null) && { workers: unlisted }),
    },
  };
}
