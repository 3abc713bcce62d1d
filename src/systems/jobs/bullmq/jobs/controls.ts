import { HivetopError } from '../../../../errors.ts';
import type { JobControls, StoredJob } from '../../../../model/job-controls.ts';
import type { Refusal } from '../../../../model/write.ts';
import { cleanName } from '../../../../text/clean.ts';
import { identifyRedis } from '../../../kit/receipts.ts';
import type { RedisLink } from '../../../redis/reader.ts';
import { planChange, planRestore, saveJob, versionRefusal } from './changes.ts';
import { readDetail } from './detail.ts';
import { pause, resume } from './pausing.ts';
import type { BullQueue, BullRef } from './queue.ts';
import { readSet } from './reading.ts';

export function jobControls(
  link: RedisLink,
  watched: (queueId: string) => BullQueue | undefined,
): JobControls<BullRef> {
  function find(id = ''): BullQueue {
    const queue = watched(id);
    if (!queue) throw new HivetopError(`the queue ${cleanName(id)} is gone`);
    return queue;
  }

  async function refusal(id: string, jobs?: readonly StoredJob<BullRef>[]): Promise<Refusal | null> {
    return link.writeRefusal() ?? versionRefusal(find(id), jobs);
  }

  return {
    sets: {
      failed: ['retry', 'delete'],
      waiting: ['delete'],
      delayed: ['promote', 'delete'],
      active: [],
      completed: [],
      'waiting-children': [],
    },
    hasUniqueIds: true,
    lacks: {},
    async *read(request) {
      yield* readSet(find(request.queueIds?.[0]), request);
    },
    detail: async (job) => readDetail(link, find(job.queueId).keys.base, job),
    plan: async (action, { id }, jobs) => (await refusal(id, jobs)) ?? planChange(find(id), action, jobs),
    identify: () => identifyRedis(link),
    save: async (jobs) => Promise.all(jobs.map((job) => saveJob(find(job.queueId), job))),
    // The delete has already judged the version, with the jobs as evidence.
    restore: async (id) => link.writeRefusal() ?? planRestore(find(id)),
    pause: async ({ id }) => (await refusal(id)) ?? pause(find(id)),
    resume: async ({ id }) => (await refusal(id)) ?? resume(find(id)),
  };
}
