import type { Cluster, Redis } from 'ioredis';
import type { Listing } from './collections.ts';

const largestPage = 200;
const pageBytes = 1024 * 1024;
export const mostBytes = 64 * pageBytes;

/** How many members to ask for, after `count` of them came to `bytes`. */
export function nextPageSize(count: number, bytes: number, largest: number = largestPage): number {
  return Math.min(count * 4, largest, Math.ceil((count * pageBytes) / bytes));
}

/** Why a list of jobs stopped at `mostBytes`. */
export const tooLargeNote = 'the jobs are too large to read more of them';

/**
 * Reads up to `limit` members of a list or sorted set, whose sizes cannot be known beforehand. Pages start with
 * one member and grow while members stay light. It stops short, and is `cut`, once it has taken in 64 MiB.
 * Only what `keep` gives of each member stays in memory.
 */
export async function readInPages<Member extends string | { readonly member: string }, Kept>(
  limit: number,
  readPage: (first: number, last: number) => Promise<readonly Member[]>,
  keep: (member: Member) => Kept,
): Promise<Listing<Kept[]>> {
  const items: Kept[] = [];
  for (let [count, total] = [1, 0]; items.length < limit; ) {
    if (total >= mostBytes) return { items, cut: true };
    const page = await readPage(items.length, Math.min(items.length + count, limit) - 1);
    items.push(...page.map(keep));
    if (page.length < count) break;
    const bytes = page.reduce((sum, one) => sum + (typeof one === 'string' ? one : one.member).length, 1);
    total += bytes;
    count = nextPageSize(count, bytes);
  }
  return { items, cut: false };
}

/** The reply of a command with WITHSCORES. */
export function withScores(reply: readonly string[]): { member: string; score: number }[] {
  const scored = [];
  for (let at = 0; at < reply.length; at += 2) {
    const score = reply[at + 1] ?? '';
    scored.push({
      member: reply[at] ?? '',
      score: Number(score.endsWith('inf') ? score.replace('inf', 'Infinity') : score),
    });
  }
  return scored;
}

/** Members `first` to `last` of a list, counted from its right end and in that order. */
export async function readFromEnd(
  client: Redis | Cluster,
  key: string,
  first: number,
  last: number,
): Promise<string[]> {
  return (await client.lrange(key, -last - 1, -first - 1)).reverse();
}
