import { inBatches } from '../../../../collections.ts';
import type {
  JobActionName,
  JobToChange,
  JobToRestore,
  JobWriter,
  Outcome,
  StoredJob,
} from '../../../../model/job-controls.ts';
import type { Refusal } from '../../../../model/write.ts';
import { formatList, plural } from '../../../../text/format.ts';
import { asFields } from '../../../../text/wire.ts';
import { known, tryReply } from '../../../../transports/redis/replies.ts';
import { deleteJobs, toOutcome } from '../../../kit/job-deletion.ts';
import { damaged, loadBytes, restoreArguments, saveBytes } from '../../../kit/receipts.ts';
import type { BullQueue, BullRef } from './queue.ts';
import { deleteScripts, promoteJob, restoreJob, retryJob } from './scripts.ts';

/** A job's own keys beside its hash, and the command that writes each. */
const sideKeys = {
  logs: 'RPUSH',
  dependencies: 'SADD',
  processed: 'HSET',
  failed: 'HSET',
  unsuccessful: 'ZADD',
} as const;
const restorableParts = ['wait', 'paused', 'prioritized', 'delayed', 'failed'];

/**
 * BullMQ Pro keeps jobs in groups, and a later version may keep them anywhere. Version 4 and the first releases of 5
 * store no version; only 5 writes the `marker` key and a job's `atm`.
 */
export async function versionRefusal(
  queue: BullQueue,
  jobs: readonly StoredJob<BullRef>[] = [],
): Promise<Refusal | null> {
  const { link, keys, label, meta } = queue;
  const onlyKnown = 'only the queues of BullMQ 5 and 6 can be changed safely';
  if (meta.version !== null) {
    return /^bullmq:[56]\./.test(meta.version)
      ? null
      : { refusal: `${label} is kept by ${meta.version}, and ${onlyKnown}` };
  }
  const hasAttempts = jobs.length > 0 && jobs.every(({ ref }) => !ref.check.endsWith(' '));
  if (hasAttempts || known(await tryReply(link.client.exists(`${keys.base}marker`)))) return null;
  return { refusal: `${label} does not say which BullMQ keeps it, as with version 4, and ${onlyKnown}` };
}

async function isAwaited({ link, keys }: BullQueue, { id, parentKey }: BullRef): Promise<boolean> {
  return (
    parentKey !== null &&
    known(await tryReply(link.client.sismember(`${parentKey}:dependencies`, keys.base + id))) !== 0
  );
}

async function harmOfDeleting(queue: BullQueue, jobs: readonly StoredJob<BullRef>[]): Promise<string | undefined> {
  const ids: string[] = [];
  for (const batch of inBatches(
    jobs.filter(({ ref }) => ref.parentKey !== null),
    2000,
  )) {
    const awaited = await Promise.all(batch.map(({ ref }) => isAwaited(queue, ref)));
    ids.push(...batch.filter((_, at) => awaited[at]).map(({ id }) => id));
  }
  if (ids.length === 0) return undefined;
  return `parents wait for ${plural(ids.length, 'job')} (${formatList(ids, 3)}), and would run without their results`;
}

/** Has the queue read anew after each batch, as a few changes write no event. */
function waking<Item>(queue: BullQueue, writer: JobWriter<Item>): JobWriter<Item> {
  return { ...writer, write: (batch) => writer.write(batch).finally(() => queue.wake()) };
}

export async function planChange(
  queue: BullQueue,
  action: JobActionName,
  jobs: readonly StoredJob<BullRef>[],
): Promise<JobWriter<JobToChange<BullRef>>> {
  const { link, keys } = queue;
  if (action === 'delete') {
    const declined = 'locked, or needed by a job scheduler';
    const writer = deleteJobs(link, jobs, { scripts: deleteScripts, prefix: keys.base, context: keys.base, declined });
    return waking(queue, { ...writer, downtime: await harmOfDeleting(queue, jobs) });
  }
  const script = action === 'retry' ? retryJob : promoteJob;
  const run = async ({ job: { ref } }: JobToChange<BullRef>): Promise<Outcome> => {
    const reply = await script(link.client, [`${keys.base}meta`], [keys.base, ref.id, ref.score ?? '']);
    return toOutcome(reply, reply === -2 ? 'a child that failed it has been removed' : 'no data left to run');
  };
  return waking(queue, { write: (batch) => Promise.allSettled(batch.map(run)) });
}

export async function saveJob(queue: BullQueue, { ref }: StoredJob<BullRef>): Promise<unknown> {
  const { client } = queue.link;
  const key = queue.keys.base + ref.id;
  const read = async (command: string, ...words: (string | number)[]): Promise<unknown[]> =>
    ((await client.callBuffer(command, words)) as Buffer[]).map(saveBytes);
  const readHash = async (name: string): Promise<unknown[]> =>
    Object.entries(await client.hgetallBuffer(name)).flatMap(([field, value]) => [field, saveBytes(value)]);
  const [hash, others, awaited] = await Promise.all([
    // A key that is no hash is not the job's, and is not deleted either.
    ref.check === ' ' ? client.type(key).then((type) => (type === 'hash' ? readHash(key) : [])) : readHash(key),
    client.exists(...Object.keys(sideKeys).map((name) => `${key}:${name}`)),
    isAwaited(queue, ref),
  ]);
  const saved = { id: ref.id, part: ref.part, score: ref.score, awaited, hash };
  if (others === 0) return saved;
  const [logs, dependencies, processed, failed, scored] = await Promise.all([
    read('lrange', `${key}:logs`, 0, -1),
    read('smembers', `${key}:dependencies`),
    readHash(`${key}:processed`),
    readHash(`${key}:failed`),
    read('zrange', `${key}:unsuccessful`, 0, -1, 'WITHSCORES'),
  ]);
  // ZADD takes the score first.
  return { ...saved, logs, dependencies, processed, failed, unsuccessful: scored.reverse() };
}

export function planRestore(queue: BullQueue): JobWriter<JobToRestore> {
  const { link, keys } = queue;
  async function restore(job: JobToRestore): Promise<Outcome> {
    const saved = asFields(job.saved) ?? damaged();
    const { id, part, score, awaited } = saved;
    if (typeof id !== 'string' || typeof part !== 'string' || !restorableParts.includes(part)) damaged();
    const commandsFor = (command: string, key: string, values: unknown = []): (string | number | Buffer)[] =>
      inBatches(Array.isArray(values) ? values.map(loadBytes) : damaged(), 1000).flatMap((some) => [
        some.length + 2,
        command,
        key,
        ...some,
      ]);
    const values = [
      ...restoreArguments(keys.base, keys.base + part, job),
      ...[keys.base, id, part, String(score), awaited ? 1 : 0],
      ...commandsFor('HSET', keys.base + id, saved.hash),
      ...Object.entries(sideKeys).flatMap(([name, command]) =>
        commandsFor(command, `${keys.base}${id}:${name}`, saved[name]),
      ),
    ];
    return toOutcome(await restoreJob(link.client, [`${keys.base}meta`], values), 'another job has its id now');
  }
  return waking(queue, { write: (batch) => Promise.allSettled(batch.map(restore)) });
}
