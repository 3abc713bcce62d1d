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

const lists = ['wait', 'paused', 'active'] as const;
const sortedSets = ['prioritized', 'delayed', 'failed', 'completed', 'waiting-children'] as const;
type Part = (typeof lists | typeof sortedSets)[number];

export type Counts = {
  readonly sizes: Readonly<Record<Part, number | null>>;
  /** BullMQ 5 parks the jobs of a paused queue in `paused`; 6 leaves them in `wait`. */
  readonly waiting: number | null;
  /** The ids of the jobs that may have waited longest. */
  readonly heads: readonly string[];
  readonly completedTotal: number | null;
  readonly failedTotal: number | null;
  readonly problems: readonly string[];
};

export function describeProblem(part: string, { kind, reason }: Unreadable): string {
  return kind === 'wrong-type' ? `its key "${part}" has the wrong type` : reason;
}

/** Plain reads: the library counts with a script, which a read-only user may not run, and which can write. */
export async function readCounts(client: RedisLink['client'], { base }: QueueKeys): Promise<Counts> {
  const problems: string[] = [];
  const sizes = {} as Record<Part, number | null>;
  const measure = async (part: Part, size: Promise<number>): Promise<void> => {
    const reply = await tryReply(size);
    if (reply instanceof Unreadable) problems.push(describeProblem(part, reply));
    sizes[part] = known(reply);
  };
  const total = async (kind: string): Promise<number | null> =>
    asAmount(known(await tryReply(client.hget(`${base}metrics:${kind}`, 'count'))));
  const [completedTotal, failedTotal] = await Promise.all([
    total('completed'),
    total('failed'),
    ...lists.map((part) => measure(part, client.llen(base + part))),
    ...sortedSets.map((part) => measure(part, client.zcard(base + part))),
  ]);

  const listHead = async (part: 'wait' | 'paused'): Promise<string[]> => {
    const size = sizes[part];
    if (!size) return [];
    const ids = known(await tryReply(client.lrange(base + part, -2, -1))) ?? [];
    if (isMarker(ids.at(-1) ?? '')) sizes[part] = size - 1;
    return ids.filter((id) => !isMarker(id)).slice(-1);
  };
  // The lowest priority is the one that starves.
  const priorityEnd = async (at: 0 | -1): Promise<string[]> =>
    sizes.prioritized ? (known(await tryReply(client.zrange(`${base}prioritized`, at, String(at)))) ?? []) : [];
  const heads = await Promise.all([listHead('wait'), listHead('paused'), priorityEnd(0), priorityEnd(-1)]);

  const { wait, paused, prioritized } = sizes;
  const waiting = wait === null || paused === null || prioritized === null ? null : wait + paused + prioritized;
  return { sizes, waiting, heads: unique(heads.flat()), completedTotal, failedTotal, problems };
}
