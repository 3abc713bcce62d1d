import { groupBy, inBatches, sumKnown } from '../../../collections.ts';
import { withScores } from '../../../transports/redis/pages.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import type { Failure } from '../../kit/failure-log.ts';
import type { Attempt, Ending } from './attempts.ts';
import { readJob, showId } from './jobs.ts';
import type { WatchedQueue } from './queue.ts';
import { budgetOf } from './stream.ts';

const queuesAtOnce = 20;
/** Past this many in one poll, a queue's entries go without what only the job itself holds. */
const readAtOnce = 500;

const texts = {
  retried: 'failed and will be retried',
  stalled: 'stalled: its worker died or lost the lock',
  failed: 'failed',
} as const;

type Failed = { id: string; name: string | null; reason: string | null; time: number };

function describe(queue: WatchedQueue, ending: Exclude<Ending, 'completed'>, failed: Failed): Failure {
  const { id, name, reason, time } = failed;
  const job = name === null ? `job ${showId(id)}` : `${name} (job ${showId(id)})`;
  const message = `${job} ${texts[ending]}${reason && ending !== 'stalled' ? `: ${reason}` : ''}`;
  return { time, level: ending === 'failed' ? 'error' : 'warning', service: queue.label, message };
}

/** A stored failure and its live entry come out the same, so the two are shown once. */
export function describeAttempts(queue: WatchedQueue, attempts: readonly Attempt[]): Promise<Failure[]> {
  const failed = attempts.flatMap(({ ending, ...attempt }) => (ending === 'completed' ? [] : { ...attempt, ending }));
  const failures = failed.map(async ({ ending, event, name }, at) => {
    const { jobId: id } = event;
    const job = at < readAtOnce ? await readJob(queue.link.client, queue.keys.base + id) : null;
    const time = queue.failedAt(id, ending === 'failed' ? (job?.finishedAt ?? null) : null, event.at);
    return describe(queue, ending, { id, name: job?.name ?? name, reason: event.reason ?? job?.error ?? null, time });
  });
  return Promise.all(failures);
}

/** The newest stored failures of all queues. */
export async function readStoredFailures(
  queues: readonly WatchedQueue[],
  wanted: number,
): Promise<{ failures: Failure[]; total: number }> {
  let newest: { queue: WatchedQueue; member: string; score: number }[] = [];
  const failing = queues.filter(({ counts }) => counts?.sizes.failed);
  for (const batch of inBatches(failing, queuesAtOnce)) {
    // Once there are enough, only newer ones are asked for.
    const floor = newest[wanted - 1]?.score ?? '-inf';
    const pages = batch.map(async (queue) => {
      const key = `${queue.keys.base}failed`;
      const reply = queue.link.client.zrevrangebyscore(key, '+inf', floor, 'WITHSCORES', 'LIMIT', 0, wanted);
      return withScores(known(await tryReply(reply)) ?? []).map((member) => ({ ...member, queue }));
    });
    newest = [...newest, ...(await Promise.all(pages)).flat()].sort((a, b) => b.score - a.score).slice(0, wanted);
  }
  const budget = budgetOf(20_000);
  const reads = [...groupBy(newest.reverse(), ({ queue }) => queue)].map(async ([queue, members]) => {
    const ids = members.map(({ member }) => member);
    const [jobs] = await Promise.all([
      Promise.all(ids.map((id) => readJob(queue.link.client, queue.keys.base + id))),
      queue.findFailures(ids, budget),
    ]);
    return members.map(({ member: id, score }, at) => {
      const { name = null, error, trouble = null } = jobs[at] ?? {};
      return describe(queue, 'failed', { id, name, reason: error ?? trouble, time: queue.failedAt(id, score) });
    });
  });
  const total = sumKnown(failing.map(({ counts }) => counts?.sizes.failed)) ?? 0;
  return { failures: (await Promise.all(reads)).flat(), total };
}
