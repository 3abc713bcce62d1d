import type { Cluster, Redis } from 'ioredis';

const largestPage = 200;
const pageBytes = 1024 * 1024;
export const mostBytes = 64 * pageBytes;

/** How many members to ask for, after `count` of them came to `bytes`. */
export function nextPageSize(count: number, bytes: number, largest: number = largestPage): number {
  return Math.min(count * 4, largest, Math.ceil((count * pageBytes) / bytes));
}

/**
 * Reads up to `limit` members of a list or sorted set, whose sizes cannot be known beforehand. Pages start with
 * one member and grow while members stay light. It stops short once it has taken in 64 MiB.
 */
export async function readInPages<T>(
  limit: number,
  readPage: (first: number, last: number) => Promise<readonly T[]>,
  sizeOf: (member: T) => number,
): Promise<T[]> {
  const members: T[] = [];
  for (let [count, total] = [1, 0]; members.length < limit && total < mostBytes; ) {
    const page = await readPage(members.length, Math.min(members.length + count, limit) - 1);
    members.push(...page);
    if (page.length < count) break;
    const bytes = page.reduce((sum, member) => sum + sizeOf(member), 1);
    total += bytes;
    count = nextPageSize(count, bytes);
  }
  return members;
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
