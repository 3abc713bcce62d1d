import { HivetopError } from '../../../errors.ts';
import type { JobSelection } from '../../../model/job-controls.ts';
import type { QueueObservation } from '../../../model/observation.ts';
import type { PlannedWrite, Refusal } from '../../../model/write.ts';
import { formatCount, formatList, plural } from '../../../text/format.ts';
import { defineScript, describeRedisError } from '../../../transports/redis/replies.ts';
import type { JobLists } from './job-lists.ts';
import type { JobSet } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';
import { forRetry, noQueue } from './payload.ts';
import type { Entry } from './segments.ts';
import { currentEntries, fetchJobs, type StoredJob } from './stored-jobs.ts';

/*
 * A script that fails halfway is not rolled back. So the job leaves its set last, after the push has
 * worked, and a ZREM that removes nothing first proves that this user may run it.
 */
const requeue = defineScript(`
if not redis.call('ZSCORE', KEYS[1], ARGV[1]) then return 0 end
redis.call('SADD', KEYS[3], ARGV[3])
redis.call('ZREM', KEYS[1], 'hivetop: no such job')
redis.call('LPUSH', KEYS[2], ARGV[2])
return redis.call('ZREM', KEYS[1], ARGV[1])`);

type Selected = {
  readonly entries: readonly Entry[];
  /** For the preview. */
  readonly description: string;
  readonly warnings: readonly string[];
  batches(): AsyncIterable<readonly StoredJob[]> | Iterable<readonly StoredJob[]>;
};

type Outcome = 'done' | 'gone' | 'notJson';

/** Retries and deletes failed jobs. Each job is named by its exact bytes, so acting twice changes nothing more. */
export class JobChanges {
  constructor(
    private readonly space: Keyspace,
    private readonly lists: JobLists,
    private readonly sets: readonly JobSet[],
  ) {}

  async retry(queue: QueueObservation, selection: JobSelection): Promise<PlannedWrite | Refusal> {
    const { space } = this;
    if (queue.id === noQueue.id) return { refusal: 'these jobs name no queue to go back to; they can only be deleted' };
    if (queue.problem) return { refusal: `queue ${queue.name} cannot take jobs: ${queue.problem}` };
    if (space.client.isCluster && !/\{.+\}/.test(space.prefix)) {
      return { refusal: 'on a cluster a job cannot be moved between keys in one step, so it might be lost' };
    }
    const selected = await this.#select(queue, selection);
    if ('refusal' in selected) return selected;
    const retry = async ({ entry, bytes, payload }: StoredJob): Promise<Outcome> => {
      if (payload.fields?.queue !== queue.id) return 'notJson';
      const keys = [entry.set.key, space.key(`queue:${queue.id}`), space.key('queues')];
      return (await requeue(space.client, keys, [bytes, forRetry(bytes, space.link.now()), queue.id])) === 1
        ? 'done'
        : 'gone';
    };
    return {
      effects: [`Put ${selected.description} back on queue ${queue.name}.`],
      warnings: [...selected.warnings, ...(queue.consumers === 0 ? [`No worker serves queue ${queue.name} now.`] : [])],
      apply: (signal, progress) => applyToEach(selected, 'retried', retry, signal, progress),
    };
  }

  async delete(queue: QueueObservation, selection: JobSelection): Promise<PlannedWrite | Refusal> {
    const selected = await this.#select(queue, selection);
    if ('refusal' in selected) return selected;
    const remove = async ({ entry, bytes }: StoredJob): Promise<Outcome> =>
      (await this.space.client.zrem(entry.set.key, bytes)) === 1 ? 'done' : 'gone';
    const pending = selected.entries.filter(({ set }) => set.state === 'retry').length;
    return {
      effects: [`Delete ${selected.description} from queue ${queue.name}, for good.`],
      warnings: [
        ...selected.warnings,
        ...(pending > 0 ? [`Sidekiq would have tried ${plural(pending, 'job')} again by itself.`] : []),
      ],
      apply: (signal, progress) => applyToEach(selected, 'deleted', remove, signal, progress),
    };
  }

  async #select(queue: QueueObservation, selection: JobSelection): Promise<Selected | Refusal> {
    if (selection === 'all') {
      const entries = await currentEntries(this.sets, queue.id);
      const gap = this.lists.gap('failed');
      if (entries.length === 0) return { refusal: gap ?? `queue ${queue.name} has no failed jobs` };
      const dead = entries.filter(({ set }) => set.state === 'dead').length;
      const split = `${formatCount(entries.length - dead)} awaiting a retry, ${formatCount(dead)} dead`;
      return {
        entries,
        description: `${plural(entries.length, 'failed job')} (${split})`,
        warnings: gap ? [`There may be more: ${gap}.`] : [],
        // Oldest first, so that they run in the order in which they failed.
        batches: () => fetchJobs(this.space, entries.toReversed()),
      };
    }
    const jobs: StoredJob[] = [];
    for await (const batch of this.lists.withIds(queue, 'failed', selection)) jobs.push(...batch);
    const ids = new Set(jobs.map(({ payload }) => payload.id));
    const missing = selection.filter((id) => !ids.has(id));
    if (missing.length > 0) {
      const gap = this.lists.gap('failed');
      return { refusal: `queue ${queue.name} has no failed job ${formatList(missing)}${gap ? ` (${gap})` : ''}` };
    }
    const names = formatList(
      jobs.map(({ payload }) => `${payload.name} ${payload.id}`),
      3,
    );
    return {
      entries: jobs.map(({ entry }) => entry),
      description: `${plural(jobs.length, 'failed job')} (${names})`,
      warnings: [],
      batches: () => [jobs],
    };
  }
}

async function applyToEach(
  selected: Selected,
  verb: string,
  act: (job: StoredJob) => Promise<Outcome>,
  signal: AbortSignal,
  progress: (note: string) => void,
): Promise<string> {
  const total = selected.entries.length;
  const counts = { done: 0, gone: 0, notJson: 0 };
  const tally = (): string => `${verb} ${formatCount(counts.done)} of ${plural(total, 'job')}`;
  try {
    for await (const batch of selected.batches()) {
      signal.throwIfAborted();
      const results = await Promise.allSettled(batch.map(act));
      for (const result of results) if (result.status === 'fulfilled') counts[result.value]++;
      for (const result of results) if (result.status === 'rejected') throw result.reason;
      progress(tally());
    }
  } catch (error) {
    signal.throwIfAborted();
    throw new HivetopError(`${describeRedisError(error)} (${tally()}; running it again is safe)`);
  }
  const gone = total - counts.done - counts.notJson;
  const remarks = [
    gone > 0 && `${formatCount(gone)} had gone already`,
    counts.notJson > 0 && `${formatCount(counts.notJson)} left alone as not JSON`,
  ];
  if (counts.done === 0 && counts.notJson > 0)
    throw new HivetopError('a job that is not JSON cannot be run; it can only be deleted');
  return [counts.done === total ? `${verb} ${plural(total, 'job')}` : tally(), ...remarks].filter(Boolean).join('; ');
}
