import { unique } from '../../collections.ts';
import type { Origin, QueueRow } from '../../fleet/snapshot.ts';
import { type AnyJobSet, type JobActionName, jobStates } from '../../model/job-controls.ts';
import type { Refusal } from '../../model/write.ts';
import { proposeJobAction } from '../../operations/jobs/change.ts';
import { setsForAction } from '../../operations/jobs/choose.ts';
import type { FoundJob } from '../../operations/jobs/found-job.ts';
import { jobActionsFor, notOffered } from '../../operations/jobs/offers.ts';
import { pauseActionFor, proposePause } from '../../operations/jobs/pause.ts';
import { type JobQuery, setsOf } from '../../operations/jobs/query.ts';
import { proposeRestore } from '../../operations/jobs/restore.ts';
import { describeProgress } from '../../operations/jobs/search.ts';
import { confirmProposal } from '../actions.ts';
import { ApplyProgress } from '../dialogs/apply-progress.ts';
import { showPreview } from '../dialogs/confirm.ts';
import type { Handlers } from '../keys.ts';
import type { Screen } from '../view.ts';

/* The keys that change jobs. Each opens a preview, which reads the whole set and gives the exact count. */

const verbs: Readonly<Record<JobActionName, string>> = { retry: 'retry', delete: 'delete', promote: 'run now' };

function confirmRestore(screen: Screen, path: string): void {
  showPreview(screen, {
    plan: (options) => proposeRestore(screen.session, path, options),
    start: (proposal) => new ApplyProgress(screen, proposal, { canStop: true }),
  });
}

function confirmJobAction(screen: Screen, action: JobActionName, query: JobQuery): void {
  showPreview(screen, {
    hasLimitAndRate: query.ids?.length !== 1,
    plan: ({ limit, ...options }, report) =>
      proposeJobAction(
        screen.session,
        action,
        { ...query, limit },
        { ...options, onProgress: (progress) => report(describeProgress(progress)) },
      ),
    start(proposal) {
      const { backup } = (proposal.details ?? {}) as { backup?: string };
      const undo = backup === undefined ? undefined : (): void => confirmRestore(screen, backup);
      return new ApplyProgress(screen, proposal, { canStop: true, undo });
    },
  });
}

/** The keys for every job that `query` chooses. `offered` gives the sets in which an action can be taken. */
export function jobHandlers(
  screen: Screen,
  query: JobQuery,
  offered: (action: JobActionName, set: AnyJobSet) => boolean,
  hintOf: (verb: string, action: JobActionName) => string = (verb) => verb,
): Handlers {
  const handler = (action: JobActionName): Handlers['retry'] => {
    const sets = setsForAction[action].filter((set) => setsOf(query).includes(set) && offered(action, set));
    // A state may be narrower than its set, as "dead" is than "failed".
    const states = query.states?.filter((state) => sets.some((set) => set === jobStates[state])) ?? sets;
    return (
      sets.length > 0 && {
        hint: hintOf(verbs[action], action),
        run: () => confirmJobAction(screen, action, { ...query, states }),
      }
    );
  };
  return { retry: handler('retry'), delete: handler('delete'), promote: handler('promote') };
}

/** Whether the system of any of these offers an action. */
export function offeredBy({ session }: Screen, rows: readonly { readonly origin: Origin }[]) {
  return (action: JobActionName, set: AnyJobSet): boolean =>
    rows.some((row) => jobActionsFor(session, row, set).includes(action));
}

/** The keys for just these jobs. Ids are unique only within a queue, so they must all be of one. */
export function chosenJobHandlers(screen: Screen, jobs: readonly FoundJob[]): Handlers {
  const [first] = jobs;
  const isOfFirst = (origin: Origin, queueId: string): boolean =>
    origin.key === first?.origin.key && queueId === first.stored.queueId;
  if (!first) return {};
  if (!jobs.every(({ origin, stored }) => isOfFirst(origin, stored.queueId))) {
    const refuse = { refusal: 'Mark the jobs of one queue at a time.' };
    return { retry: refuse, delete: refuse, promote: refuse };
  }
  const row = screen.session.fleet.snapshot.queues.find(({ origin, observation }) => isOfFirst(origin, observation.id));
  const query = {
    ...(row ? { queues: [row] } : { queueName: first.queue }),
    states: unique(jobs.map(({ set }) => set)),
    ids: jobs.map(({ id }) => id),
  };
  return jobHandlers(screen, query, offeredBy(screen, [first]));
}

function lacking({ session }: Screen, { origin }: QueueRow, action: JobActionName | 'pause'): Refusal {
  if (origin.stale) return { refusal: `Not now: ${origin.source} is not answering.` };
  return { refusal: `${notOffered(origin, `"${action}"`, session.controls(origin).jobs?.lacks[action])}.` };
}

/** On a queue's row: all its failed jobs, all its delayed ones, and the queue itself. */
export function queueHandlers(screen: Screen, queue: QueueRow): Handlers {
  const states = (['failed', 'delayed'] as const).filter((set) => queue[set] !== 0);
  const offered = offeredBy(screen, [queue]);
  const hold = pauseActionFor(screen.session, queue);
  const handlers = jobHandlers(
    screen,
    { queues: [queue], states },
    (action, set) => set === setsForAction[action][0] && offered(action, set),
    (verb, action) => (action === 'promote' ? 'run delayed' : `${verb} failed`),
  );
  const whyNot = (action: JobActionName, set: 'failed' | 'delayed'): Refusal =>
    queue[set] === 0 ? { refusal: `Queue ${queue.name} has no ${set} jobs.` } : lacking(screen, queue, action);
  return {
    retry: handlers.retry || whyNot('retry', 'failed'),
    delete: handlers.delete || whyNot('delete', 'failed'),
    promote: handlers.promote || whyNot('promote', 'delayed'),
    holdQueue:
      hold === null
        ? lacking(screen, queue, 'pause')
        : {
            hint: `${hold} queue`,
            run: () => confirmProposal(screen, () => proposePause(screen.session, hold, queue)),
          },
  };
}
