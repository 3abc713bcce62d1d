import { inBatches } from '../../../collections.ts';
import type { JobDetail, JobPage, JobSet, JobSummary } from '../../../model/job-controls.ts';
import { onOurClock } from '../../../transports/redis/clock.ts';
import { readFromEnd, withScores } from '../../../transports/redis/pages.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { describeProblem, readCounts } from './counts.ts';
import { type JobFields, readDetail, readJob, showId, storedId } from './jobs.ts';
import { isMarker } from './keys.ts';
import type { WatchedQueue } from './queue.ts';
import { clockSlackMs, isSpent } from './stream.ts';

const pageSize = 500;
/** How many events are searched for the true time of a failure. */
const failureReach = 2000;

/** The keys of each set, in the order their jobs run. Workers empty `wait` before they turn to `prioritized`. */
const partsOf = {
  failed: ['failed'],
  waiting: ['paused', 'wait', 'prioritized'],
  delayed: ['delayed'],
  active: ['active'],
} as const satisfies Record<JobSet, readonly string[]>;
type Part = (typeof partsOf)[JobSet][number];

/** The score is a failed job's finish time, and holds a delayed one's due time. */
type Member = { readonly id: string; readonly score: number | null };

export function scoredIds(reply: readonly string[]): { id: string; score: number }[] {
  return withScores(reply).map(({ member, score }) => ({ id: member, score }));
}

/** A worker stamps a failure with its own clock. The event's time is used where the two disagree. */
export function failureTime(link: RedisLink, stamped: number | null, eventAt: number | undefined): number {
  const agrees = stamped !== null && Math.abs(stamped - (eventAt ?? stamped)) < clockSlackMs;
  const time = agrees ? stamped : (eventAt ?? link.now());
  return onOurClock(link, time > link.now() + clockSlackMs ? link.now() : time);
}

type Failure = { readonly id: string; readonly job: JobFields; readonly time: number };

/** Searches only for failures that the last listing did not have: a search may pass a huge return value. */
async function eventTimes(queue: WatchedQueue, members: readonly Member[]): Promise<(number | undefined)[]> {
  const { stream, searchBudget, failureEvents: before } = queue;
  const keyOf = ({ id, score }: Member): string => `${score} ${id}`;
  const searches = !isSpent(searchBudget);
  const fresh = members.filter((member) => !before.has(keyOf(member))).map(({ id }) => id);
  const found = await stream.timesOf('failed', fresh, searchBudget, failureReach);
  const times = members.map((member) => before.get(keyOf(member)) ?? found.get(member.id));
  if (searches) queue.failureEvents = new Map(members.map((member, at) => [keyOf(member), times[at]]));
  return times;
}

export async function readFailures(queue: WatchedQueue, members: readonly Member[]): Promise<Failure[]> {
  const ids = members.map(({ id }) => id);
  const [jobs, times] = await Promise.all([readJobs(queue, ids), eventTimes(queue, members)]);
  return jobs.map((job, at) => {
    const { id, score } = members[at] as Member;
    return { id, job, time: failureTime(queue.link, score, times[at]) };
  });
}

async function readJobs({ link, keys }: WatchedQueue, ids: readonly string[]): Promise<JobFields[]> {
  const jobs: JobFields[] = [];
  for (const page of inBatches(ids, pageSize)) {
    jobs.push(...(await Promise.all(page.map((id) => readJob(link.client, keys.base + id)))));
  }
  return jobs;
}

async function readPage({ link, keys }: WatchedQueue, part: Part, first: number, last: number): Promise<Member[]> {
  const { client } = link;
  const key = keys.base + part;
  if (part === 'failed') return scoredIds(await client.zrevrange(key, first, last, 'WITHSCORES'));
  if (part === 'delayed' || part === 'prioritized') {
    return scoredIds(await client.zrange(key, first, String(last), 'WITHSCORES'));
  }
  return (await readFromEnd(client, key, first, last)).map((id) => ({ id, score: null }));
}

async function readMembers(queue: WatchedQueue, part: Part, limit: number): Promise<Member[]> {
  // Jobs move while the pages are read, so one may come twice.
  const members = new Map<string, Member>();
  for (let first = 0; members.size < limit; ) {
    const count = Math.min(pageSize, limit - members.size);
    const page = await readPage(queue, part, first, first + count - 1);
    for (const member of page) if (member.score !== null || !isMarker(member.id)) members.set(member.id, member);
    if (page.length < count) break;
    first += count;
  }
  return [...members.values()];
}

function summarize(queue: WatchedQueue, id: string, state: string, job: JobFields, time: number | null): JobSummary {
  const name = job.name ?? job.trouble ?? '';
  const error = job.error?.split('\n', 1)[0] ?? null;
  return { id: showId(id), queue: queue.label, name, state, error, time, attempts: job.attempts };
}

async function listPart(queue: WatchedQueue, part: Part, limit: number): Promise<JobSummary[]> {
  const members = await readMembers(queue, part, limit);
  if (part === 'failed') {
    const failures = await readFailures(queue, members);
    return failures.map(({ id, job, time }) => summarize(queue, id, part, job, time));
  }
  const ids = members.map(({ id }) => id);
  return (await readJobs(queue, ids)).map((job, at) => {
    const { id, score } = members[at] as Member;
    // The low 12 bits of a delayed job's score keep the order among jobs due in the same millisecond.
    const dueAt = part === 'delayed' && score !== null ? Math.floor(score / 4096) : null;
    const time = dueAt ?? (part === 'active' ? job.startedAt : job.createdAt);
    return summarize(queue, id, part === 'wait' ? 'waiting' : part, job, time && onOurClock(queue.link, time));
  });
}

export async function listJobs(queue: WatchedQueue, set: JobSet, limit: number): Promise<JobPage> {
  const { client } = queue.link;
  const key = queue.keys.base + set;
  const total =
    set === 'waiting'
      ? (await readCounts(client, queue.keys)).waiting
      : known(await tryReply(set === 'active' ? client.llen(key) : client.zcard(key)));
  let jobs: JobSummary[] = [];
  const notes: string[] = [];
  for (const part of partsOf[set]) {
    if (total === 0 || jobs.length >= limit) break;
    const found = await tryReply(listPart(queue, part, limit - jobs.length));
    if (found instanceof Unreadable) notes.push(describeProblem(part, found));
    else jobs = jobs.concat(found);
  }
  return { jobs, total, ...(notes.length > 0 && { note: notes.join('; ') }) };
}

export async function jobDetail({ link, keys }: WatchedQueue, job: JobSummary): Promise<JobDetail | null> {
  const key = keys.base + storedId(job.id);
  // An id that never had a hash is shown as such; one that had is gone.
  const hadHash = job.attempts !== null;
  if (hadHash && known(await tryReply(link.client.exists(key))) === 0) return null;
  // A job that was retried keeps its hash, but is no longer the failure that was listed.
  const score = job.state === 'failed' && (await tryReply(link.client.zscore(`${keys.base}failed`, storedId(job.id))));
  return score === null ? null : readDetail(link.client, key, job);
}
