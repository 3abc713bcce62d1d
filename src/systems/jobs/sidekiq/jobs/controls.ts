import type { JobControls, JobToChange, Outcome } from '../../../../model/job-controls.ts';
import { plural } from '../../../../text/format.ts';
import { defineScript, tryReply, Unreadable } from '../../../../transports/redis/replies.ts';
import { defineDeletion, deleteJobs, toOutcome } from '../../../kit/job-deletion.ts';
import { identifyRedis } from '../../../kit/receipts.ts';
import { type JobKey, type Member, toBuffer } from '../../../kit/redis-members.ts';
import { restoreMembers, saveMembers } from '../../../kit/saved-members.ts';
import type { Keyspace } from '../keyspace.ts';
import { forPromotion, forRetry, noQueue } from '../payload.ts';
import type { Roster } from '../roster.ts';
import { harmOfDeleting } from './locks.ts';
import { JobReader, payloadOf, queueKey, sortedSets } from './reading.ts';

/*
 * A script that fails halfway is not rolled back. So the job leaves its set last, after the push has
 * worked, and a ZREM that removes nothing first proves that this user may run it.
 */
const enqueue = defineScript(`
if redis.call('ZSCORE', KEYS[1], ARGV[1]) ~= ARGV[4] then return 0 end
redis.call('SADD', KEYS[3], ARGV[3])
redis.call('ZREM', KEYS[1], 'hivetop: no such job')
redis.call('LPUSH', KEYS[2], ARGV[2])
return redis.call('ZREM', KEYS[1], ARGV[1])`);

const deleteScripts = defineDeletion(`
local function accepts() return true end
local function cleanUp() end`);

/** Each job is named by its exact bytes, so acting twice changes nothing more. */
export function jobControls(space: Keyspace, roster: Roster): JobControls<Member> {
  const { link, client, prefix } = space;
  const reader = new JobReader(space, roster);

  async function run(rewrite: typeof forRetry, { job }: JobToChange<Member>): Promise<Outcome> {
    const { ref, queueId } = job;
    if (payloadOf(job).fields?.queue !== queueId) return { left: 'not JSON, so it can only be deleted' };
    const bytes = toBuffer(ref.bytes);
    const keys = [ref.of.key, queueKey(space, queueId).key, space.key('queues')];
    return toOutcome(await enqueue(client, keys, [bytes, rewrite(bytes, link.now()), queueId, ref.score ?? '']));
  }

  return {
    sets: { failed: ['retry', 'delete'], waiting: ['delete'], delayed: ['promote', 'delete'], active: [] },
    sharedSets: ['failed', 'delayed', 'active'],
    hasUnsortedFailures: true,
    lacks: { completed: 'Sidekiq keeps no completed jobs', pause: 'only Sidekiq Pro can pause a queue' },
    read: (request) => reader.read(request),
    detail: (job) => reader.detail(job),
    async plan(action, queue, jobs) {
      const refusal = link.writeRefusal();
      if (refusal) return refusal;
      if (action === 'delete') {
        const pending = jobs.filter(({ state }) => state === 'retry').length;
        return {
          ...deleteJobs(link, jobs, { scripts: deleteScripts, prefix }),
          warnings: pending > 0 ? [`Sidekiq would have tried ${plural(pending, 'job')} again by itself.`] : [],
          downtime: await harmOfDeleting(space, jobs),
        };
      }
      if (queue.id === noQueue.id) return { refusal: 'these jobs name no queue to go to; they can only be deleted' };
      if (queue.problem) return { refusal: `queue ${queue.name} cannot take jobs: ${queue.problem}` };
      const keys = [queueKey(space, queue.id).key, space.key('queues'), jobs[0]?.ref.of.key ?? ''];
      const spanning = await tryReply(client.exists(...keys));
      if (spanning instanceof Unreadable && /slot/i.test(spanning.reason)) {
        return { refusal: 'on a cluster a job cannot be moved between keys in one step, so it might be lost' };
      }
      const rewrite = action === 'retry' ? forRetry : forPromotion;
      return { write: (batch) => Promise.allSettled(batch.map((job) => run(rewrite, job))) };
    },
    identify: () => identifyRedis(link),
    save: saveMembers,
    async restore(queueId) {
      const names = Object.values(sortedSets).flatMap((sets) => Object.keys(sets));
      const keys = [queueKey(space, queueId), ...names.map((name): JobKey => ({ key: space.key(name), type: 'zset' }))];
      return link.writeRefusal() ?? restoreMembers(link, prefix, keys, ['SADD', space.key('queues'), queueId]);
    },
  };
}
