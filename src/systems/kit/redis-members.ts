import type { Cluster, Redis } from 'ioredis';
import type { StoredPage } from '../../model/job-controls.ts';
import { tryReply, Unreadable } from '../../transports/redis/replies.ts';
import type { BulkReads } from './bulk-reads.ts';
import { readMoving } from './moving-pages.ts';
import { Pager } from './pager.ts';

export type RedisAccess = { readonly client: Redis | Cluster; readonly bulk: BulkReads };

/** A Redis list or sorted set of jobs. A `reversed` one is read from its right end, or from its highest score. */
export type JobKey = {
  readonly key: string;
  readonly type: 'list' | 'zset';
  readonly reversed?: boolean;
  /** Its members are ids, and so are small. */
  readonly holdsIds?: boolean;
};

/** One member of a JobKey. */
export type Member = {
  readonly of: JobKey;
  /** Its exact bytes, one Latin-1 character each: a payload need not be UTF-8. */
  readonly bytes: string;
  /** As Redis wrote it. Null in a list. */
  readonly score: string | null;
  /** Where it stood, counted in the order of reading. */
  readonly position: number;
};

export type MemberPage = { readonly members: readonly Member[]; readonly read: number };

const largestPage = 4000;

export function toBuffer(bytes: string): Buffer {
  return Buffer.from(bytes, 'latin1');
}

export function toText(bytes: string): string {
  return /[\x80-\xff]/.test(bytes) ? toBuffer(bytes).toString() : bytes;
}

export function scoreOf({ score }: Member): number | null {
  return score === null ? null : Number(score.replace('inf', 'Infinity'));
}

export function sizeOf({ client }: RedisAccess, { key, type }: JobKey): Promise<number> {
  return type === 'list' ? client.llen(key) : client.zcard(key);
}

/** A list's members as they are, and a sorted set's with their score and a space in front. */
async function fetchRange({ client }: RedisAccess, of: JobKey, first: number, last: number): Promise<string[]> {
  const { key, type, reversed } = of;
  if (type === 'list') {
    const reply = await (reversed
      ? client.lrangeBuffer(key, -last - 1, -first - 1)
      : client.lrangeBuffer(key, first, last));
    const members = reply.map((member) => member.toString('latin1'));
    return reversed ? members.reverse() : members;
  }
  const reply = await (reversed
    ? client.zrevrangeBuffer(key, first, last, 'WITHSCORES')
    : client.zrangeBuffer(key, first, String(last), 'WITHSCORES'));
  return Array.from(
    { length: reply.length / 2 },
    (_, at) => `${reply[2 * at + 1]} ${reply[2 * at]?.toString('latin1')}`,
  );
}

/** Reads the whole of a key, as `readMoving` does, and gives the members that `keeps` accepts. */
export async function* readMembers(
  access: RedisAccess,
  of: JobKey,
  { keeps, wanted }: { readonly keeps?: (bytes: string) => boolean; readonly wanted?: number } = {},
): AsyncGenerator<MemberPage> {
  const pages = readMoving(
    new Pager<string>(access.bulk, (item) => item.length, largestPage, of.holdsIds ? 1000 : undefined),
    {
      fetch: (first, last) => fetchRange(access, of, first, last),
      keyOf: (item) => item,
      length: of.type === 'list' ? () => sizeOf(access, of) : undefined,
      wanted,
    },
  );
  for await (const { items, first } of pages) {
    const members: Member[] = [];
    for (let at = 0; at < items.length; at++) {
      const item = items[at] as string;
      const space = of.type === 'list' ? -1 : item.indexOf(' ');
      const bytes = item.slice(space + 1);
      if (!keeps || keeps(bytes))
        members.push({ of, bytes, score: space < 0 ? null : item.slice(0, space), position: first + at });
    }
    yield { members, read: items.length };
  }
}

/** Whether it is still there. In a list it can only have moved up, so the search ends where it stood. */
export async function isStillThere(access: RedisAccess, { of, bytes, score, position }: Member): Promise<boolean> {
  if (of.type === 'zset') return (await access.client.zscore(of.key, toBuffer(bytes))) === score;
  if ((await fetchRange(access, of, position, position))[0] === bytes) return true;
  let read = 0;
  for await (const page of readMembers(access, of, { keeps: (other) => other === bytes })) {
    if (page.members.length > 0) return true;
    read += page.read;
    if (read > position + largestPage) break;
  }
  return false;
}

/** A key of the wrong type or a refused command costs that key's jobs, and the gap says so. */
export async function* orGap<Ref>(
  subject: string,
  pages: AsyncIterator<StoredPage<Ref>>,
): AsyncGenerator<StoredPage<Ref>> {
  for (;;) {
    const step = await tryReply(pages.next());
    if (step instanceof Unreadable) return yield { jobs: [], read: 0, gap: `cannot read ${subject}: ${step.reason}` };
    if (step.done) return;
    yield step.value;
  }
}
