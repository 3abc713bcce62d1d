import { createHash } from 'node:crypto';
import { formatBytes } from '../../text/format.ts';
import { parseFields } from '../../text/wire.ts';
import { mostBytes, readInPages, withScores } from '../redis/pages.ts';
import type { RedisLink } from '../redis/reader.ts';
import { known, tryReply, Unreadable } from '../redis/replies.ts';
import type { QueueReport } from '../report.ts';
import type { JobDetail, QueueControls } from '../system.ts';
import { hiddenArguments, parsePayload } from './payload.ts';

export const failedElsewhere = 'Laravel keeps failed jobs outside Redis; list them with php artisan queue:failed';

const states = { waiting: 'ready', delayed: 'delayed', active: 'reserved' } as const;
type State = (typeof states)[keyof typeof states];

type Stored = { readonly member: string; readonly score: number | null };

export function readStored(client: RedisLink['client'], list: string, state: State, limit: number): Promise<Stored[]> {
  return readInPages<Stored>(
    limit,
    async (first, last) =>
      state === 'ready'
        ? (await client.lrange(list, first, last)).map((member) => ({ member, score: null }))
        : withScores(await client.zrange(`${list}:${state}`, first, String(last), 'WITHSCORES')),
    ({ member }) => member.length,
  );
}

function describe(link: RedisLink, queue: QueueReport, state: State, { member, score }: Stored): JobDetail {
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

/** A payload has no key of its own, so a job is found again only by reading this far. */
const searchedJobs = 1000;

export function queueControls(link: RedisLink): QueueControls {
  return {
    async jobs(queue, set, limit) {
      if (set === 'failed') return { jobs: [], total: null, note: failedElsewhere };
      const stored = await tryReply(readStored(link.client, queue.id, states[set], limit));
      if (stored instanceof Unreadable) return { jobs: [], total: null, note: stored.reason };
      const jobs = stored.map((job) => {
        const { arguments: _, backtrace, logs, facts, ...summary } = describe(link, queue, states[set], job);
        return summary;
      });
      const isLarge = stored.reduce((sum, { member }) => sum + member.length, 0) >= mostBytes;
      return { jobs, total: queue[set], ...(isLarge && { note: 'the jobs are too large to read more of them' }) };
    },
    async detail(queue, job) {
      const state = Object.values(states).find((name) => name === job.state) ?? 'ready';
      const stored = known(await tryReply(readStored(link.client, queue.id, state, searchedJobs))) ?? [];
      return stored.map((each) => describe(link, queue, state, each)).find(({ id }) => id === job.id) ?? null;
    },
  };
}
