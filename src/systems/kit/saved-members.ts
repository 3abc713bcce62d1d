import type { JobToRestore, JobWriter, Outcome, StoredJob } from '../../model/job-controls.ts';
import { asFields } from '../../text/wire.ts';
import { defineScript } from '../../transports/redis/replies.ts';
import { toOutcome } from './job-deletion.ts';
import { damaged, loadBytes, restoreArguments, restoreOnce, saveBytes } from './receipts.ts';
import { type JobKey, type Member, type RedisAccess, toBuffer } from './redis-members.ts';

/* Undo for systems whose members are the whole jobs. */

/** A job goes back to its score, or to the end of its list. ARGV[7] and the rest are a command that follows a push. */
const putBack = defineScript(
  restoreOnce(`
if ARGV[4] == 'ZADD' then redis.call('ZADD', KEYS[1], ARGV[6], ARGV[5])
else
  redis.call(ARGV[4], KEYS[1], ARGV[5])
  redis.pcall(unpack(ARGV, 7))
end`),
);

export async function saveMembers(jobs: readonly StoredJob<Member>[]): Promise<unknown[]> {
  return jobs.map(({ ref: { of, score, bytes } }) => ({ key: of.key, score, payload: saveBytes(toBuffer(bytes)) }));
}

/** `keys` are those that the queue's jobs can have come from: a file cannot name any other. */
export function restoreMembers(
  { client }: RedisAccess,
  prefix: string,
  keys: readonly JobKey[],
  afterPush: readonly string[],
): JobWriter<JobToRestore> {
  async function restore(job: JobToRestore): Promise<Outcome> {
    const { key, score, payload } = asFields(job.saved) ?? {};
    const of = keys.find((one) => one.key === key) ?? damaged();
    const command = of.type === 'zset' ? 'ZADD' : of.reversed ? 'LPUSH' : 'RPUSH';
    const values = [...restoreArguments(prefix, of.key, job), command, loadBytes(payload), String(score), ...afterPush];
    return toOutcome(await putBack(client, [of.key], values));
  }
  return { write: (batch) => Promise.allSettled(batch.map(restore)) };
}
