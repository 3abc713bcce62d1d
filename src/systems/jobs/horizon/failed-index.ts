import { inBatches } from '../../../collections.ts';
import type { Bound } from '../../../model/metrics.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import { withScores } from '../../../transports/redis/scores.ts';
import { type JobKey, readMembers, toText } from '../../kit/redis-members.ts';
import { type Keyspace, toMs } from './keyspace.ts';

const mostIndexed = 500_000;
/** A poll looks this far down the set for new failures. */
const head = { first: 16, most: 16_384 };
/** Hosts stamp their failures with their own clocks, so a new one may land behind older ones. */
const skewMs = 120_000;
const hashesAtOnce = 1000;
const bytesPerHash = 40;
/** Readings of the whole set take a tenth of the time, but one slow reading does not keep a small set out of step. */
const rest = { timesAsLong: 10, mostMsPerJob: 2 };

type Entry = { readonly id: string; readonly time: number };

/** `time` is on the application's clock. `queue` is null once the job's hash has expired, which its id outlives. */
export type FailedJob = Entry & { readonly queue: string | null; readonly name: string };

export function failedKey(space: Keyspace): JobKey {
  return { key: space.key('failed_jobs'), type: 'zset', holdsIds: true };
}

/**
 * Horizon has one set of failed jobs, and only each job's hash names its queue. So every hash is read once, in the
 * background. After that a poll reads only what is new, and the ids are read again when the set's size disagrees.
 */
export class FailedIndex {
  size = 0;
  /** The last poll met more new failures than it could read. */
  hasMissed = false;
  readonly #jobs = new Map<string, { readonly time: number; readonly queue: string | null }>();
  readonly #counts = new Map<string, number>();
  /** The newest failure that was there before we came. */
  #floor: number | undefined;
  #newest = 0;
  #isWhole = false;
  #isInStep = true;
  #walk: Promise<void> | undefined;
  #restUntil = 0;

  /** Without `countsAll` it only notices new failures. */
  constructor(
    private readonly space: Keyspace,
    private readonly countsAll: boolean,
  ) {}

  /** How far the first reading has come, from 0 to 1. Undefined when none is under way. */
  get progress(): number | undefined {
    return this.#walk && !this.#isWhole ? Math.min(0.99, this.#jobs.size / this.size) : undefined;
  }

  get queues(): Iterable<string> {
    return this.#counts.keys();
  }

  get jobs(): Iterable<Pick<FailedJob, 'time' | 'queue'>> {
    return this.#jobs.values();
  }

  get bound(): Bound | undefined {
    if (this.size > mostIndexed || (!this.#isWhole && !this.#isInStep)) return 'atLeast';
    return this.#isInStep ? undefined : 'about';
  }

  countOf(queue: string): number | null {
    return this.countsAll || this.size === 0 ? (this.#counts.get(queue) ?? 0) : null;
  }

  /** Resolves once the reading that is under way has ended. */
  async settled(): Promise<void> {
    await this.#walk;
  }

  /** Gives the jobs that have failed since the last call. */
  async read(): Promise<FailedJob[]> {
    const sizeBefore = this.#jobs.size;
    const entries = await this.#readHead();
    const fresh = await this.#describe(entries);
    for (const job of fresh) this.#set(job);
    if (!this.countsAll || this.#jobs.size > mostIndexed + head.most) this.#forgetOldest();
    // More may have failed between the size and the head.
    this.#isInStep = this.size >= sizeBefore && this.size <= this.#jobs.size;
    this.#isWhole ||= this.#isInStep;
    const isDue = !this.#walk && performance.now() > this.#restUntil && !(this.#isWhole && this.size > mostIndexed);
    if (this.countsAll && !this.#isInStep && isDue) this.#beginWalk();
    return fresh;
  }

  async #readHead(): Promise<Entry[]> {
    const { client } = this.space;
    const { key } = failedKey(this.space);
    const readPage = async (count: number): Promise<Entry[]> =>
      withScores(await client.zrange(key, 0, String(count - 1), 'WITHSCORES')).map(({ member, score }) => ({
        id: member,
        time: toMs(score) ?? 0,
      }));
    const sizeBefore = this.size;
    let count = head.first;
    let page: Entry[];
    [this.size, page] = await Promise.all([client.zcard(key), readPage(count)]);
    if (this.#floor === undefined) {
      this.#floor = page[0]?.time ?? 0;
      return [];
    }
    for (; ; page = await readPage(count)) {
      const fresh = page.filter((entry) => this.#isNew(entry));
      const last = page.length < count ? undefined : page.at(-1);
      const mayLieDeeper = fresh.length < this.size - sizeBefore && (last?.time ?? 0) > this.#newest - skewMs;
      const goesOn = last !== undefined && (this.#isNew(last) || (mayLieDeeper && this.#isWhole));
      this.hasMissed = goesOn && count >= head.most;
      if (!goesOn || this.hasMissed) return fresh;
      count = Math.min(head.most, Math.max(4 * count, this.size - sizeBefore + head.first));
    }
  }

  /** `queue:retry` keeps a job's id, so one that fails again only gets a new time. */
  #isNew({ id, time }: Entry): boolean {
    const isIndexed = this.countsAll && this.#isWhole;
    return this.#jobs.get(id)?.time !== time && (isIndexed || time > (this.#floor ?? 0));
  }

  async #describe(entries: readonly Entry[], ...fields: string[]): Promise<FailedJob[]> {
    const { space } = this;
    const names = fields.length > 0 ? fields : ['queue', 'name'];
    const readOne = async (entry: Entry): Promise<FailedJob> => {
      const [queue = null, name] = known(await tryReply(space.client.hmget(space.key(entry.id), ...names))) ?? [];
      return { ...entry, queue, name: name ?? '' };
    };
    const batches = inBatches(entries, hashesAtOnce).map((batch) => {
      const bytes = batch.length * bytesPerHash;
      return space.link.bulk.run(
        bytes,
        () => Promise.all(batch.map(readOne)),
        () => bytes,
      );
    });
    return (await Promise.all(batches)).flat();
  }

  #beginWalk(): void {
    const began = performance.now();
    this.#walk = this.space
      .read('its failed jobs', this.#readAll())
      // If the link is at fault, the next poll says so.
      .catch(() => {})
      .then(() => {
        this.#walk = undefined;
        const now = performance.now();
        this.#restUntil = now + Math.min(rest.timesAsLong * (now - began), rest.mostMsPerJob * this.size);
      });
  }

  async #readAll(): Promise<void> {
    const unmet = new Set(this.#jobs.keys());
    const newest = Math.max(this.#newest, this.#floor ?? 0);
    let read = 0;
    for await (const page of readMembers(this.space.link, failedKey(this.space))) {
      const entries = page.members.map(({ bytes, score }) => ({ id: toText(bytes), time: toMs(score) ?? 0 }));
      for (const { id } of entries) unmet.delete(id);
      // Newer ones are left to the polls, which count them as errors.
      const unknown = entries.filter(({ id, time }) => !this.#jobs.has(id) && time <= newest);
      for (const job of await this.#describe(unknown, 'queue')) if (!this.#jobs.has(job.id)) this.#set(job);
      read += page.read;
      if (read >= mostIndexed) break;
    }
    for (const id of unmet) this.#delete(id);
    this.#isWhole = true;
    this.#isInStep = true;
  }

  #set({ id, time, queue }: FailedJob): void {
    this.#delete(id);
    this.#jobs.set(id, { time, queue });
    this.#newest = Math.max(this.#newest, time);
    if (queue !== null) this.#counts.set(queue, (this.#counts.get(queue) ?? 0) + 1);
  }

  #delete(id: string): void {
    const queue = this.#jobs.get(id)?.queue;
    this.#jobs.delete(id);
    if (typeof queue === 'string') this.#counts.set(queue, (this.#counts.get(queue) ?? 1) - 1);
  }

  /** The head is told from what is new by its newest entries alone. */
  #forgetOldest(): void {
    const kept = this.countsAll ? mostIndexed : 2 * head.most;
    if (this.#jobs.size < kept + head.most) return;
    const oldestFirst = [...this.#jobs].sort(([, a], [, b]) => a.time - b.time);
    for (const [id] of oldestFirst.slice(0, -kept)) this.#delete(id);
  }
}
