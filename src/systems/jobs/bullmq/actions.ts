import { inBatches, unique } from '../../../collections.ts';
import { HivetopError } from '../../../errors.ts';
import type { JobSelection } from '../../../model/job-controls.ts';
import type { PlannedWrite, Refusal } from '../../../model/write.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, formatList, plural } from '../../../text/format.ts';
import { describeRedisError, known, tryReply } from '../../../transports/redis/replies.ts';
import { readCounts, readMeta } from './counts.ts';
import { showId, storedId } from './jobs.ts';
import { scoredIds } from './listing.ts';
import type { WatchedQueue } from './queue.ts';
import { deleteJob, pauseQueue, resumeQueue, retryJob } from './scripts.ts';

const batchSize = 250;
const knownLibrary = /^bullmq:[56]\./;

type FailedJob = { readonly id: string; readonly score: number };

/** Oldest first. A scan, unlike a range, misses no job while others come and go. */
async function allFailed({ link, keys }: WatchedQueue): Promise<FailedJob[]> {
  const jobs = new Map<string, FailedJob>();
  let cursor = '0';
  do {
    const [next, page] = await link.client.zscan(`${keys.base}failed`, cursor, 'COUNT', 1000);
    for (const job of scoredIds(page)) jobs.set(job.id, job);
    cursor = next;
  } while (cursor !== '0');
  return [...jobs.values()].sort((a, b) => a.score - b.score);
}

async function select(queue: WatchedQueue, selection: JobSelection): Promise<{ jobs: FailedJob[]; absent: string[] }> {
  if (selection === 'all') return { jobs: await allFailed(queue), absent: [] };
  const ids = unique(selection);
  const scores = await Promise.all(ids.map((id) => queue.link.client.zscore(`${queue.keys.base}failed`, storedId(id))));
  return {
    jobs: ids.flatMap((id, at) => (scores[at] === null ? [] : [{ id: storedId(id), score: Number(scores[at]) }])),
    absent: ids.filter((_, at) => scores[at] === null).map((id) => cleanName(id)),
  };
}

/** Another prefix may have a queue of the same name that the scan has not met yet. */
function fullName({ label, keys }: WatchedQueue): string {
  return `${label} (prefix ${cleanName(keys.prefix)})`;
}

/** BullMQ Pro keeps jobs in groups, and a later version may keep them anywhere. */
function foreignLibrary({ label, meta: { version } }: WatchedQueue): Refusal | null {
  if (version === null || knownLibrary.test(version)) return null;
  return { refusal: `${label} is kept by ${version}, and only the queues of BullMQ 5 and 6 can be changed safely` };
}

const jobActions = {
  retry: {
    script: retryJob,
    done: 'retried',
    effect: (jobs: string, queue: string) => `Move ${jobs} back to waiting in ${queue}, for one more attempt.`,
    declined: 'no data left to run',
  },
  delete: {
    script: deleteJob,
    done: 'deleted',
    effect: (jobs: string, queue: string) => `Delete ${jobs} from ${queue}, with data and logs. This cannot be undone.`,
    declined: 'locked, or needed by a job scheduler',
  },
} as const;

async function countChildren({ link, keys }: WatchedQueue, jobs: readonly FailedJob[]): Promise<number> {
  let children = 0;
  for (const batch of inBatches(jobs, batchSize)) {
    const replies = await Promise.all(
      batch.map(({ id }) => tryReply(link.client.hexists(keys.base + id, 'parentKey'))),
    );
    children += replies.filter((reply) => known(reply)).length;
  }
  return children;
}

export async function changeJobs(
  queue: WatchedQueue,
  action: keyof typeof jobActions,
  selection: JobSelection,
): Promise<PlannedWrite | Refusal> {
  const { link, keys, label } = queue;
  const { script, done, effect, declined } = jobActions[action];
  const refusal = foreignLibrary(queue);
  if (refusal) return refusal;
  const { jobs, absent } = await select(queue, selection);
  const notFailed = `${label} has no failed job ${formatList(absent)}`;
  if (jobs.length === 0) return { refusal: absent.length > 0 ? notFailed : `${label} has no failed jobs` };

  const warnings = absent.length > 0 ? [`${notFailed}.`] : [];
  if (action === 'retry' && queue.meta.paused)
    warnings.push(`${label} is paused, so nothing runs until it is resumed.`);
  const children = action === 'delete' ? await countChildren(queue, jobs) : 0;
  if (children > 0) {
    warnings.push(
      `Parents wait for ${plural(children, 'job')} of these. A parent runs once its last child is deleted.`,
    );
  }
  const named = selection === 'all' ? '' : ` (${formatList(jobs.map(({ id }) => showId(id)))})`;
  return {
    effects: [effect(plural(jobs.length, 'failed job') + named, fullName(queue))],
    warnings,
    async apply(signal, progress) {
      let [changed, moved] = [0, 0];
      const left: string[] = [];
      const tally = (): string => `${done} ${formatCount(changed)} of ${plural(jobs.length, 'job')}`;
      for (const batch of inBatches(jobs, batchSize)) {
        signal.throwIfAborted();
        const results = await Promise.allSettled(
          batch.map(({ id, score }) => script(link.client, [`${keys.base}meta`], [keys.base, id, score])),
        );
        queue.due = true;
        for (const [at, result] of results.entries()) {
          if (result.status === 'rejected') continue;
          if (result.value === 1) changed++;
          else if (result.value === 'moved') moved++;
          else left.push(showId(batch[at]?.id ?? ''));
        }
        const failure = results.find((result) => result.status === 'rejected');
        if (failure) throw new HivetopError(`${describeRedisError(failure.reason)}; ${tally()} before that`);
        if (jobs.length > batchSize) progress(tally());
      }
      const summary = tally() + (moved > 0 ? `; ${formatCount(moved)} had been retried or deleted meanwhile` : '');
      if (left.length > 0) throw new HivetopError(`${summary}; still failed (${declined}): ${formatList(left)}`);
      return summary;
    },
  };
}

/** Judges a pause or a resume by what the queue says afterwards. */
async function confirm(queue: WatchedQueue, paused: boolean): Promise<string> {
  const { link, keys, label } = queue;
  queue.due = true;
  const [meta, { waiting }] = await Promise.all([readMeta(link.client, keys), readCounts(link.client, keys)]);
  if (known(meta)?.paused !== paused)
    throw new HivetopError(`somebody else has ${paused ? 'resumed' : 'paused'} ${label} again`);
  return `${label} is ${paused ? 'paused' : 'running'}, with ${formatCount(waiting)} waiting`;
}

export async function pause(queue: WatchedQueue): Promise<PlannedWrite | Refusal> {
  const { link, keys, label, meta, counts } = queue;
  const stranded = `${label} has jobs left in its paused list, which a pause could overwrite; resume it first`;
  if (meta.paused) return { refusal: `${label} is already paused` };
  if (counts?.sizes.paused) return { refusal: stranded };
  if (meta.version === null) {
    return { refusal: `${label} does not say which BullMQ keeps it, and a pause by the wrong version can lose jobs` };
  }
  return (
    foreignLibrary(queue) ?? {
      effects: [
        `Pause ${fullName(queue)} for all workers, until it is resumed. Running jobs finish, and new ones can be added.`,
      ],
      warnings: ['If BullMQ 5 and 6 both use this queue, resume it with hivetop or 6: a resume by 5 can lose jobs.'],
      async apply() {
        const result = await pauseQueue(link.client, [`${keys.base}meta`], [keys.base]);
        if (result === 'stranded') throw new HivetopError(stranded);
        return confirm(queue, true);
      },
    }
  );
}

export async function resume(queue: WatchedQueue): Promise<PlannedWrite | Refusal> {
  const { link, keys, label, meta, counts } = queue;
  if (!meta.paused && !counts?.sizes.paused) return { refusal: `${label} is not paused` };
  return (
    foreignLibrary(queue) ?? {
      effects: [`Resume ${fullName(queue)}, with ${formatCount(counts?.waiting ?? null)} waiting.`],
      async apply(signal) {
        while (await resumeQueue(link.client, [`${keys.base}meta`], [keys.base])) signal.throwIfAborted();
        return confirm(queue, false);
      },
    }
  );
}
