import { groupBy } from '../../../collections.ts';
import { cleanName } from '../../../text/clean.ts';
import { withScores } from '../../../transports/redis/scores.ts';
import type { Failure } from '../../kit/failure-log.ts';
import { Pager } from '../../kit/pager.ts';
import type { Scored } from './index-updater.ts';
import type { JobSet } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';
import { glance, Payload } from './payload.ts';
import { type Entry, justAbove, scoreArguments } from './score-index.ts';

/** The most that the log history reads of one set. */
const mostBytes = 64 * 1024 * 1024;

/** A failure as Sidekiq stores it. Its time is on the worker's clock. */
export type StoredFailure = Pick<Failure, 'time' | 'message'> & { readonly queue: string };

export function describeFailure(
  set: JobSet,
  { time, queue }: Pick<Entry, 'time' | 'queue'>,
  text: string,
): StoredFailure {
  const { id, name, error, attempts } = new Payload(text);
  const fields = { jid: id, queue: cleanName(queue) || undefined, attempt: attempts || undefined };
  const outcome = `${set.state === 'dead' ? 'died' : 'failed'}${error === null ? '' : `: ${error}`}`;
  return { time, queue: cleanName(queue), message: `${name} ${outcome} ${JSON.stringify(fields)}` };
}

/** The dead set is in order of time, so it needs no index. */
async function newestDead(space: Keyspace, set: JobSet, count: number): Promise<StoredFailure[]> {
  const pages = new Pager<Scored>(space.link.bulk, ({ member }) => member.length).range(count, async (first, last) =>
    withScores(await space.client.zrevrange(set.key, first, last, 'WITHSCORES')),
  );
  const failures: StoredFailure[] = [];
  let bytes = 0;
  for await (const page of pages) {
    for (const { member, score } of page) {
      if (bytes >= mostBytes) return failures;
      bytes += member.length;
      failures.push(describeFailure(set, { time: score * 1000, queue: glance(member).queue }, member));
    }
  }
  return failures;
}

async function newestRetries(space: Keyspace, set: JobSet, count: number): Promise<StoredFailure[]> {
  let bytes = 0;
  const wanted = set.index.entries
    .toSorted((a, b) => b.time - a.time)
    .slice(0, count)
    .filter(({ length }) => {
      bytes += length;
      return bytes - length < mostBytes;
    });
  const reads = [...groupBy(wanted, ({ score }) => score)].map(async ([score, entries]) => {
    const range = scoreArguments({ min: score, max: justAbove(score) });
    const length = entries.reduce((sum, entry) => sum + entry.length, 0);
    const texts = await space.link.bulk.run(
      length,
      () => space.client.zrangebyscore(set.key, ...range, 'LIMIT', 0, entries.length),
      () => length,
    );
    return texts.map((text) => {
      const { queue, failedAt } = glance(text);
      return describeFailure(set, { time: failedAt ?? score * 1000, queue }, text);
    });
  });
  return (await Promise.all(reads)).flat();
}

/** Up to `count` of the newest failures in `sets`, as far as those have been read. */
export async function newestFailures(
  space: Keyspace,
  sets: readonly JobSet[],
  count: number,
): Promise<StoredFailure[]> {
  const reads = sets
    .filter(({ size }) => size)
    .map((set) =>
      space.read(`the jobs in ${set.subject}`, (set.state === 'dead' ? newestDead : newestRetries)(space, set, count)),
    );
  return (await Promise.all(reads))
    .flatMap((failures) => failures ?? [])
    .sort((a, b) => b.time - a.time)
    .slice(0, count);
}
