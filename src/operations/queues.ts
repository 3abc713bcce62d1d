import { compareText, groupBy } from '../collections.ts';
import { UsageError } from '../errors.ts';
import type { QueueRow } from '../fleet/snapshot.ts';
import type { JobDetail, JobPage, JobSelection, JobSet, JobSummary, QueueControls } from '../model/job-controls.ts';
import { queueActionNames } from '../model/job-controls.ts';
import type { PlannedWrite, Refusal } from '../model/write.ts';
import type { Session } from '../session.ts';
import { formatList, plural } from '../text/format.ts';
import { guardedFilter, type Pattern } from '../text/pattern.ts';
import { ask, type Proposal, propose } from './proposal.ts';
import { noSuch } from './targets.ts';

export type QueueActionName = (typeof queueActionNames)[number];

/** The actions that its system offers for a queue in this state. */
export function queueActionsFor(session: Session, { origin, paused }: QueueRow): QueueActionName[] {
  const needless = paused ? 'pause' : 'resume';
  return queueActionNames.filter((action) => action !== needless && session.controls(origin).queues?.[action]);
}

export function findQueue(session: Session, name: string): QueueRow {
  const { queues } = session.fleet.whole();
  const [queue, ...others] = queues.filter((row) => row.name === name);
  if (!queue)
    throw noSuch(
      'queue',
      name,
      queues.map((row) => row.name),
    );
  if (others.length > 0) {
    const places = [queue, ...others].map(({ origin }) => `${origin.observation.system.name} at ${origin.source}`);
    throw new UsageError(
      `queue "${name}" is ambiguous: it is in ${formatList(places)}. Name one source, with ?prefix= if need be`,
    );
  }
  return queue;
}

/** The row may be from before a reconnect, so its controls are looked up anew. */
function reach(session: Session, row: QueueRow): { queue: QueueRow; controls: QueueControls } {
  const { origins, queues } = session.fleet.whole();
  const queue = origins.includes(row.origin) ? row : queues.find(({ id }) => id === row.id);
  if (!queue) throw new UsageError(`queue "${row.name}" has gone`);
  const controls = session.controls(queue.origin).queues;
  if (!controls) throw new UsageError(`${queue.origin.observation.system.name} does not show its jobs`);
  return { queue, controls };
}

export async function listJobs(session: Session, row: QueueRow, set: JobSet, limit: number): Promise<JobPage> {
  const { queue, controls } = reach(session, row);
  return ask(queue.origin, () => controls.jobs(queue.observation, set, limit));
}

/** Null when the job has gone. */
export async function readJob(session: Session, row: QueueRow, job: JobSummary): Promise<JobDetail | null> {
  const { queue, controls } = reach(session, row);
  return ask(queue.origin, () => controls.detail(queue.observation, job));
}

/** The jobs whose class or error matches. Throws a PatternError for a runaway regex. */
export function matchingJobs<Job extends JobSummary>(jobs: readonly Job[], pattern: Pattern): Job[] {
  return guardedFilter(jobs, (job) => pattern.test(job.name) || pattern.test(job.error ?? ''));
}

export type JobGroup = {
  readonly key: string;
  readonly name: string;
  readonly error: string | null;
  readonly jobs: readonly JobSummary[];
};

/** By class and error, largest first. Errors that differ only in their numbers or ids are one. */
export function groupJobs(jobs: readonly JobSummary[]): JobGroup[] {
  const shape = (error: string | null): string =>
    error?.split('\n', 1)[0]?.replace(/\b[\da-f-]{8,}\b|\d+(?:[.,]\d+)*/gi, '#') ?? '';
  return [...groupBy(jobs, (job) => `${job.name}\n${shape(job.error)}`)]
    .map(([key, group]) => ({ key, name: group[0]?.name ?? '', error: group[0]?.error ?? null, jobs: group }))
    .sort((a, b) => b.jobs.length - a.jobs.length || compareText(a.name, b.name));
}

/** `jobs` says which failed jobs to retry or delete; pause and resume ignore it. */
export async function proposeQueueAction(
  session: Session,
  action: QueueActionName,
  row: QueueRow,
  jobs: JobSelection,
): Promise<Proposal> {
  const { queue, controls } = reach(session, row);
  const control:
    | ((report: QueueRow['observation'], jobs: JobSelection) => Promise<PlannedWrite | Refusal>)
    | undefined = controls[action]?.bind(controls);
  if (!control) throw new UsageError(`"${action}" is not offered for ${queue.origin.observation.system.name} queues`);
  const which = jobs === 'all' ? 'all failed jobs' : plural(jobs.length, 'job');
  const titles = { retry: `Retry ${which} of`, delete: `Delete ${which} of`, pause: 'Pause', resume: 'Resume' };
  const request = {
    action,
    title: `${titles[action]} queue ${queue.name}`,
    subject: queue.name,
    parts: [{ origin: queue.origin, plan: () => control(queue.observation, jobs) }],
  };
  return propose(session, request, {});
}
