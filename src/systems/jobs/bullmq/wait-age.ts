import { asAmount, parseFields } from '../../../text/wire.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import type { Counts } from './counts.ts';
import type { QueueKeys } from './keys.ts';
import { type Budget, clockSlackMs, type EventStream, isSpent } from './stream.ts';

type WaitingJob = {
  readonly id: string;
  readonly createdAt: number;
  readonly delayMs: number;
  readonly starts: number;
  readonly startedAt: number | null;
};

/**
 * Finds since when a queue's oldest job has been ready to run, on the server's clock. A job's own `timestamp`
 * is its creation, on the producer's clock: too early for one that was delayed or retried, and off when that
 * clock is. Its `waiting` event is right in every case, but costs a search and is soon trimmed.
 */
export class WaitAge {
  /** The last answer is the best there is for those jobs: no search was put off, and none of them had gone. */
  isSettled = false;
  /** By job and attempt. */
  #found = new Map<string, number | null>();

  constructor(
    private readonly link: RedisLink,
    private readonly keys: QueueKeys,
    private readonly stream: EventStream,
  ) {}

  async readSince({ heads, waiting, sizes }: Counts, maxEvents: number, budget: Budget): Promise<number | null> {
    const before = this.#found;
    this.#found = new Map();
    // Each job behind the first wrote an event of its own.
    const inReach = (waiting ?? 0) <= maxEvents;
    const jobs = (await Promise.all(heads.map((id) => this.#readJob(id)))).filter((job) => job !== null);
    if (jobs.length === 0 && sizes.wait && heads[0]) jobs.push(...(await this.#outrunWorkers(heads[0], sizes.wait)));
    const times = await Promise.all(jobs.map((job) => this.#readySince(job, before, inReach ? budget : null)));
    this.isSettled = this.#found.size === heads.length;
    const since = Math.min(...times.filter((time) => time !== null));
    return since < this.link.now() + clockSlackMs ? since : null;
  }

  /** Null for a job that has no hash, or that a worker has taken since its id was read. */
  async #readJob(id: string): Promise<WaitingJob | null> {
    const { client } = this.link;
    const key = this.keys.base + id;
    const [fields, locked] = await Promise.all([
      tryReply(client.hmget(key, 'timestamp', 'ats', 'processedOn', 'finishedOn', 'opts')),
      tryReply(client.exists(`${key}:lock`)),
    ]);
    const [created, starts, startedOn, finishedOn, options] = known(fields) ?? [];
    const createdAt = asAmount(created);
    if (createdAt === null || finishedOn || known(locked)) return null;
    const delayMs = asAmount(parseFields(options ?? '')?.delay) ?? 0;
    return { id, createdAt, delayMs, starts: asAmount(starts) ?? 0, startedAt: asAmount(startedOn) };
  }

  /** Busy workers take the first job before it can be read. One a little way behind is about to be the first. */
  async #outrunWorkers(taken: string, size: number): Promise<WaitingJob[]> {
    const idAt = async (place: number): Promise<string | null> =>
      known(await tryReply(this.link.client.lindex(`${this.keys.base}wait`, -Math.min(place, size))));
    if ((await idAt(1)) === taken) return [];
    for (const place of [2, 30, 1000]) {
      const id = await idAt(place);
      const job = id === null ? null : await this.#readJob(id);
      if (job) return [job];
    }
    return [];
  }

  async #readySince(
    job: WaitingJob,
    before: Map<string, number | null>,
    budget: Budget | null,
  ): Promise<number | null> {
    const { id, createdAt, delayMs, starts, startedAt } = job;
    const attempt = `${id} ${createdAt} ${starts}`;
    let since = before.get(attempt);
    if (since === undefined) {
      const isPlain = starts === 0 && delayMs === 0;
      // A retry by hand clears `processedOn`, and leaves no time at all.
      since = starts > 0 ? startedAt : createdAt + delayMs;
      if (budget && !(isPlain && (await this.#fitsStream(id, createdAt)))) {
        if (isSpent(budget)) return isPlain ? since : null;
        since = (await this.stream.timesOf('waiting', [id], budget, Number.POSITIVE_INFINITY)).get(id) ?? since;
      }
    }
    this.#found.set(attempt, since);
    return since;
  }

  /** The server saw activity at that time, and the job did not wait for children. */
  async #fitsStream(id: string, createdAt: number): Promise<boolean> {
    const at = Math.floor(createdAt);
    if (!Number.isSafeInteger(at) || at < clockSlackMs) return false;
    const [seen, children] = await Promise.all([
      this.stream.hasBetween(at - clockSlackMs, at + clockSlackMs),
      tryReply(this.link.client.exists(`${this.keys.base}${id}:processed`)),
    ]);
    return seen && !known(children);
  }
}
