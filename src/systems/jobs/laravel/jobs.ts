import { createHash } from 'node:crypto';
import type { JobDetail, QueueControls } from '../../../model/job-controls.ts';
import type { QueueObservation } from '../../../model/observation.ts';
import { formatBytes } from '../../../text/format.ts';
import { parseFields } from '../../../text/wire.ts';
import type { Listing } from '../../../transports/redis/collections.ts';
import { readInPages, tooLargeNote, withScores } from '../../../transports/redis/pages.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { hiddenArguments, parsePayload } from './payload.ts';

export const failedElsewhere = 'Laravel keeps failed jobs outside Redis; list them with php artisan queue:failed';

const states = { waiting: 'ready', delayed: 'delayed', active: 'reserved' } as const;
type State = (typeof states)[keyof typeof states];

type Stored = { readonly member: string; readonly score: number | null };

export function readStored<Kept>(
  client: RedisLink['client'],
  list: string,
  state: State,
  limit: number,
  keep: (job: Stored) => Kept,
): Promise<Listing<Kept[]>> {
  return readInPages<Stored, Kept>(
    limit,
    async (first, last) =>
      state === 'ready'
        ? (await client.lrange(list, first, last)).map((member) => ({ member, score: null }))
        : withScores(await client.zrange(`${list}:${state}`, first, String(last), 'WITHSCORES')),
    keep,
  );
}

function describe(link: RedisLink, queue: QueueObservation, state: State, { member, score }: Stored): JobDetail {
  const payload = parsePayload(member);
  // A reserved job's score is when it will be handed out again, which says nothing sure of when it began.
  const time = state === 'delayed' && score !== null ? score * 1000 : (payload?.createdAt ?? null);
  const expiresInSec = state === 'reserved' && score !== null ? Math.round(score - link.now() / 1000) : null;
  return {
    id: payload?.uuid ?? createHash('sha1').update(member).digest('hex').slice(0, 12),
    queue: queue.name,
    name: payload?.name ?? (parseFields(member) ? '(not a Laravel job)' : '(not JSON)'),
    state,
    error: null,
    time: time && time - (link.now() - Date.now()),
    attempts: payload?.attempts ?? null,
    // What cannot be parsed may be a damaged payload, with the same secrets.
    arguments: hiddenArguments,
    backtrace: [],
    logs: [],
    facts: {
      ...payload?.facts,
      Size: formatBytes(Buffer.byteLength(member)),
      ...(expiresInSec !== null && { Reservation: expiresInSec > 0 ? `expires in ${expiresInSec} s` : 'expired' }),
    },
  };
}

export function queueControls(link: RedisLink): QueueControls {
  /** A payload has no key of its own, so a job is found again only by reading as far as any list has reached. */
  let deepest = 1000;
  const read = (queue: QueueObservation, state: State, limit: number): Promise<Listing<JobDetail[]> | Unreadable> =>
    tryReply(readStored(link.client, queue.id, state, limit, (job) => describe(link, queue, state, job)));
  return {
    async jobs(queue, set, limit) {
      if (set === 'failed') return { jobs: [], total: null, note: failedElsewhere };
      const listing = await read(queue, states[set], limit);
      if (listing instanceof Unreadable) return { jobs: [], total: null, note: listing.reason };
      const jobs = listing.items.map(({ arguments: _, backtrace, logs, facts, ...summary }) => summary);
      deepest = Math.max(deepest, jobs.length);
      return { jobs, total: queue[set], ...(listing.cut && jobs.length !== queue[set] && { note: tooLargeNote }) };
    },
    async detail(queue, job) {
      const state = Object.values(states).find((name) => name === job.state) ?? 'ready';
      return known(await read(queue, state, deepest))?.items.find(({ id }) => id === job.id) ?? null;
    },
  };
}
