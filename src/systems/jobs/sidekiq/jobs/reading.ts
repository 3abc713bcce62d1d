import type { JobRead, JobRun, StoredDetail, StoredJob, StoredPage } from '../../../../model/job-controls.ts';
import { cleanName } from '../../../../text/clean.ts';
import { asName } from '../../../../text/wire.ts';
import { known, tryReply } from '../../../../transports/redis/replies.ts';
import {
  isStillThere,
  type JobKey,
  type Member,
  orGap,
  readMembers,
  scoreOf,
  sizeOf,
  toText,
} from '../../../kit/redis-members.ts';
import type { Keyspace } from '../keyspace.ts';
import { asTime, glance, noQueue, Payload } from '../payload.ts';
import type { Roster } from '../roster.ts';

/** The sorted sets, by the word for a job in each. go-workers2 keeps its retries under a name of its own. */
export const sortedSets = {
  failed: { retry: 'retry', goretry: 'retry', dead: 'dead' },
  delayed: { schedule: 'scheduled' },
} as const;

export function queueKey(space: Keyspace, queueId: string): JobKey {
  return { key: space.key(`queue:${queueId}`), type: 'list', reversed: true };
}

export function payloadOf({ ref }: StoredJob<Member>): Payload {
  return new Payload(toText(ref.bytes));
}

/** Reads the jobs of one installation, wherever Sidekiq keeps them. */
export class JobReader {
  constructor(
    private readonly space: Keyspace,
    private readonly roster: Roster,
  ) {}

  async *read(request: JobRead): AsyncGenerator<StoredPage<Member>> {
    const { space } = this;
    const { set, queueIds } = request;
    if (set === 'active') return yield await this.#running(request);
    if (set === 'waiting') {
      const [queueId = noQueue.id] = queueIds ?? [];
      if (queueId !== noQueue.id)
        yield* orGap('the queue', this.#pages(request, queueKey(space, queueId), set, queueId));
      return;
    }
    const parts = Object.entries(sortedSets[set === 'failed' ? set : 'delayed']).map(([name, state]) => {
      const of: JobKey = { key: space.key(name), type: 'zset', reversed: state === 'dead' };
      return { name, state, of };
    });
    const sizes = (await Promise.all(parts.map(({ of }) => tryReply(sizeOf(space.link, of))))).map(known);
    yield { jobs: [], read: 0, total: sizes.reduce<number>((sum, size) => sum + (size ?? 0), 0) };
    for (const [at, { name, state, of }] of parts.entries()) {
      if (sizes[at] !== 0) yield* orGap(`the ${name} set`, this.#pages(request, of, state, null));
    }
  }

  async detail(job: StoredJob<Member>): Promise<StoredDetail | null> {
    const isThere =
      job.state === 'active'
        ? (await this.#running({ queueIds: null, set: 'active', arguments: 'none' })).jobs.some(
            ({ id }) => id === job.id,
          )
        : await isStillThere(this.space.link, job.ref);
    if (!isThere) return null;
    const payload = payloadOf(job);
    const retryAt = job.state === 'retry' ? asDate(this.#fromWorker((scoreOf(job.ref) ?? 0) * 1000)) : null;
    const facts = { ...payload.facts, ...(retryAt ? { 'Next try': new Date(retryAt).toISOString() } : {}) };
    return { arguments: payload.arguments, backtrace: payload.backtrace, logs: [], facts };
  }

  async *#pages(
    request: JobRead,
    of: JobKey,
    state: string,
    queueId: string | null,
  ): AsyncGenerator<StoredPage<Member>> {
    const { hint, queueIds, limit } = request;
    const wanted =
      queueId === null && queueIds ? new Set(queueIds.map((id) => (id === noQueue.name ? noQueue.id : id))) : null;
    // A job with no id of its own is shown under names that are not in its text.
    const keeps = hint && ((bytes: string): boolean => hint.regex.test(bytes) || !bytes.includes('jid"'));
    for await (const { members, read } of readMembers(this.space.link, of, {
      keeps,
      wanted: wanted ? undefined : limit,
    })) {
      const jobs = members.flatMap((member) => {
        const text = toText(member.bytes);
        if (wanted && !wanted.has(glance(text).queue)) return [];
        const payload = new Payload(text);
        const time = this.#timeOf(payload, state, scoreOf(member));
        return [describe(request, payload, { state, time, ref: member }, queueId)];
      });
      yield { jobs, read };
    }
  }

  #timeOf(payload: Payload, state: string, score: number | null): number | null {
    const { space } = this;
    if (score === null) return payload.enqueuedAt && space.toLocal(payload.enqueuedAt);
    // A due time comes from whoever pushed the job, a failure's time from the worker.
    if (state === 'scheduled') return asDate(space.toLocal(score * 1000));
    const failedAt =
      state === 'retry' ? (asTime(payload.fields?.retried_at) ?? asTime(payload.fields?.failed_at)) : null;
    return asDate(this.#fromWorker(failedAt ?? score * 1000));
  }

  #fromWorker(time: number): number {
    return this.space.toLocal(time - this.roster.skewMs);
  }

  /** As of each process's last heartbeat. */
  async #running(request: JobRead): Promise<StoredPage<Member>> {
    const { space, roster } = this;
    const beats = (roster.live ?? []).map(({ beat }) => beat);
    const works = await Promise.all(beats.map((beat) => roster.readWork(beat)));
    const jobs = beats.flatMap(({ identity, info }, at) =>
      (works[at] ?? []).map(({ payload, queue, startedAt }) => {
        const time = startedAt && space.toLocal(startedAt);
        const worker = asName(info.hostname) && asName(info.pid) ? `${info.hostname}:${info.pid}` : identity;
        const run: JobRun = { startedAt: time, worker: cleanName(worker), workerId: identity, progress: null };
        const bytes = Buffer.from(payload.text).toString('latin1');
        const ref: Member = { of: { key: identity, type: 'list' }, bytes, score: null, position: 0 };
        return describe(request, payload, { state: 'active', time, ref, run }, queue);
      }),
    );
    const isWhole = roster.live !== null && works.every((work) => work !== null);
    return {
      jobs: jobs.filter(({ queueId }) => request.queueIds?.includes(queueId) ?? true),
      read: jobs.length,
      gap: isWhole ? undefined : 'some processes do not list their running jobs',
    };
  }
}

/** A score can be any number, but not every number is a date. */
function asDate(time: number): number | null {
  return Math.abs(time) < 1e14 ? time : null;
}

function describe(
  request: JobRead,
  payload: Payload,
  { state, time, ref, run }: Pick<StoredJob<Member>, 'state' | 'time' | 'ref' | 'run'>,
  knownQueue: string | null,
): StoredJob<Member> {
  const { id, name, error, attempts, fields } = payload;
  const queueId = knownQueue ?? (typeof fields?.queue === 'string' ? fields.queue : noQueue.id);
  const queueName = queueId === noQueue.id ? noQueue.name : cleanName(queueId);
  const text = request.arguments === 'none' ? null : payload.arguments;
  return { id, queueId, queueName, name, state, error, time, attempts, arguments: text, run, ref };
}
