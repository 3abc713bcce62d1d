import { SourceError } from '../../errors.ts';
import { readFromEnd, readInPages } from '../redis/pages.ts';
import type { QueueReport } from '../report.ts';
import type { JobDetail, JobSet as JobKind, JobPage, JobSummary } from '../system.ts';
import { type Entry, type JobSet, markOf } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';
import { noQueue, Payload } from './payload.ts';
import type { Roster } from './roster.ts';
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

  async jobs(queue: QueueReport, kind: JobKind, limit: number): Promise<JobPage> {
    const jobs: JobSummary[] = [];
    const sets = kind === 'failed' || kind === 'delayed' ? this.sets[kind] : null;
    const entries = sets && (await currentEntries(sets, queue.id));
    for await (const batch of entries ? this.#stored(entries.slice(0, limit)) : this.#unsorted(queue, kind, limit)) {
      for (const found of batch.slice(0, limit - jobs.length)) jobs.push(this.#summary(queue, found));
    }
    if (kind === 'waiting') this.#deepest = Math.max(this.#deepest, jobs.length);
    if (!entries) return { jobs, total: queue[kind] };
    const note = this.gap(kind === 'failed' ? 'failed' : 'delayed');
    return { jobs, total: note ? null : entries.length, note };
  }

  async detail(queue: QueueReport, { id, state }: JobSummary): Promise<JobDetail | null> {
    const search =
      state === 'waiting' || state === 'active'
        ? this.#unsorted(queue, state, this.#deepest)
        : this.#founds(this.withIds(queue, state === 'scheduled' ? 'delayed' : 'failed', [id]));
    for await (const batch of search) {
      const found = batch.find(({ payload }) => payload.id === id);
      if (!found) continue;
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
    return null;
  }

  /** Why a list of these jobs may lack some. */
  gap(kind: 'failed' | 'delayed'): string | undefined {
    return this.sets[kind].find(({ gap }) => gap)?.gap;
  }

  /** The jobs of a sorted set that have these ids. */
  async *withIds(queue: QueueReport, kind: 'failed' | 'delayed', ids: readonly string[]): AsyncGenerator<StoredJob[]> {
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

  #stored(entries: readonly Entry[]): AsyncGenerator<Found[]> {
    return this.#founds(fetchJobs(this.space, entries));
  }

  async *#founds(batches: AsyncGenerator<StoredJob[]>): AsyncGenerator<Found[]> {
    for await (const batch of batches) {
      yield batch.map(({ payload, entry }) => {
        // A due time comes from whoever pushed the job, a failure's time from the worker.
        const time = entry.set.state === 'scheduled' ? this.space.toLocal(entry.time) : this.#local(entry.time);
        return { payload, entry, state: entry.set.state, time };
      });
    }
  }

  /** Waiting jobs from the next to run, or the running ones. */
  async *#unsorted(queue: QueueReport, kind: JobKind, limit: number): AsyncGenerator<Found[]> {
    const { space, roster } = this;
    const local = (time: number | null): number | null => (time === null ? null : space.toLocal(time));
    if (kind === 'active') {
      const busy = (roster.live ?? []).filter(({ activeQueues }) => activeQueues?.includes(queue.id));
      const work = (await Promise.all(busy.map(({ beat }) => roster.readWork(beat)))).flatMap((jobs) => jobs ?? []);
      yield work
        .filter((job) => job.queue === queue.id)
        .map(({ payload, startedAt }) => ({ payload, state: kind, time: local(startedAt) }));
      return;
    }
    if (queue.problem) throw new SourceError(`cannot read queue ${queue.name}: ${queue.problem}`);
    if (queue.id === noQueue.id) return;
    const key = space.key(`queue:${queue.id}`);
    const readPage = (first: number, last: number): Promise<string[]> => readFromEnd(space.client, key, first, last);
    const payloads = (await readInPages(limit, readPage, (text) => text.length)).map((text) => new Payload(text));
    yield payloads.map((payload) => ({ payload, state: kind, time: local(payload.enqueuedAt) }));
  }

  #local(workerTime: number): number {
    return this.space.toLocal(workerTime - this.roster.skewMs);
  }

  #summary(queue: QueueReport, { payload, state, time }: Found): JobSummary {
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
