import { randomUUID } from 'node:crypto';
import type { JobToChange, JobWriter, Outcome } from '../../../../model/job-controls.ts';
import type { Refusal } from '../../../../model/write.ts';
import { plural } from '../../../../text/format.ts';
import { member, members } from '../../../../text/json-spans.ts';
import { asAmount, parseFields } from '../../../../text/wire.ts';
import { defineScript } from '../../../../transports/redis/replies.ts';
import { toOutcome } from '../../../kit/job-deletion.ts';
import type { Installation } from '../installation.ts';
import { isServing } from '../roster.ts';
import type { FinishedJob, FinishedRef } from './finished.ts';
import { findQueuePrefix, nameThem } from './probe.ts';

/** Horizon's default for a job that has not run yet. A worker sets its own when it ends the job. */
const pendingSec = 3600;

/** Does what the dashboard's retry does, in one step. A script that fails halfway is not undone, so the push comes late. */
const retry = defineScript(`
local failed, list = KEYS[1], KEYS[2]
local prefix, id, score, retries, copy, payload, newRetries, now = unpack(ARGV)
if redis.call('ZSCORE', failed, id) ~= score then return 0 end
local job = redis.call('HMGET', prefix .. id, 'status', 'retried_by', 'connection', 'queue', 'name')
if job[1] ~= 'failed' then return job[1] and -1 or 0 end
if (job[2] or '') ~= retries then return 0 end
redis.call('HSET', prefix .. copy, 'id', copy, 'connection', job[3] or '', 'queue', job[4] or '', 'name', job[5] or '',
  'status', 'pending', 'payload', payload, 'created_at', now, 'updated_at', now)
redis.call('EXPIRE', prefix .. copy, ${pendingSec})
redis.call('ZADD', prefix .. 'recent_jobs', '-' .. now, copy)
redis.call('ZADD', prefix .. 'pending_jobs', '-' .. now, copy)
redis.call('RPUSH', list, payload)
redis.call('HSET', prefix .. id, 'retried_by', newRetries)
redis.pcall('RPUSH', list .. ':notify', 1)
return 1`);

/** Changes only these members of a JSON object, so that the job's own data stays byte for byte. */
function withMembers(json: string, changes: Readonly<Record<string, string | number>>): string {
  let text = json.trimEnd();
  for (const [key, value] of Object.entries(changes)) {
    const span = member(members(text), key);
    text = span
      ? text.slice(0, span.start) + JSON.stringify(value) + text.slice(span.end)
      : `${text.slice(0, -1)},"${key}":${JSON.stringify(value)}}`;
  }
  return text;
}

/** The payload of a fresh copy, which gets as long to succeed as the original had. Null if it is no job. */
export function copyPayload(payload: string, original: string, id: string, nowSec: number): string | null {
  const fields = parseFields(payload);
  if (typeof fields?.job !== 'string') return null;
  const until = asAmount(fields.retryUntil ?? fields.timeoutAt);
  return withMembers(payload, {
    id,
    uuid: id,
    attempts: 0,
    retry_of: original,
    pushedAt: nowSec.toFixed(4),
    ...('createdAt' in fields && { createdAt: Math.floor(nowSec) }),
    ...(asAmount(fields.delay) && { delay: 0 }),
    ...(until && { retryUntil: Math.ceil(nowSec + until - (asAmount(fields.pushedAt) ?? nowSec)) }),
  });
}

export function planRetry(
  installation: Installation,
  queue: string,
  jobs: readonly FinishedJob[],
): JobWriter<JobToChange<FinishedRef>> | Refusal {
  const { space, laravel } = installation;
  const { client, link } = space;
  if (client.isCluster)
    return {
      refusal: "on a cluster, Horizon's keys and its queues cannot be changed in one step; retry from its dashboard",
    };
  if (laravel.prefix === null && !installation.roster.supervisors.some(isServing))
    return { refusal: `its queues are empty and no worker runs, so their prefix cannot be found; ${nameThem(space)}` };

  async function retryOne({ ref }: FinishedJob, list: string): Promise<Outcome> {
    const payload = await client.hget(space.key(ref.id), 'payload');
    if (payload === null) return 'changed';
    const [id, nowSec] = [randomUUID(), link.now() / 1000];
    const copy = copyPayload(payload, ref.id, id, nowSec);
    if (copy === null) return { left: 'its payload cannot be read' };
    const note = JSON.stringify({ id, status: 'pending', retried_at: Math.floor(nowSec) });
    const retries = /^\[.+\]$/s.test(ref.check) ? `${ref.check.slice(0, -1)},${note}]` : `[${note}]`;
    const values = [space.prefix, ref.id, ref.score ?? '', ref.check, id, copy, retries, nowSec.toFixed(4)];
    return toOutcome(await retry(client, [ref.of.key, list], values), 'it has been run again by queue:retry');
  }

  const again = jobs.filter(({ wasRetried }) => wasRetried).length;
  return {
    warnings: [
      'Horizon runs a copy. The original stays among the failed jobs, marked as retried.',
      ...(again > 0 ? [`${plural(again, 'job')} already retried would run once more.`] : []),
    ],
    async write(batch) {
      const list = laravel.listOf(queue, laravel.prefix ?? (await findQueuePrefix(installation)));
      return Promise.allSettled(batch.map(({ job }) => retryOne(job, list)));
    },
  };
}
