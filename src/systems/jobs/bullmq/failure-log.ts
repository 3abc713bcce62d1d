import { groupBy, inBatches } from '../../../collections.ts';
import { type LogEntry, levels } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { formatCount } from '../../../text/format.ts';
import { onOurClock } from '../../../transports/redis/clock.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import type { News } from './activity.ts';
import { type JobFields, readJob, showId } from './jobs.ts';
import { failureTime, readFailures, scoredIds } from './listing.ts';
import type { WatchedQueue } from './queue.ts';

const longestHistory = 2000;
const queuesAtOnce = 20;
/** Past this many in one poll, a queue's entries go without the job's name. */
const namedAtOnce = 500;

/** In the order in which one job can have them, which settles entries of the same millisecond. */
const endings = {
  retried: { level: levels.warning, text: 'failed and will be retried' },
  stalled: { level: levels.warning, text: 'stalled: its worker died or lost the lock' },
  failed: { level: levels.error, text: 'failed' },
} as const;
type Ending = keyof typeof endings;

type Setback = { id: string; name: string | null; reason: string | null; time: number };

function toEntry(queue: WatchedQueue, ending: Ending, { id, name, reason, time }: Setback): LogEntry {
  const { level, text } = endings[ending];
  const job = name === null ? `job ${showId(id)}` : `${name} (job ${showId(id)})`;
  const message = `${job} ${text}${reason && ending !== 'stalled' ? `: ${reason}` : ''}`;
  return { time, level, service: queue.label, host: null, pool: null, pid: null, message };
}

/** A stored failure and its live entry come out the same, so the two are shown once. */
export async function logNews(queue: WatchedQueue, news: News, request: LogRequest): Promise<LogEntry[]> {
  const { link, keys } = queue;
  if (news.missed)
    request.notice(`${queue.label}: events came faster than they could be read; failures may be missing`);
  const setbacks = (Object.keys(endings) as Ending[]).flatMap((ending) =>
    news[ending].map((event) => ({ ending, event })),
  );
  const jobs: readonly JobFields[] = await Promise.all(
    setbacks.slice(0, namedAtOnce).map(({ event }) => readJob(link.client, keys.base + event.jobId)),
  );
  return setbacks.map(({ ending, event }, at) => {
    const job = jobs[at];
    const time =
      ending === 'failed' ? failureTime(link, job?.finishedAt ?? null, event.at) : onOurClock(link, event.at);
    const reason = event.reason ?? job?.error ?? null;
    return toEntry(queue, ending, { id: event.jobId, name: job?.name ?? null, reason, time });
  });
}

/** The newest stored failures of all queues. */
export async function readHistory(queues: readonly WatchedQueue[], request: LogRequest): Promise<LogEntry[]> {
  // One more than is shown tells whether any are left out.
  const wanted = Math.min(request.history, longestHistory + 1);
  if (wanted === 0) return [];
  let newest: { queue: WatchedQueue; id: string; score: number }[] = [];
  for (const batch of inBatches(queues, queuesAtOnce)) {
    // Once there are enough, only newer ones are asked for.
    const floor = newest[wanted - 1]?.score ?? '-inf';
    const pages = batch.map(async (queue) => {
      const key = `${queue.keys.base}failed`;
      const reply = queue.link.client.zrevrangebyscore(key, '+inf', floor, 'WITHSCORES', 'LIMIT', 0, wanted);
      return scoredIds(known(await tryReply(reply)) ?? []).map((member) => ({ ...member, queue }));
    });
    newest = [...newest, ...(await Promise.all(pages)).flat()].sort((a, b) => b.score - a.score).slice(0, wanted);
  }
  if (newest.length > longestHistory) {
    newest.pop();
    request.notice(`Only BullMQ's last ${formatCount(longestHistory)} failures are read as history`);
  }
  const entries = [...groupBy(newest.reverse(), ({ queue }) => queue)].map(async ([queue, members]) =>
    (await readFailures(queue, members)).map(({ id, job, time }) =>
      toEntry(queue, 'failed', { id, name: job.name, reason: job.error ?? job.trouble, time }),
    ),
  );
  return (await Promise.all(entries)).flat().sort((a, b) => a.time - b.time);
}
