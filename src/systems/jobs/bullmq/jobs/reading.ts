import type { AnyJobSet, JobRead, StoredJob, StoredPage } from '../../../../model/job-controls.ts';
import { cleanName, cleanText } from '../../../../text/clean.ts';
import { formatBytes } from '../../../../text/format.ts';
import { asAmount, asName } from '../../../../text/wire.ts';
import { known, tryReply, Unreadable } from '../../../../transports/redis/replies.ts';
import { type FieldValues, readHashFields, type WantedFields } from '../../../kit/hash-fields.ts';
import { passingHint } from '../../../kit/hash-search.ts';
import { Pager } from '../../../kit/pager.ts';
import {
  isStillThere,
  type JobKey,
  type Member,
  type MemberPage,
  orGap,
  readMembers,
  scoreOf,
  sizeOf,
  toText,
} from '../../../kit/redis-members.ts';
import { showId, storedId } from '../jobs.ts';
import { isMarker } from '../keys.ts';
import type { BullQueue, BullRef } from './queue.ts';

const hashFields = { name: 'name', error: 'failedReason', arguments: 'data' };

/** Redis cannot give a part of a hash field, so a larger one is read only to be searched. */
export const largestField = 1024 * 1024;
const largestReason = 16 * 1024;

/** The keys of each set, in the order their jobs run. Workers empty `wait` before they turn to `prioritized`. */
const partsOf: Readonly<Record<AnyJobSet, readonly string[]>> = {
  failed: ['failed'],
  waiting: ['paused', 'wait', 'prioritized'],
  delayed: ['delayed'],
  active: ['active'],
  completed: ['completed'],
  'waiting-children': ['waiting-children'],
};
const lists = ['paused', 'wait', 'active'];

const smallFields = ['name', 'timestamp', 'atm', 'attemptsMade', 'processedOn', 'parentKey'] as const;

export function tooLarge(bytes: number): string {
  return `(${formatBytes(bytes)}, too large to show)`;
}

export function keyOf({ keys }: BullQueue, part: string): JobKey {
  const isList = lists.includes(part);
  return {
    key: keys.base + part,
    type: isList ? 'list' : 'zset',
    holdsIds: true,
    reversed: isList || /^(failed|completed)$/.test(part),
  };
}

/** A sorted set is asked for each id. A list has to be read, unless no such job can be in one. */
async function* membersWithIds(queue: BullQueue, of: JobKey, shown: readonly string[]): AsyncGenerator<MemberPage> {
  const { link, keys } = queue;
  const ids = shown.map(storedId);
  const toBytes = (id: string): string => Buffer.from(id).toString('latin1');
  if (of.type === 'zset') {
    const scores = await Promise.all(ids.map((id) => link.client.zscore(of.key, id)));
    const members = ids.map((id, at) => ({ of, bytes: toBytes(id), score: scores[at] ?? null, position: 0 }));
    return yield { members: members.filter(({ score }) => score !== null), read: await sizeOf(link, of) };
  }
  const mayBeListed = async (id: string): Promise<boolean> => {
    const [fields, ...scores] = await Promise.all([
      tryReply(link.client.hmget(keys.base + id, 'name', 'finishedOn')),
      ...['delayed', 'prioritized', 'waiting-children'].map((part) =>
        tryReply(link.client.zscore(keys.base + part, id)),
      ),
    ]);
    const [name, finishedOn] = known(fields) ?? [];
    return typeof name === 'string' && !finishedOn && scores.every((score) => known(score) === null);
  };
  const [size, ...listed] = await Promise.all([sizeOf(link, of), ...ids.map(mayBeListed)]);
  // An id whose hash is missing shows only in the list itself, which is worth reading while it is short.
  const sought = new Set(ids.filter((_, at) => listed[at] || size <= 1000).map(toBytes));
  if (sought.size === 0) return yield { members: [], read: size };
  for await (const page of readMembers(link, of, { keeps: (bytes) => sought.delete(bytes) })) {
    yield page;
    if (sought.size === 0) return;
  }
}

function timeOf(
  queue: BullQueue,
  { part, id }: Pick<BullRef, 'part' | 'id'>,
  score: number | null,
  stamped: number | null,
): number | null {
  if (part === 'failed') return queue.failedAt(id, score ?? 0);
  // The low 12 bits of a delayed job's score keep the order among jobs due in the same millisecond.
  const time = part === 'delayed' ? Math.floor((score ?? 0) / 4096) : part === 'completed' ? score : stamped;
  return time && Math.abs(time) < 1e14 ? queue.link.clock.toLocal(time) : null;
}

function fieldsFor(request: JobRead, part: string): WantedFields {
  return [
    ...[...smallFields, ...(part === 'active' ? ['pb', 'progress'] : [])].map((name) => [name, 0] as const),
    ['failedReason', largestReason],
    ...(request.arguments === 'none' ? [] : [['data', request.arguments === 'shown' ? largestField : 0] as const]),
  ];
}

/** Null for a job that was removed after its id had been read. `reply` has the fields that are called `names`. */
async function toJob(
  queue: BullQueue,
  request: JobRead,
  part: string,
  member: Member,
  { names, reply }: { readonly names: readonly string[]; readonly reply: FieldValues | Unreadable },
): Promise<StoredJob<BullRef> | null> {
  const { link } = queue;
  const id = toText(member.bytes);
  const values = known(reply) ?? [];
  const field = (name: string): string | null => {
    const value = values[names.indexOf(name)] ?? null;
    return typeof value === 'number' ? tooLarge(value) : value;
  };
  const exists = values.some((value) => value !== null);
  if (!exists && !(await isStillThere(link, member))) return null;
  const trouble = reply instanceof Unreadable ? `(${reply.reason})` : '(job data is missing)';
  const time = timeOf(
    queue,
    { part, id },
    scoreOf(member),
    asAmount(field(part === 'active' ? 'processedOn' : 'timestamp')),
  );
  const [reason, progress] = [field('failedReason'), field('progress')];
  return {
    id: showId(id),
    queueId: request.queueIds?.[0] ?? '',
    name: exists ? (asName(field('name')) ?? '(no name)') : trouble,
    state: part === 'wait' ? 'waiting' : part,
    error: reason ? cleanText(reason, 2000) : null,
    time,
    attempts: exists ? (asAmount(field('atm') ?? field('attemptsMade')) ?? 0) : null,
    arguments: field('data'),
    run:
      part === 'active'
        ? { startedAt: time, worker: asName(field('pb')), progress: progress && describeProgress(progress) }
        : undefined,
    ref: {
      ...member,
      id,
      part,
      check: `${field('timestamp') ?? ''} ${field('atm') ?? ''}`,
      parentKey: field('parentKey'),
    },
  };
}

/** A number is a percentage by convention. */
function describeProgress(stored: string): string {
  const percent = asAmount(stored);
  return percent !== null && percent <= 100 ? `${Math.round(percent)}%` : cleanName(stored);
}

async function* readPart(queue: BullQueue, request: JobRead, part: string): AsyncGenerator<StoredPage<BullRef>> {
  const { link } = queue;
  const { ids, limit } = request;
  let hint = ids ? undefined : request.hint;
  const of = keyOf(queue, part);
  const keeps = of.type === 'list' ? (bytes: string): boolean => !isMarker(bytes) : undefined;
  const fields = fieldsFor(request, part);
  const names = fields.map(([name]) => name);
  const jobPager = new Pager<StoredJob<BullRef> | null>(
    link.bulk,
    (job) => 100 + (job?.arguments?.length ?? 0) + (job?.error?.length ?? 0),
    1000,
    request.arguments === 'searched' ? undefined : 32,
  );
  for await (const page of ids ? membersWithIds(queue, of, ids) : readMembers(link, of, { keeps, wanted: limit })) {
    const passed = hint && (await passingHint(link, { base: queue.keys.base, fields: hashFields }, page.members, hint));
    if (passed === null) hint = undefined;
    const members = passed ?? page.members;
    // The events reach back only as far as the newest failures.
    if (part === 'failed' && members[0]?.position === 0)
      await queue.findFailures(members.map(({ bytes }) => toText(bytes)));
    const readJobs = async (first: number, last: number): Promise<(StoredJob<BullRef> | null)[]> => {
      const some = members.slice(first, last + 1);
      const replies = await readHashFields(link, queue.keys.base, some, fields);
      return Promise.all(
        some.map((member, at) => toJob(queue, request, part, member, { names, reply: replies[at] ?? [] })),
      );
    };
    for await (const jobs of jobPager.range(members.length, readJobs)) {
      yield { jobs: jobs.filter((job) => job !== null), read: jobs.length };
    }
    yield { jobs: [], read: page.read - members.length };
  }
}

export async function* readSet(queue: BullQueue, request: JobRead): AsyncGenerator<StoredPage<BullRef>> {
  const parts = partsOf[request.set];
  const sizes = (await Promise.all(parts.map((part) => tryReply(sizeOf(queue.link, keyOf(queue, part)))))).map(known);
  yield { jobs: [], read: 0, total: sizes.reduce<number>((sum, size) => sum + (size ?? 0), 0) };
  for (const [at, part] of parts.entries()) {
    if (sizes[at] !== 0) yield* orGap(`its key "${part}"`, readPart(queue, request, part));
  }
}
