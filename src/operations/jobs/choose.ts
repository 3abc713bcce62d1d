import { getOrAdd, unique } from '../../collections.ts';
import { HivetopError, UsageError } from '../../errors.ts';
import type { Origin, QueueRow } from '../../fleet/snapshot.ts';
import type { JobActionName, StoredJob } from '../../model/job-controls.ts';
import type { Session } from '../../session.ts';
import { cleanName } from '../../text/clean.ts';
import { formatList, plural } from '../../text/format.ts';
import type { FoundJob } from './found-job.ts';
import { controlsOf, notOffered } from './offers.ts';
import { JobFilter, type JobQuery, setsOf } from './query.ts';
import { queuesNamed, requireOne } from './queue-names.ts';
import { type SearchOptions, searchJobs } from './search.ts';

/** The jobs are held in memory from the preview to the write. */
const most = { jobs: 1_000_000, chars: 512 * 1024 * 1024 };
const sampleSize = 3;

/** The sets that each action can be for. The first is meant unless a state is given. */
export const setsForAction = {
  retry: ['failed'],
  delete: ['failed', 'waiting', 'delayed'],
  promote: ['delayed'],
} as const satisfies Record<JobActionName, readonly string[]>;

export type QueueJobs = {
  readonly origin: Origin;
  readonly id: string;
  readonly name: string;
  /** Null for a queue that only stored jobs name. */
  readonly row: QueueRow | null;
  readonly jobs: StoredJob[];
};

export type Choice = {
  readonly queues: readonly QueueJobs[];
  readonly count: number;
  /** "failed", or "failed or waiting". */
  readonly kind: string;
  readonly sample: readonly FoundJob[];
  /** How many more the query chose, that have been retried before. */
  readonly retriedBefore: number;
  /** Why there may be more. */
  readonly gaps: readonly string[];
};

export function describeRetried(count: number): string {
  return `${plural(count, 'job')} already retried ${count === 1 ? 'is' : 'are'} left out; --id retries one again`;
}

/** Finds exactly the jobs that a write is for. Throws a UsageError where there are none, or an id is not among them. */
export async function chooseJobs(
  session: Session,
  action: JobActionName,
  given: JobQuery,
  options: Pick<SearchOptions, 'onProgress' | 'signal'>,
): Promise<Choice> {
  const allowed: readonly string[] = setsForAction[action];
  const query = { ...given, states: given.states ?? allowed.slice(0, 1) };
  const { queueName, ids } = query;
  const sets = setsOf(query);
  if (sets.some((set) => !allowed.includes(set))) throw new UsageError(`${action} is for ${allowed.join(' or ')} jobs`);
  const rows = query.queues ?? (queueName === undefined ? [] : queuesNamed(session.fleet.whole().queues, queueName));
  if (queueName !== undefined) requireOne(queueName, rows);
  const [only] = rows.length === 1 ? rows : [];
  if (only && !only.origin.stale) {
    const { sets: offered, lacks } = controlsOf(session, only.origin);
    const [set = 'failed'] = sets;
    if (!sets.some((one) => offered[one]?.includes(action)))
      throw new UsageError(notOffered(only.origin, `"${action}" of ${set} jobs`, lacks[action] ?? lacks[set]));
  }

  const queues = new Map<string, QueueJobs>();
  const sample: FoundJob[] = [];
  const found = new Set<string>();
  const missing = new Set(ids);
  let [count, chars, retriedBefore] = [0, 0, 0];
  const skips = ({ wasRetried }: StoredJob): boolean =>
    action === 'retry' && !ids && wasRetried === true && ++retriedBefore > 0;
  const rowOf = ({ key }: Origin, id: string): QueueRow | null =>
    session.fleet.whole().queues.find(({ origin, observation }) => origin.key === key && observation.id === id) ?? null;
  function onJobs(jobs: readonly FoundJob[]): void {
    for (const job of jobs) {
      const { origin, stored, queue: name } = job;
      const { queueId: id } = stored;
      getOrAdd(queues, `${origin.key} ${id}`, () => ({ origin, id, name, row: rowOf(origin, id), jobs: [] })).jobs.push(
        {
          ...stored,
          arguments: null,
        },
      );
      if (sample.length < sampleSize) sample.push(job);
      missing.delete(job.id);
      found.add(job.set);
      chars += stored.arguments?.length ?? 0;
    }
    count += jobs.length;
    if (count > most.jobs || chars > most.chars)
      throw new UsageError(
        `too many jobs for one ${action}; take them in parts, as with --limit ${Math.min(most.jobs, count >> 1)}`,
      );
  }
  const { end, gaps } = await searchJobs(session, query, { ...options, onJobs, skips, keepsRepeats: true });
  if (end === 'stopped') throw new HivetopError('stopped; nothing was changed');
  if (queueName !== undefined) requireOne(queueName, [...queues.values()]);

  if (count === 0 || (missing.size > 0 && end === 'complete')) {
    const where = queueName ?? only?.name;
    const which = ids ? `job ${cleanName(formatList([...missing]))}` : 'jobs';
    const isFiltered = !new JobFilter({ ...query, ids: undefined }).keepsAll;
    const hints = [
      ...gaps,
      ...(retriedBefore > 0 ? [describeRetried(retriedBefore)] : []),
      ...(action === 'delete' && !given.states ? ['--state waiting or delayed looks at those'] : []),
    ];
    const sentence = `${where === undefined ? 'no queue has any' : `queue ${where} has no`} ${unique(query.states).join(' or ')} ${which}`;
    throw new UsageError([`${sentence}${isFiltered ? ' to match' : ''}`, ...hints].join('; '));
  }
  return { queues: [...queues.values()], count, kind: [...found].join(' or '), sample, retriedBefore, gaps };
}
