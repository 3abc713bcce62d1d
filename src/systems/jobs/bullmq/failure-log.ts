import { groupBy, inBatches, sumKnown } from '../../../collections.ts';
import { asAmount, asName } from '../../../text/wire.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import { withScores } from '../../../transports/redis/scores.ts';
import type { Failure } from '../../kit/failure-log.ts';
import type { Attempt, Ending } from './attempts.ts';
import { describeFailure, largestReason, showId } from './jobs.ts';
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

/** Each is null where the job has gone. `finishedAt` is on its worker's clock. */
type JobFields = { readonly name: string | null; readonly reason: string | null; readonly finishedAt: number | null };

async function readJob({ link, keys }: WatchedQueue, id: string): Promise<JobFields> {
  const key = keys.base + id;
  const size = known(await tryReply(link.client.hstrlen(key, 'failedReason'))) ?? 0;
  const fields = ['name', 'finishedOn', ...(size <= largestReason ? ['failedReason'] : [])];
  const [name, finished, reason] = known(await tryReply(link.client.hmget(key, ...fields))) ?? [];
  return {
    name: asName(name),
    reason: size > 0 ? describeFailure(size, reason ?? '') : null,
    finishedAt: asAmount(finished),
  };
}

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
    const job = at < readAtOnce ? await readJob(queue, id) : null;
    const time = queue.failedAt(id, ending === 'failed' ? (job?.finishedAt ?? null) : null, event.at);
    return describe(queue, ending, { id, name: job?.name ?? name, reason: event.reason ?? job?.reason ?? null, time });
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
      Promise.all(ids.map((id) => readJob(queue, id))),
      queue.findFailures(ids, budget),
    ]);
    return members.map(({ member: id, score }, at) => {
      const { name, reason } = jobs[at] as JobFields;
      return describe(queue, 'failed', { id, name, reason, time: queue.failedAt(id, score) });
    });
  });
  const total = sumKnown(failing.map(({ counts }) => counts?.sizes.failed)) ?? 0;
  return { failures: (await Promise.all(reads)).flat(), total };
}
