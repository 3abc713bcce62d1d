import { groupBy, unique } from '../../../../collections.ts';
import { HivetopError } from '../../../../errors.ts';
import type { QueueObservation, WorkerObservation } from '../../../../model/observation.ts';
import { isRefusal, type PlannedWrite, type Refusal } from '../../../../model/write.ts';
import { cleanName } from '../../../../text/clean.ts';
import { formatList, plural } from '../../../../text/format.ts';
import { waitFor } from '../../../kit/wait-for.ts';
import type { Worker } from '../worker.ts';
import type { Question } from './mailbox.ts';
import { answerTimeoutMs, askWorker, forgetsOnReconnect, type Remote, reachAlone, sharedName } from './remote.ts';
import { queueNames } from './survey.ts';

/* Quieting a worker and pausing a queue both come down to which queues a worker takes from. */

/** Has it take from these queues or let go of them, and sees that it has. Its answer comes before the effect. */
async function setQueues(
  remote: Remote,
  worker: Worker,
  queues: readonly string[],
  takes: boolean,
  signal: AbortSignal,
  timeoutMs?: number,
): Promise<void> {
  const requests = queues.map((queue): Question => [takes ? 'add_consumer' : 'cancel_consumer', { queue }]);
  if (requests.length === 0) return;
  await askWorker(remote, worker, requests, signal, timeoutMs);
  const hasDone = async (): Promise<boolean> => {
    const [answers = []] = await askWorker(remote, worker, [['active_queues']], signal, timeoutMs);
    return answers.map(queueNames).every((own) => queues.every((queue) => own.includes(queue) === takes));
  };
  if (!(await waitFor(hasDone, { timeoutMs: answerTimeoutMs, signal })))
    throw new HivetopError(`${cleanName(worker.node)} agreed, but its queues are as they were`);
  // Its last answers no longer hold.
  for (const other of remote.roster.listening)
    if (other.node === worker.node) other.answers &&= { ...other.answers, queues: null };
}

/** Stops it taking tasks. It runs those that it has prefetched. */
export async function quiet(remote: Remote, worker: Worker, signal: AbortSignal, timeoutMs?: number): Promise<void> {
  const { suspensions } = remote;
  const [[answer] = [], [stats] = []] = await askWorker(
    remote,
    worker,
    [['active_queues'], ['stats']],
    signal,
    timeoutMs,
  );
  const queues = queueNames(answer);
  const taken = unique([...queues, ...suspensions.pausedOn(worker), ...(suspensions.quietOf(worker)?.queues ?? [])]);
  // Noted first, so that what an interrupted quiet took can be given back.
  await suspensions.noteQuiet(worker, taken, stats);
  await setQueues(remote, worker, queues, false, signal, timeoutMs);
  // It went on with its work meanwhile.
  const [[later] = []] = await askWorker(remote, worker, [['stats']], signal, timeoutMs);
  await suspensions.noteQuiet(worker, taken, later);
}

export async function unquiet(remote: Remote, worker: Worker, signal: AbortSignal): Promise<void> {
  const { suspensions } = remote;
  const paused = suspensions.pausedOn(worker);
  const queues = suspensions.takenFrom(worker).filter((queue) => !paused.includes(queue));
  await setQueues(remote, worker, queues, true, signal);
  await suspensions.forgetQuiet(worker);
}

export async function planQuiet(remote: Remote, observed: WorkerObservation): Promise<PlannedWrite | Refusal> {
  const worker = reachAlone(remote, observed);
  if (isRefusal(worker)) return worker;
  return {
    effects: ['It finishes the tasks that it has, prefetched ones too, and takes no new ones until it is resumed.'],
    stops: { workerIds: [observed.id], drains: 'yes' },
    async apply(signal) {
      await quiet(remote, worker, signal);
      return `${cleanName(worker.node)} takes from no queue`;
    },
  };
}

export async function planUnquiet(remote: Remote, observed: WorkerObservation): Promise<PlannedWrite | Refusal> {
  const worker = reachAlone(remote, observed);
  if (isRefusal(worker)) return worker;
  const node = cleanName(worker.node);
  if (!remote.suspensions.quietOf(worker))
    return { effects: ['A worker that is not quiet is left alone.'], apply: async () => `${node} was not quiet` };
  return {
    effects: ['It takes from its queues again, except those that are paused.'],
    warnings: [forgetsOnReconnect],
    async apply(signal) {
      await unquiet(remote, worker, signal);
      return `${node} takes tasks again`;
    },
  };
}

/** Every worker that listens, each with queues that it has just named. */
async function surveyAll(remote: Remote, queue: string): Promise<Worker[] | Refusal> {
  const { survey, roster, suspensions } = remote;
  const began = Date.now();
  await Promise.all([survey.run(), suspensions.read()]);
  if (survey.failure)
    return { refusal: `Celery pauses a queue at its workers, which cannot be asked: ${survey.failure}` };
  if (survey.completedAt < began)
    return { refusal: `a worker did not answer, and it may take from ${cleanName(queue)}; try again` };
  const workers = roster.listening.filter(({ heardAt }) => heardAt >= began);
  const unclear = workers.find(({ answers }) => !answers?.queues);
  return unclear
    ? { refusal: sharedName(remote, unclear) ?? `${cleanName(unclear.node)} did not name its queues; try again` }
    : workers;
}

async function forEachName(workers: readonly Worker[], write: (worker: Worker) => Promise<void>): Promise<void> {
  const byName = [...groupBy(workers, ({ node }) => node).values()];
  const results = await Promise.allSettled(byName.map(([first]) => first && write(first)));
  for (const result of results) if (result.status === 'rejected') throw result.reason;
}

const namesOf = (workers: readonly Worker[]): string => formatList(unique(workers.map(({ node }) => cleanName(node))));

export async function planPause(
  remote: Remote,
  { id: queue, name }: QueueObservation,
): Promise<PlannedWrite | Refusal> {
  const { suspensions } = remote;
  const takersIn = (workers: readonly Worker[]): Worker[] =>
    workers.filter(({ answers }) => answers?.queues?.includes(queue));
  const planned = await surveyAll(remote, queue);
  if (isRefusal(planned)) return planned;
  if (takersIn(planned).length === 0)
    return {
      refusal: suspensions.pauseOf(queue)
        ? `queue ${name} is paused already`
        : `Celery pauses a queue at its workers, and none takes from ${name}`,
    };
  return {
    effects: [
      `No more tasks are taken from it by ${namesOf(takersIn(planned))}. Those already prefetched or scheduled still run.`,
    ],
    warnings: [
      'Celery pauses at the workers, so one that starts later takes from the queue again.',
      forgetsOnReconnect,
    ],
    async apply(signal) {
      const workers = await surveyAll(remote, queue);
      if (isRefusal(workers)) throw new HivetopError(workers.refusal);
      const takers = takersIn(workers);
      const isOwed = (worker: Worker): boolean =>
        takers.includes(worker) ||
        [...suspensions.pausedOn(worker), ...(suspensions.quietOf(worker)?.queues ?? [])].includes(queue);
      await suspensions.notePause(
        queue,
        workers.filter(isOwed),
        workers.filter((worker) => !isOwed(worker)),
      );
      await forEachName(takers, (worker) => setQueues(remote, worker, [queue], false, signal));
      return `queue ${name} is paused: ${plural(takers.length, 'worker')} let go of it`;
    },
  };
}

export async function planResume(
  remote: Remote,
  { id: queue, name }: QueueObservation,
): Promise<PlannedWrite | Refusal> {
  const { suspensions } = remote;
  const workers = await surveyAll(remote, queue);
  if (isRefusal(workers)) return workers;
  if (!suspensions.pauseOf(queue))
    return { refusal: `hivetop has not paused queue ${name}, so it does not know which workers to give it to` };
  const owed = workers.filter((worker) => suspensions.pausedOn(worker).includes(queue) && !suspensions.quietOf(worker));
  return {
    effects: [
      owed.length > 0
        ? `Tasks are taken from it again by ${namesOf(owed)}.`
        : 'None of the workers that let go of it can take from it now, so only the mark of the pause goes.',
    ],
    warnings: owed.length > 0 ? [forgetsOnReconnect] : [],
    async apply(signal) {
      await forEachName(owed, (worker) => setQueues(remote, worker, [queue], true, signal));
      await suspensions.forgetPause(queue);
      return `queue ${name} is resumed: ${plural(owed.length, 'worker')} took it up again`;
    },
  };
}
