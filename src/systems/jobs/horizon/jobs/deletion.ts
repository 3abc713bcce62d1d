import type { JobToChange, JobToRestore, JobWriter, Outcome } from '../../../../model/job-controls.ts';
import { asAmount, asFields } from '../../../../text/wire.ts';
import { defineScript } from '../../../../transports/redis/replies.ts';
import { defineDeletion, deleteJobs, toOutcome } from '../../../kit/job-deletion.ts';
import { damaged, loadBytes, restoreArguments, restoreOnce, saveBytes } from '../../../kit/receipts.ts';
import { failedKey } from '../failed-index.ts';
import type { Keyspace } from '../keyspace.ts';
import type { FinishedJob, FinishedRef } from './finished.ts';

/** The hash of a job that `queue:retry` has run again is no longer a failed job's, and stays. */
const deleteScripts = defineDeletion(`
local function accepts(id, retries)
  return (redis.call('HGET', ARGV[2] .. id, 'retried_by') or '') == retries or 0
end
local function cleanUp(id)
  redis.pcall('ZREM', ARGV[2] .. 'recent_failed_jobs', id)
  if redis.call('HGET', ARGV[2] .. id, 'status') == 'failed' then redis.call('DEL', ARGV[2] .. id) end
end`);

const putBack = defineScript(
  restoreOnce(`
local prefix, id, score, ttl = ARGV[4], ARGV[5], ARGV[6], tonumber(ARGV[7])
if redis.call('EXISTS', prefix .. id) == 0 then
  redis.call('HSET', prefix .. id, unpack(ARGV, 8))
  if ttl > 0 then redis.call('EXPIRE', prefix .. id, ttl) end
end
redis.call('ZADD', KEYS[1], 'NX', score, id)
redis.pcall('ZADD', prefix .. 'recent_failed_jobs', 'NX', score, id)`),
);

export function planDelete(
  { link, prefix }: Keyspace,
  jobs: readonly FinishedJob[],
): JobWriter<JobToChange<FinishedRef>> {
  const writer = deleteJobs(link, jobs, { scripts: deleteScripts, prefix, context: prefix });
  return {
    ...writer,
    warnings: ["Laravel's own failed_jobs table keeps its rows; php artisan queue:forget removes those."],
  };
}

export async function saveFailed(space: Keyspace, { ref: { id, score } }: FinishedJob): Promise<unknown> {
  const [hash, ttl] = await Promise.all([space.client.hgetallBuffer(space.key(id)), space.client.ttl(space.key(id))]);
  const fields = Object.entries(hash).flatMap(([field, value]) => [field, saveBytes(value)]);
  return fields.length === 0 ? null : { id, score, ttl, hash: fields };
}

export function isSavedFailure(saved: unknown): boolean {
  return asFields(saved)?.hash !== undefined;
}

export async function restoreFailed(space: Keyspace, job: JobToRestore): Promise<Outcome> {
  const { id, score, ttl, hash } = asFields(job.saved) ?? {};
  if (typeof id !== 'string' || typeof score !== 'string' || !Array.isArray(hash) || hash.length > 200) damaged();
  const { key } = failedKey(space);
  const values = [
    ...restoreArguments(space.prefix, key, job),
    space.prefix,
    id,
    score,
    asAmount(ttl) ?? 0,
    ...hash.map(loadBytes),
  ];
  return toOutcome(await putBack(space.client, [key], values));
}
