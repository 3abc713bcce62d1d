import type { Origin } from '../../fleet/snapshot.ts';
import type { AnyJobSet, JobDetail, JobRun, JobSummary, StoredJob } from '../../model/job-controls.ts';
import type { Session } from '../../session.ts';
import { cleanText, markCut, maxTextLength } from '../../text/clean.ts';
import { maskSecrets } from '../../text/mask-values.ts';
import { ask } from '../proposal.ts';
import { controlsOf } from './offers.ts';

/** A job as it may be shown. `origin` and `stored` are for the operations on it, and hold its secrets. */
export type FoundJob = JobSummary & {
  /** Tells it from the other jobs of the fleet, and is the same in the next search. */
  readonly key: string;
  readonly set: AnyJobSet;
  readonly arguments: string | null;
  readonly run?: JobRun;
  readonly origin: Origin;
  readonly stored: StoredJob;
};

export type ShowOptions = { readonly showSecrets?: boolean };

function showArguments(text: string | null, { showSecrets }: ShowOptions): string | null {
  if (text === null) return null;
  const start = text.slice(0, maxTextLength);
  const shown = cleanText(showSecrets ? start : maskSecrets(start), 2 * maxTextLength);
  return start.length < text.length ? markCut(shown, text.length - start.length) : shown;
}

function showProse(text: string, { showSecrets }: ShowOptions): string {
  return showSecrets ? text : maskSecrets(text, 'prose');
}

export function toFoundJob(
  origin: Origin,
  queue: string,
  set: AnyJobSet,
  stored: StoredJob,
  options: ShowOptions,
): FoundJob {
  const { id, name, state, error, time, attempts, run } = stored;
  return {
    key: `${origin.key} ${stored.queueId} ${state} ${id}`,
    id,
    queue,
    name,
    state,
    error: error && showProse(error, options),
    time,
    attempts,
    arguments: showArguments(stored.arguments, options),
    set,
    run: run?.progress ? { ...run, progress: showProse(run.progress, options) } : run,
    origin,
    stored,
  };
}

/** The fields that a list gives. */
export function summaryOf({ id, queue, name, state, error, time, attempts }: JobSummary): JobSummary {
  return { id, queue, name, state, error, time, attempts };
}

/** Null when the job has gone, or has moved on since it was found. */
export async function readJobDetail(
  session: Session,
  job: FoundJob,
  options: ShowOptions = {},
): Promise<JobDetail | null> {
  const origin = session.fleet.whole().origins.find(({ key }) => key === job.origin.key) ?? job.origin;
  const detail = await ask(origin, () => controlsOf(session, origin).detail(job.stored), session);
  if (!detail) return null;
  const show = (text: string): string => showProse(text, options);
  return {
    ...summaryOf(job),
    error: job.stored.error && show(job.stored.error),
    arguments: showArguments(detail.arguments, options),
    backtrace: detail.backtrace.map(show),
    logs: detail.logs.map(show),
    facts: Object.fromEntries(Object.entries(detail.facts).map(([label, text]) => [label, show(text)])),
  };
}
