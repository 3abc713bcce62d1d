import type { PastSample } from '../../../model/past.ts';
import { asAmount } from '../../../text/wire.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import { Steps } from '../../kit/past-samples.ts';
import type { WatchedQueue } from './queue.ts';
import { clockSlackMs } from './stream.ts';

const minuteMs = 60_000;

type Outcome = 'completed' | 'failed';

/** Jobs by step. Undefined is unknown. */
type Counted = (number | undefined)[];

/** What workers with the `metrics` option have counted. Null where none has. */
async function readMetrics({ link, keys }: WatchedQueue, outcome: Outcome, steps: Steps): Promise<Counted | null> {
  const key = `${keys.base}metrics:${outcome}`;
  const [fields, points] = await Promise.all([
    tryReply(link.client.hmget(key, 'count', 'prevTS', 'prevCount')).then(known),
    tryReply(link.client.lrange(`${key}:data`, 0, steps.count)).then(known),
  ]);
  const [count, stampedAt, countThen] = (fields ?? []).map(asAmount);
  if (!count || !stampedAt || !points || stampedAt > link.now() + clockSlackMs) return null;
  // The list moves on only when a job ends in a later minute, so it ends before the minute of the last stamp.
  const last = steps.indexOf(stampedAt);
  return Array.from({ length: steps.count }, (_, step) => {
    if (step >= last) return step > last ? 0 : Math.max(0, count - (countThen ?? 0));
    return asAmount(points[last - 1 - step]) ?? undefined;
  });
}

/** The jobs that are kept, by when they ended. The oldest are removed first, so nothing is known before those. */
async function readKept({ link, keys }: WatchedQueue, outcome: Outcome, steps: Steps): Promise<Counted> {
  const key = keys.base + outcome;
  const [, oldest] = known(await tryReply(link.client.zrange(key, 0, '0', 'WITHSCORES'))) ?? [];
  const counts = Array.from({ length: steps.count }, async (_, step) => {
    const { from, to } = steps.span(step);
    if (to <= (asAmount(oldest) ?? to)) return undefined;
    return known(await tryReply(link.client.zcount(key, from, `(${to}`))) ?? undefined;
  });
  return Promise.all(counts);
}

/**
 * A queue's rates by the minute, for the time that its event stream no longer holds. They count finished jobs, so they
 * are lower bounds where jobs are retried, and also where only the kept jobs tell.
 */
export async function readMinutes(
  queue: WatchedQueue,
  from: number,
  to: number,
  hasRetries: boolean,
): Promise<PastSample[]> {
  const steps = new Steps(Math.ceil(from / minuteMs) * minuteMs, to, minuteMs);
  const read = (outcome: Outcome): Promise<[Counted | null, Counted]> =>
    Promise.all([readMetrics(queue, outcome, steps), readKept(queue, outcome, steps)]);
  const [completed, failed] = await Promise.all([read('completed'), read('failed')]);
  return steps.samples(queue.link.clock, (step, seconds) => {
    // Each list begins with the first job that ended so.
    const isMetered = [completed, failed].some(([metrics]) => metrics?.[step] !== undefined);
    let isWhole = isMetered && !hasRetries;
    const [done, lost] = [completed, failed].map(([metrics, kept]) => {
      const counted = isMetered ? (metrics?.[step] ?? 0) : undefined;
      // Some workers have no metrics.
      if ((kept[step] ?? 0) > 1.1 * (counted ?? 0) + 1) isWhole = false;
      return counted === undefined ? kept[step] : Math.max(counted, kept[step] ?? 0);
    });
    if (done === undefined && lost === undefined) return null;
    return {
      jobsPerSec: done === undefined ? undefined : (done + (lost ?? 0)) / seconds,
      errorsPerSec: lost === undefined ? undefined : lost / seconds,
      ...(!isWhole && { isPartial: true }),
    };
  });
}
