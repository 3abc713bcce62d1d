import { cleanName, cleanText } from '../../../text/clean.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import { withScores } from '../../../transports/redis/scores.ts';
import type { Failure } from '../../kit/failure-log.ts';
import { Pager } from '../../kit/pager.ts';
import { failedKey } from './failed-index.ts';
import { type Keyspace, toMs } from './keyspace.ts';

/**
 * The class and message of an exception as PHP prints it. A chain begins with the first cause, so the one that was
 * thrown follows the last "Next".
 */
export function errorOf(exception: string): string {
  const next = exception.lastIndexOf('\n\nNext ');
  const thrown = exception.slice(next < 0 ? 0 : next + '\n\nNext '.length);
  const end = thrown.indexOf('\nStack trace:');
  const head = end < 0 ? thrown : thrown.slice(0, end);
  const place = end < 0 ? -1 : head.lastIndexOf(' in ');
  return cleanText(place < 0 ? head : head.slice(0, place), 2000);
}

/** Failed jobs with their exceptions, for the log. `serviceOf` names who serves a queue. */
export async function readFailures(
  space: Keyspace,
  jobs: readonly { readonly id: string; readonly time: number }[],
  serviceOf: (queue: string) => string,
): Promise<Failure[]> {
  const readOne = async ({ id, time }: (typeof jobs)[number]): Promise<Failure | null> => {
    const [name, queue, exception] =
      known(await tryReply(space.client.hmget(space.key(id), 'name', 'queue', 'exception'))) ?? [];
    if (!name || !queue || !exception) return null;
    const fields = JSON.stringify({ id: cleanName(id), queue: cleanName(queue) });
    return {
      time: space.link.clock.toLocal(time),
      service: serviceOf(queue),
      message: `${cleanName(name)} failed: ${errorOf(exception)}\n${cleanText(exception, 16_384)} ${fields}`,
    };
  };
  const pager = new Pager<Failure | null>(space.link.bulk, (failure) => failure?.message.length ?? 0, 200);
  const failures: Failure[] = [];
  for await (const page of pager.range(jobs.length, (first, last) =>
    Promise.all(jobs.slice(first, last + 1).map(readOne)),
  ))
    failures.push(...page.filter((failure) => failure !== null));
  return failures;
}

export async function newestFailed(space: Keyspace, count: number): Promise<{ id: string; time: number }[]> {
  const reply = await space.client.zrange(failedKey(space).key, 0, String(count - 1), 'WITHSCORES');
  return withScores(reply).map(({ member, score }) => ({ id: member, time: toMs(score) ?? 0 }));
}
