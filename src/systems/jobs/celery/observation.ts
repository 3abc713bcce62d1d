import { sumKnown, unique } from '../../../collections.ts';
import type { Bounds } from '../../../model/metrics.ts';
import type { Facts, QueueObservation, WorkerObservation } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, formatDuration, formatList, plural } from '../../../text/format.ts';
import type { Backlog } from './backlog.ts';
import type { Suspensions } from './control/suspensions.ts';
import type { HeldCounter } from './held.ts';
import type { Roster } from './roster.ts';
import type { Answers, Pool, Worker } from './worker.ts';

const maxRunningShown = 1000;
const heldWords = { atLeast: 'at least ', about: 'about ' } as const;

export const eventsOff = 'task events are off; turn them on with the action enable-events, or start workers with -E';

export type View = {
  readonly roster: Roster;
  readonly suspensions: Suspensions;
  /** Answers from before this time are too old to be shown. */
  readonly answersSince: number;
  /** The only queue that has been declared. Workers declare what they take from, so that must be it. */
  readonly soleQueue: string | null;
  /** There is no worker beyond those in the roster. */
  readonly hasAllWorkers: boolean;
};

function answersOf({ answers }: Worker, { answersSince }: View): Answers | null {
  return answers && answers.at >= answersSince ? answers : null;
}

/** The queues that it takes from, or would if nothing were paused or quiet. */
function queuesOf(worker: Worker, view: View): readonly string[] | null {
  const { suspensions, soleQueue } = view;
  const taken = suspensions.quietOf(worker)?.queues ?? answersOf(worker, view)?.queues;
  return taken ? unique([...taken, ...suspensions.pausedOn(worker)]) : soleQueue === null ? null : [soleQueue];
}

function isSilent(worker: Worker, { roster }: View): boolean {
  return worker.offlineAt !== null || roster.silenceOf(worker) !== null;
}

function stateOf(worker: Worker, view: View): Pick<WorkerObservation, 'state' | 'reason' | 'busy'> {
  const { latest, previous, offlineAt, answers } = worker;
  const busy = latest?.active;
  if (offlineAt !== null)
    return {
      state: 'draining',
      reason: 'it is shutting down, or has lost its connection',
      busy: busy ? undefined : busy,
    };
  const silentMs = view.roster.silenceOf(worker);
  if (silentMs !== null) {
    if (answers?.pool?.kind === 'solo')
      return { state: 'running', reason: 'a solo pool is silent while it runs a task' };
    return {
      state: 'stuck',
      reason: `no heartbeat for ${formatDuration(silentMs)}: killed, frozen, or a solo pool in a task`,
    };
  }
  const quiet = view.suspensions.quietOf(worker);
  if (!quiet || !latest) return { state: 'running', busy };
  const reason = 'quiet: it takes no new tasks';
  // Prefetched tasks show only as they start, so it has none left once it was idle for a whole beat.
  if (worker.isSettled)
    return previous && previous.at > quiet.at ? { state: 'draining', reason, busy } : { state: 'running', busy };
  return { state: 'draining', reason, busy: busy || previous?.active || 1 };
}

function factsOf(worker: Worker, answers: Answers | null): Facts {
  const { node, version, sendsEvents, latest } = worker;
  const pool = answers?.pool;
  return {
    Node: cleanName(node),
    Runs: `Celery ${version ?? ''}`.trim(),
    ...(pool && { Pool: `${plural(pool.size, 'task')} at once${pool.kind === 'other' ? '' : ` (${pool.kind})`}` }),
    ...(latest && { 'Tasks started': formatCount(latest.processed) }),
    'Task events':
      sendsEvents === null
        ? 'not known until it runs a task'
        : sendsEvents
          ? 'on'
          : 'off; the action enable-events turns them on',
  };
}

/** With task events the time in tasks is measured. Without, there is only what one moment showed. */
function loadOf(worker: Worker, pool: Pool | null | undefined): { percent: number | null; bounds?: Bounds } {
  const { latest, previous, sendsEvents, rates } = worker;
  // A solo pool reports only between its tasks, and so always as idle.
  if (!pool || !latest || (pool.kind === 'solo' && rates.jobs !== 0)) return { percent: null };
  const measured = sendsEvents ? rates.busy : null;
  const isSampled = measured === null && latest.processed !== previous?.processed;
  return {
    percent: Math.min(100, (100 * (measured ?? latest.active)) / pool.size),
    bounds: isSampled ? { loadPercent: 'about' } : undefined,
  };
}

export function observeWorker(worker: Worker, view: View): WorkerObservation {
  const { id, service, host, pid, startedAt, heardAt, latest, running, sendsEvents, rates } = worker;
  const answers = answersOf(worker, view);
  const queues = queuesOf(worker, view)?.map((name) => cleanName(name));
  const queue = queues?.length === 1 ? (queues[0] ?? null) : null;
  const isLive = !isSilent(worker, view);
  const load = loadOf(worker, answers?.pool);
  const tasks = isLive && (sendsEvents || answers) ? [...running].slice(0, maxRunningShown) : undefined;
  return {
    id,
    service,
    host,
    pool: null,
    pid,
    startedAt,
    ...stateOf(worker, view),
    seenAt: heardAt,
    metrics: isLive ? { jobsPerSec: rates.jobs, errorsPerSec: rates.errors, loadPercent: load.percent } : {},
    counters:
      isLive && latest
        ? { at: latest.stampedAt, jobs: latest.processed, errors: sendsEvents ? worker.errorsAtLatest : undefined }
        : undefined,
    bounds: load.bounds,
    jobs: tasks?.map(([task, { name, startedAt }]) => ({ id: cleanName(task), name, queue, startedAt })),
    queues,
    facts: factsOf(worker, answers),
  };
}

/** Whether it takes tasks from the queue now. Null where that is not known. */
function takesFrom(worker: Worker, queue: string, view: View): boolean | null {
  const { suspensions, soleQueue } = view;
  if (worker.offlineAt !== null || suspensions.quietOf(worker)) return false;
  const [pause, answers] = [suspensions.pauseOf(queue), answersOf(worker, view)];
  if (answers?.queues && answers.at >= (pause?.at ?? 0)) return answers.queues.includes(queue);
  if (pause && suspensions.names(pause, [...pause.consumers, ...pause.others], worker)) return false;
  return queue === soleQueue || null;
}

/** A task's events do not name its queue, so a queue has figures only if its workers serve no other. */
function figuresOf(
  queue: string,
  workers: readonly Worker[],
  view: View,
): Pick<QueueObservation, 'active' | 'jobsPerSec' | 'errorsPerSec'> {
  const own = workers.filter((worker) => queuesOf(worker, view)?.includes(queue) ?? true);
  const isKnown =
    view.hasAllWorkers && own.every((worker) => queuesOf(worker, view)?.length === 1 && !isSilent(worker, view));
  const sum = (figure: (worker: Worker) => number | null | undefined): number | null => {
    const values = own.map(figure);
    return isKnown && values.every((value) => typeof value === 'number') ? (sumKnown(values) ?? 0) : null;
  };
  return {
    active: sum(({ latest }) => latest?.active),
    jobsPerSec: sum(({ rates }) => rates.jobs),
    errorsPerSec: sum(({ rates }) => rates.errors),
  };
}

export function observeQueue(
  queue: string,
  workers: readonly Worker[],
  view: View,
  backlog: Backlog,
  held: HeldCounter,
): QueueObservation {
  const { lengths = [], total = null, problem, seenAt } = backlog.of(queue) ?? {};
  const counts = held.byQueue && (held.byQueue.get(queue) ?? { held: 0, scheduled: 0 });
  const verdicts = workers.map((worker) => takesFrom(worker, queue, view));
  const takers = workers.filter((_, at) => verdicts[at]);
  const isSure = view.hasAllWorkers && !verdicts.includes(null);
  const consumers = isSure || takers.length > 0 ? takers.length : null;
  // Somebody else may have had a worker let go of it.
  const isInferred = takers.some((worker) => !answersOf(worker, view)?.queues);
  const consumersBound = isInferred ? (isSure ? 'atMost' : 'about') : isSure ? undefined : 'atLeast';
  const wasPaused = view.suspensions.pauseOf(queue) !== null;
  // A worker that the pause does not know may have come with the queue.
  const paused = wasPaused && takers.length === 0 && (verdicts.includes(null) ? null : true);
  const priorities = lengths.flatMap((length, priority) => (length ? `${formatCount(length)} at ${priority}` : []));
  return {
    id: queue,
    name: cleanName(queue),
    waiting: total,
    ...figuresOf(queue, workers, view),
    delayed: counts?.scheduled ?? null,
    failed: null,
    oldestWaitSec: total === 0 ? 0 : null,
    seenAt,
    paused,
    consumers,
    bounds: {
      ...(held.bound && { delayed: held.bound }),
      ...(consumers !== null && consumersBound && { consumers: consumersBound }),
    },
    problem,
    facts: {
      ...(lengths.length > 1 && priorities.length > 0 && { Priorities: formatList(priorities, 10) }),
      ...(counts && {
        'Held by workers': `${held.bound ? heldWords[held.bound] : ''}${formatCount(counts.held)} prefetched, or running with acks_late`,
      }),
      ...(wasPaused && !paused && { Pause: 'a worker has started since, and the pause does not hold for it' }),
    },
  };
}
