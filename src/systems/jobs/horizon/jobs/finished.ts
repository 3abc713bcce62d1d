import type { JobRead, StoredDetail, StoredJob, StoredPage } from '../../../../model/job-controls.ts';
import { describeArguments, parsePayload } from '../../../../protocols/laravel/payload.ts';
import { cleanName, cleanText } from '../../../../text/clean.ts';
import { formatBytes } from '../../../../text/format.ts';
import { asFields, asName, parseFields } from '../../../../text/wire.ts';
import { known, tryReply } from '../../../../transports/redis/replies.ts';
import { passingHint } from '../../../kit/hash-search.ts';
import { Pager } from '../../../kit/pager.ts';
import {
  isStillThere,
  type JobKey,
  type Member,
  type MemberPage,
  readMembers,
  sizeOf,
  toText,
} from '../../../kit/redis-members.ts';
import { errorOf } from '../failures.ts';
import { type Keyspace, toMs } from '../keyspace.ts';

/* Failed and completed jobs: an id in one of Horizon's sets, and a hash under that id. */

/** `check` is the job's list of retries as it was read. */
export type FinishedRef = Member & { readonly id: string; readonly check: string };

export type FinishedJob = StoredJob<FinishedRef>;

const hashFields = { name: 'name', error: 'exception', arguments: 'payload' };

export function isFinished(job: StoredJob): job is FinishedJob {
  return ['failed', 'retried', 'completed'].includes(job.state);
}

/** "3f2a… (completed)" for each copy that a retry has made. */
function describeRetries(json: string | null | undefined): string {
  const retries = Object.values(parseFields(`{"list":${json}}`)?.list ?? []).map(asFields);
  return retries.map((retry) => `${asName(retry?.id)} (${asName(retry?.status)})`).join(', ');
}

async function* membersWithIds(space: Keyspace, of: JobKey, ids: readonly string[]): AsyncGenerator<MemberPage> {
  const scores = await Promise.all(ids.map((id) => space.client.zscore(of.key, id)));
  const members = ids.map((id, at) => ({
    of,
    bytes: Buffer.from(id).toString('latin1'),
    score: scores[at] ?? null,
    position: 0,
  }));
  yield { members: members.filter(({ score }) => score !== null), read: await sizeOf(space.link, of) };
}

/** Null for a job whose hash has expired, as the dashboard leaves those out too, and for one of another queue. */
async function readJob(
  space: Keyspace,
  request: JobRead,
  queues: ReadonlySet<string> | null,
  member: Member,
): Promise<FinishedJob | null> {
  const id = toText(member.bytes);
  const read = async (...fields: string[]): Promise<(string | null)[]> =>
    known(await tryReply(space.client.hmget(space.key(id), ...fields))) ?? [];
  // Exceptions and payloads are large, so those of other queues are not fetched.
  if (queues && !queues.has((await read('queue'))[0] ?? '')) return null;
  const wantsPayload = request.arguments !== 'none';
  const [queue, name, status, retries, exception, payload] = await read(
    'queue',
    'name',
    'status',
    'retried_by',
    'exception',
    ...(wantsPayload ? ['payload'] : []),
  );
  if (!queue) return null;
  // `queue:retry` runs the job again under its own id, which stays in the set.
  const wasRetried = request.set === 'failed' && (status !== 'failed' || Boolean(retries));
  const time = toMs(member.score);
  return {
    id: cleanName(id),
    queueId: queue,
    queueName: cleanName(queue),
    name: asName(name) ?? '(no name)',
    state: wasRetried ? 'retried' : request.set,
    error: request.set === 'failed' && exception ? errorOf(exception) : null,
    time: time && space.link.clock.toLocal(time),
    attempts: payload ? (parsePayload(payload)?.attempts ?? null) : null,
    arguments: payload ? describeArguments(payload) : null,
    ...(wasRetried && { wasRetried }),
    ref: { ...member, id, check: retries ?? '' },
  };
}

/** `hasOneQueue`: nearly every job is of the queues that are asked for. */
export async function* readFinished(
  space: Keyspace,
  request: JobRead,
  hasOneQueue: boolean,
): AsyncGenerator<StoredPage<FinishedRef>> {
  const { link } = space;
  const { set, ids, queueIds, limit } = request;
  const of: JobKey = { key: space.key(`${set}_jobs`), type: 'zset', holdsIds: true };
  const queues = queueIds && new Set(queueIds);
  // A trace is fetched whole, and only its first line is kept.
  const pager = new Pager<FinishedJob | null>(
    link.bulk,
    (job) => (job ? 4096 + 2 * (job.arguments?.length ?? 0) : 40),
    1000,
    8,
  );
  yield { jobs: [], read: 0, total: await sizeOf(link, of) };
  let hint = ids ? undefined : request.hint;
  for await (const page of ids ? membersWithIds(space, of, ids) : readMembers(link, of, { wanted: limit })) {
    const passed = hint && (await passingHint(link, { base: space.prefix, fields: hashFields }, page.members, hint));
    if (passed === null) hint = undefined;
    const members = passed ?? page.members;
    const readJobs = (first: number, last: number): Promise<(FinishedJob | null)[]> =>
      Promise.all(
        members.slice(first, last + 1).map((member) => readJob(space, request, hasOneQueue ? null : queues, member)),
      );
    for await (const jobs of pager.range(members.length, readJobs))
      yield {
        jobs: jobs.filter((job): job is FinishedJob => job !== null && (queues?.has(job.queueId) ?? true)),
        read: jobs.length,
      };
    yield { jobs: [], read: page.read - members.length };
  }
}

export async function readDetail(space: Keyspace, { ref }: FinishedJob): Promise<StoredDetail | null> {
  const [isThere, [payload, exception, retries, connection]] = await Promise.all([
    isStillThere(space.link, ref),
    space.client.hmget(space.key(ref.id), 'payload', 'exception', 'retried_by', 'connection'),
  ]);
  if (!isThere || !payload) return null;
  const { retry_of: original, tags } = parseFields(payload) ?? {};
  const facts = {
    Connection: asName(connection),
    Tags: cleanName(
      Object.values(tags ?? [])
        .flatMap((tag) => asName(tag) ?? [])
        .join(', '),
    ),
    'Retry of': asName(original),
    'Retried by': cleanText(describeRetries(retries), 2000),
    Size: formatBytes(Buffer.byteLength(payload)),
  };
  return {
    arguments: describeArguments(payload),
    backtrace: exception ? cleanText(exception).split('\n') : [],
    logs: [],
    facts: {
      ...parsePayload(payload)?.facts,
      ...Object.fromEntries(Object.entries(facts).flatMap(([label, text]) => (text ? [[label, text]] : []))),
    },
  };
}
