import { asAmount, asName, parseFields } from '../../../text/wire.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import type { NextJob } from '../../kit/oldest-wait.ts';
import type { RedisLink } from '../../redis/reader.ts';
import type { Attempt, JobTracker, TrackedJob } from './attempts.ts';
import type { Counts } from './counts.ts';
import { isMarker, type QueueKeys } from './keys.ts';
import { type Budget, clockSlackMs, type EventStream, isSpent } from './stream.ts';

/** How many jobs' names one poll looks up for a queue. */
const namedAtOnce = 500;
/** Looking a job up costs about as much as reading this many events. */
const entriesPerJob = 4;

type StoredJob = {
  readonly name: string;
  readonly createdAt: number;
  /** When it was to be ready for its first start. Nothing in it says when it came back for another. */
  readonly dueAt: number;
  readonly starts: number;
  readonly startedAt: number | null;
  readonly isFinished: boolean;
};

/**
 * Finds the names and times of jobs whose events were not seen. A job's own times are on the clock of whoever wrote
 * them, and say nothing of a retry. Its events are right in every case, but cost a search and are soon trimmed.
 * What is found is left with the tracker, so it is not looked for twice.
 */
export class JobTimes {
  /** Jobs were gone before their names could be read. */
  #looksAhead = false;

  constructor(
    private readonly client: RedisLink['client'],
    private readonly keys: QueueKeys,
    private readonly stream: EventStream,
    private readonly tracker: JobTracker,
  ) {}

  /** Of the jobs that are next in each part of the queue, the one that has been ready longest. */
  async oldestWaiting({ heads, waiting, sizes }: Counts, maxEvents: number, budget: Budget): Promise<NextJob | null> {
    // Each job behind the first wrote an event of its own.
    const find = (id: string): Promise<TrackedJob | null> =>
      this.#waiting(id, (waiting ?? 0) > maxEvents ? null : budget);
    let jobs = await Promise.all(heads.map(find));
    // Busy workers take the first job before it can be read. One a little way behind is about to be the first.
    for (const place of [1, 30, 1000]) {
      if (!sizes.wait || jobs.some(Boolean)) break;
      const id = known(await tryReply(this.client.lindex(`${this.keys.base}wait`, -Math.min(place, sizes.wait))));
      if (id === null || id === heads[0] || isMarker(id)) break;
      jobs = [await find(id)];
    }
    const [oldest] = jobs.filter((job) => job?.readyAt).sort((a, b) => (a?.readyAt ?? 0) - (b?.readyAt ?? 0));
    return oldest ? { readySince: oldest.readyAt, bound: oldest.bound } : null;
  }

  async running(id: string, budget: Budget): Promise<TrackedJob | null> {
    const tracked = this.tracker.jobs.get(id);
    if (tracked?.startedAt && tracked.name) return tracked;
    const job = await this.#read(id);
    if (!job?.startedAt || job.isFinished) return null;
    const startedAt =
      tracked?.startedAt ??
      ((await this.#fitsStream(job.startedAt))
        ? job.startedAt
        : ((await this.#search('active', id, budget)) ?? job.startedAt));
    return this.tracker.track(id, { readyAt: null, ...tracked, name: job.name, startedAt });
  }

  /** Names the attempts whose `added` event was not seen. Where jobs are removed as they end, it looks ahead. */
  async name(attempts: readonly Attempt[], budget: Budget): Promise<void> {
    if (isSpent(budget)) return;
    const unnamed = attempts.filter(({ name }) => name === null).slice(-namedAtOnce);
    budget.entries -= entriesPerJob * unnamed.length;
    const lookups = unnamed.map(async (attempt) => {
      const job = await this.#read(attempt.event.jobId);
      attempt.name = job?.name ?? null;
      if (job?.starts === 1 && job.startedAt) attempt.waitMs ??= Math.max(0, job.startedAt - job.dueAt);
    });
    await Promise.all(lookups);
    this.#looksAhead ||= unnamed.some(({ name }) => name === null);
    if (!this.#looksAhead || attempts.length === 0) return;
    const count = Math.min(namedAtOnce, 3 * attempts.length);
    const next = known(await tryReply(this.client.lrange(`${this.keys.base}wait`, -count, -1))) ?? [];
    const unseen = next.filter((id) => !this.tracker.jobs.get(id)?.name);
    this.#looksAhead = next.length === count;
    budget.entries -= entriesPerJob * unseen.length;
    const reads = unseen.map(async (id) => {
      const job = await this.#read(id);
      const readyAt = job?.starts === 0 ? job.dueAt : null;
      if (job) this.tracker.track(id, { readyAt, startedAt: null, ...this.tracker.jobs.get(id), name: job.name });
    });
    await Promise.all(reads);
  }

  /** Null for a job that has no hash, or that a worker has taken since its id was read. */
  async #waiting(id: string, budget: Budget | null): Promise<TrackedJob | null> {
    const tracked = this.tracker.jobs.get(id);
    if (tracked?.readyAt && !tracked.startedAt) return tracked;
    const exists = async (part: string): Promise<unknown> =>
      known(await tryReply(this.client.exists(`${this.keys.base}${id}:${part}`)));
    const [job, isLocked, hadChildren] = await Promise.all([this.#read(id), exists('lock'), exists('processed')]);
    if (!job || job.isFinished || isLocked) return null;
    const isFirstWait = job.starts === 0 && !hadChildren;
    const fromJob: TrackedJob = {
      name: job.name,
      startedAt: null,
      ...(isFirstWait ? { readyAt: job.dueAt } : { readyAt: job.startedAt ?? job.createdAt, bound: 'atMost' }),
    };
    if (budget && !(isFirstWait && job.dueAt === job.createdAt && (await this.#fitsStream(job.createdAt)))) {
      // The search is put off until the next reading.
      if (isSpent(budget)) return fromJob;
      const readyAt = await this.#search('waiting', id, budget);
      if (readyAt !== undefined) return this.tracker.track(id, { name: job.name, startedAt: null, readyAt });
    }
    // Where its event has been trimmed, it is older than all that are left.
    const readyAt = isFirstWait || (budget && isSpent(budget)) ? null : await this.stream.firstBetween('-', '+');
    return this.tracker.track(id, readyAt === null ? fromJob : { ...fromJob, readyAt, bound: 'atLeast' });
  }

  async #search(event: string, id: string, budget: Budget): Promise<number | undefined> {
    return (await this.stream.timesOf(event, [id], budget, Number.POSITIVE_INFINITY)).get(id);
  }

  /** The server saw activity at that time, so the clock that stamped it is most likely right. */
  async #fitsStream(time: number): Promise<boolean> {
    const at = Math.floor(time);
    if (!Number.isSafeInteger(at) || at < clockSlackMs) return false;
    return (await this.stream.firstBetween(at - clockSlackMs, at + clockSlackMs)) !== null;
  }

  async #read(id: string): Promise<StoredJob | null> {
    const fields = ['name', 'timestamp', 'ats', 'attemptsMade', 'processedOn', 'finishedOn', 'opts'];
    const reply = await tryReply(this.client.hmget(this.keys.base + id, ...fields));
    const [name, created, starts, startsIn4, started, finished, options] = known(reply) ?? [];
    const createdAt = asAmount(created);
    if (createdAt === null) return null;
    const delayMs = asAmount(parseFields(options ?? '')?.delay) ?? 0;
    return {
      name: asName(name) ?? '(no name)',
      createdAt,
      dueAt: createdAt + delayMs,
      starts: asAmount(starts ?? startsIn4) ?? 0,
      startedAt: asAmount(started),
      isFinished: Boolean(finished),
    };
  }
}
