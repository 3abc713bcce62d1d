import { unique } from '../../../collections.ts';
import { asAmount, asName } from '../../../text/wire.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { isMarker, type QueueKeys } from './keys.ts';

export type Meta = {
  /** The library that last opened the queue: "bullmq:6.9.0". */
  readonly version: string | null;
  readonly paused: boolean;
  readonly maxEvents: number;
  /** How many jobs may run at once over all workers. */
  readonly concurrency: number | null;
  readonly rateLimit: string | null;
};

const defaultMaxEvents = 10_000;

/** Null when the key is no BullMQ queue's. */
export async function readMeta(client: RedisLink['client'], { base }: QueueKeys): Promise<Meta | null | Unreadable> {
  const fields = ['version', 'opts.maxLenEvents', 'paused', 'concurrency', 'max', 'duration'];
  const reply = await tryReply(client.hmget(`${base}meta`, ...fields));
  if (reply instanceof Unreadable) return reply.kind === 'denied' ? reply : null;
  const [version, maxEvents, paused, concurrency, max, duration] = reply;
  if (!maxEvents && !version?.startsWith('bullmq')) return null;
  return {
    version: asName(version),
    paused: typeof paused === 'string',
    maxEvents: asAmount(maxEvents) ?? defaultMaxEvents,
    concurrency: asAmount(concurrency) || null,
    rateLimit: asAmount(max) ? `${asAmount(max)} jobs in ${asAmount(duration)} ms` : null,
  };
}

const lists = ['active', 'wait', 'paused'] as const;
const sortedSets = ['prioritized', 'delayed', 'failed', 'completed', 'waiting-children'] as const;
type Part = (typeof lists | typeof sortedSets)[number];

export type Counts = {
  readonly sizes: Readonly<Record<Part, number | null>>;
  /** BullMQ 5 parks the jobs of a paused queue in `paused`; 6 leaves them in `wait`. */
  readonly waiting: number | null;
  /** The ids of the jobs that may have waited longest. */
  readonly heads: readonly string[];
  readonly oldestActive: string | null;
  readonly problems: readonly string[];
};

export function describeProblem(part: string, { kind, reason }: Unreadable): string {
  return kind === 'wrong-type' ? `its key "${part}" has the wrong type` : reason;
}

/** Plain reads: the library counts with a script, which a read-only user may not run, and which can write. */
export async function readCounts(
  client: RedisLink['client'],
  { base }: QueueKeys,
  last?: Counts | null,
): Promise<Counts> {
  const problems: string[] = [];
  const sizes = {} as Record<Part, number | null>;
  const readEnds = async (part: Part): Promise<string[]> => {
    // Of prioritized jobs, it is the last that starves.
    const ends =
      part === 'prioritized'
        ? [client.zrange(base + part, 0, '0'), client.zrange(base + part, -1, '-1')]
        : [client.lrange(base + part, -2, -1)];
    return (await Promise.all(ends.map(tryReply))).flatMap((ids) => known(ids) ?? []);
  };
  const measure = async (part: Part): Promise<string[]> => {
    const isList = lists.some((list) => list === part);
    const hasEnds = isList || part === 'prioritized';
    // A part that had jobs most likely has them still, and asking at once saves a round trip.
    const [size, early] = await Promise.all([
      tryReply(isList ? client.llen(base + part) : client.zcard(base + part)),
      hasEnds && last?.sizes[part] ? readEnds(part) : null,
    ]);
    if (size instanceof Unreadable) problems.push(describeProblem(part, size));
    const ids = early ?? (hasEnds && known(size) ? await readEnds(part) : []);
    sizes[part] = size instanceof Unreadable ? null : Math.max(0, size - Number(isList && isMarker(ids.at(-1) ?? '')));
    return isList ? ids.filter((id) => !isMarker(id)).slice(-1) : ids;
  };
  const [active, ...heads] = await Promise.all([...lists, ...sortedSets].map(measure));
  const { wait, paused, prioritized } = sizes;
  const waiting = wait === null || paused === null || prioritized === null ? null : wait + paused + prioritized;
  return { sizes, waiting, heads: unique(heads.flat()), oldestActive: active?.[0] ?? null, problems };
}
