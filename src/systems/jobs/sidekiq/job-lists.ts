import { SourceError } from '../../../errors.ts';
import type { JobDetail, JobSet as JobKind, JobPage, JobSummary } from '../../../model/job-controls.ts';
import type { QueueObservation } from '../../../model/observation.ts';
import type { Listing } from '../../../transports/redis/collections.ts';
import { readFromEnd, readInPages, tooLargeNote } from '../../../transports/redis/pages.ts';
import { type JobSet, markOf } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';
import { noQueue, Payload } from './payload.ts';
import type { Roster } from './roster.ts';
import type { Entry } from './segments.ts';
import { currentEntries, fetchJobs, type StoredJob } from './stored-jobs.ts';

type Found = {
  readonly payload: Payload;
  readonly state: string;
  readonly time: number | null;
  readonly entry?: Entry;
};

/** Lists the jobs of a queue, wherever Sidekiq keeps them. */
export class JobLists {
  /** A waiting job only moves forward, so it is no further back than any list has reached. */
  #deepest = 1000;

  constructor(
    private readonly space: Keyspace,
    private readonly roster: Roster,
    private readonly sets: { readonly failed: readonly JobSet[]; readonly delayed: readonly JobSet[] },
  ) {}

  async jobs(queue: QueueObservation, kind: JobKind, limit: number): Promise<JobPage> {
    if (kind === 'active') {
      const jobs = (await this.#active(queue)).slice(0, limit).map((found) => this.#summary(queue, found));
      return { jobs, total: queue.active };
    }
    if (kind === 'waiting') {
      const { items: jobs, cut } = await this.#waiting(queue, limit, (found) => this.#summary(queue, found));
      this.#deepest = Math.max(this.#deepest, jobs.length);
      return { jobs, total: queue.waiting, note: cut && jobs.length !== queue.waiting ? tooLargeNote : undefined };
    }
    const jobs: JobSummary[] = [];
    const entries = await currentEntries(this.sets[kind], queue.id);
    for await (const batch of fetchJobs(this.space, entries.slice(0, limit))) {
      for (const job of batch) jobs.push(this.#summary(queue, this.#stored(job)));
    }
    const note = this.gap(kind);
    return { jobs, total: note ? null : entries.length, note };
  }

  async detail(queue: QueueObservation, job: JobSummary): Promise<JobDetail | null> {
    const found = await this.#find(queue, job);
    if (!found) return null;
    const { payload, entry } = found;
    const retryAt = entry?.set.state === 'retry' ? new Date(this.#local(entry.score * 1000)) : null;
    const facts = { ...payload.facts, ...(retryAt?.getTime() ? { 'Next try': retryAt.toISOString() } : {}) };
    return {
      ...this.#summary(queue, found),
      arguments: payload.arguments,
      backtrace: payload.backtrace,
      logs: [],
      facts,
    };
  }

  /** Why a list of these jobs may lack some. */
  gap(kind: 'failed' | 'delayed'): string | undefined {
    return this.sets[kind].find(({ gap }) => gap)?.gap;
  }

  /** The jobs of a sorted set that have these ids. */
  async *withIds(
    queue: QueueObservation,
    kind: 'failed' | 'delayed',
    ids: readonly string[],
  ): AsyncGenerator<StoredJob[]> {
    const wanted = new Set(ids);
    const marks = new Set([0, ...ids.map(markOf)]);
    const entries = await currentEntries(this.sets[kind], queue.id);
    // Jobs that share a score are fetched together.
    const scores = new Set(entries.filter(({ mark }) => marks.has(mark)).map(({ score }) => score));
    for await (const batch of fetchJobs(
      this.space,
      entries.filter(({ score }) => scores.has(score)),
    )) {
      yield batch.filter(({ payload }) => wanted.has(payload.id));
    }
  }

  async #find(queue: QueueObservation, { id, state }: JobSummary): Promise<Found | undefined> {
    const ifWanted = (found: Found): Found | undefined => (found.payload.id === id ? found : undefined);
    if (state === 'active') return (await this.#active(queue)).find(ifWanted);
    if (state === 'waiting') return (await this.#waiting(queue, this.#deepest, ifWanted)).items.find(Boolean);
    for await (const [job] of this.withIds(queue, state === 'scheduled' ? 'delayed' : 'failed', [id])) {
      if (job) return this.#stored(job);
    }
    return undefined;
  }

  #stored({ payload, entry }: StoredJob): Found {
    // A due time comes from whoever pushed the job, a failure's time from the worker.
    const time = entry.set.state === 'scheduled' ? this.space.toLocal(entry.time) : this.#local(entry.time);
    return { payload, entry, state: entry.set.state, time };
  }

  async #active(queue: QueueObservation): Promise<Found[]> {
    const { space, roster } = this;
    const busy = (roster.live ?? []).filter(({ activeQueues }) => activeQueues?.includes(queue.id));
    const work = (await Promise.all(busy.map(({ beat }) => roster.readWork(beat)))).flatMap((jobs) => jobs ?? []);
    return work
      .filter((job) => job.queue === queue.id)
      .map(({ payload, startedAt }) => ({ payload, state: 'active', time: startedAt && space.toLocal(startedAt) }));
  }

  /** From the next to run. */
  async #waiting<Kept>(queue: QueueObservation, limit: number, keep: (found: Found) => Kept): Promise<Listing<Kept[]>> {
    const { space } = this;
    if (queue.problem) throw new SourceError(`cannot read queue ${queue.name}: ${queue.problem}`);
    if (queue.id === noQueue.id) return { items: [], cut: false };
    const key = space.key(`queue:${queue.id}`);
    const readPage = (first: number, last: number): Promise<string[]> => readFromEnd(space.client, key, first, last);
    return readInPages(limit, readPage, (text) => {
      const payload = new Payload(text);
      return keep({ payload, state: 'waiting', time: payload.enqueuedAt && space.toLocal(payload.enqueuedAt) });
    });
  }

  #local(workerTime: number): number {
    return this.space.toLocal(workerTime - this.roster.skewMs);
  }

  #summary(queue: QueueObservation, { payload, state, time }: Found): JobSummary {
    const { id, name, error, attempts } = payload;
    // A score can be any number, but not every number is a date.
    return {
      id,
      queue: queue.name,
      name,
      state,
      error,
      attempts,
      time: time !== null && Math.abs(time) < 1e14 ? time : null,
    };
  }
}
