import type { Bounds } from '../../../model/metrics.ts';
import { RateMeter } from '../../../rate-meter.ts';
import { Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import type { Counts } from './counts.ts';
import type { QueueKeys } from './keys.ts';
import { type Outcomes, RetryChecker, sortOutcomes } from './outcomes.ts';
import { adjacentId, type Budget, clockSlackMs, type EventStream, type QueueEvent } from './stream.ts';

const windowMs = 5000;
/** A history that is shorter and has fewer events says too little, so the rate is sampled instead. */
const shortestHistoryMs = 1000;
const ampleHistory = 2000;

const kinds = ['added', 'completed', 'failed', 'retried', 'stalled'] as const;
type Kind = (typeof kinds)[number];

export type Rates = Readonly<Record<Kind, number | null>> & {
  readonly jobsPerSec: number | null;
  readonly errorsPerSec: number | null;
  readonly bounds: Bounds;
};

/** What happened since the last reading. `missed` says that there was more. */
export type News = Outcomes & { readonly started: boolean; readonly missed: boolean };

function meters<K extends string>(names: readonly K[]): Record<K, RateMeter> {
  return Object.fromEntries(names.map((name) => [name, new RateMeter(windowMs)])) as Record<K, RateMeter>;
}

/** One queue's rates. The sizes of `completed` and `failed` are no counters, as jobs are removed from them. */
export class Activity {
  /** Why the events cannot be read. */
  unreadable: Unreadable | null = null;

  /** The newest entry seen: null while the stream is empty, undefined before the first reading. */
  #cursor: string | null | undefined;
  #meters = meters(kinds);
  /** Set while every rate is zero: the last time that this was seen. The meters are left alone meanwhile. */
  #idleAt: number | null = null;
  #sampledAt = 0;
  readonly #totals: Record<Kind, number> = { added: 0, completed: 0, failed: 0, retried: 0, stalled: 0 };
  /** BullMQ's own counters. They leave out retries, and workers that have no `metrics` option. */
  readonly #counters = meters(['completed', 'failed']);
  readonly #inexactUntil = { atLeast: 0, atMost: 0 };
  readonly #retries: RetryChecker;

  constructor(
    client: RedisLink['client'],
    keys: QueueKeys,
    private readonly stream: EventStream,
  ) {
    this.#retries = new RetryChecker(client, keys);
  }

  /** The id after which there would be news. Null while the stream has to be read in any case. */
  get readTo(): string | null {
    return this.#cursor === undefined ? null : (this.#cursor ?? '0-0');
  }

  /** Its rates are all zero, and stay so until there is news. */
  get isIdle(): boolean {
    return this.#idleAt !== null;
  }

  /** Takes note that nothing new was in the stream. */
  rest(at: number): void {
    if (this.#idleAt === null) {
      this.#sample(at);
      const isExact = at >= Math.max(this.#inexactUntil.atLeast, this.#inexactUntil.atMost);
      if (!isExact || kinds.some((kind) => this.#meters[kind].perSec !== 0)) return;
    }
    this.#idleAt = at;
  }

  /**
   * Gives null when there is nothing new. `serverNow` is null where the server's clock is unknown:
   * the age of stored events is then unknown too, and only new ones are counted.
   */
  async read(budget: Budget, maxLength: number, serverNow: () => number | null): Promise<News | null> {
    const cursor = this.#cursor;
    if (cursor === undefined) return this.#start(budget, serverNow);
    const stretch = await this.stream.readBack(cursor === null ? '-' : adjacentId(cursor, 1), budget);
    if (stretch instanceof Unreadable) return this.#lose(stretch);
    const at = performance.now();
    const { events, complete } = stretch;
    if (!events[0]) {
      this.rest(at);
      return null;
    }
    if (this.#idleAt !== null) {
      // The samples that were skipped, as far back as the window goes.
      for (let skipped = this.#idleAt - windowMs; skipped < this.#idleAt + 1; skipped += 1000) {
        if (skipped > this.#sampledAt) this.#sample(skipped);
      }
      this.#idleAt = null;
    }
    this.#cursor = events[0].id;
    // The stream is trimmed from its old end, so nothing is missing while the last entry seen is still there.
    const missed =
      !complete || (cursor === null ? events.length >= maxLength : !(await this.stream.hasBetween(cursor, cursor)));
    if (missed) this.#markInexact('atLeast');
    const outcomes = await this.#count(events);
    this.#sample(at);
    return { ...outcomes, missed, started: events.some((event) => event.name === 'active') };
  }

  addCounters({ completedTotal, failedTotal }: Counts): void {
    if (completedTotal === null && failedTotal === null) return;
    this.#counters.completed.add(completedTotal ?? 0);
    this.#counters.failed.add(failedTotal ?? 0);
  }

  get rates(): Rates {
    const now = performance.now();
    const low = this.unreadable !== null || now < this.#inexactUntil.atLeast;
    const high = now < this.#inexactUntil.atMost;
    const finished = (kind: 'completed' | 'failed'): number | null => {
      const seen = this.#meters[kind].perSec;
      const counted = low ? this.#counters[kind].perSec : null;
      return counted === null ? seen : Math.max(counted, seen ?? 0);
    };
    const [completed, failed] = [finished('completed'), finished('failed')];
    const [retried, stalled] = [this.#meters.retried.perSec, this.#meters.stalled.perSec];
    const errorsPerSec = failed === null ? null : failed + (retried ?? 0) + (stalled ?? 0);
    const jobsPerSec = completed === null ? null : completed + (errorsPerSec ?? 0);
    const bound = low ? (high ? 'about' : 'atLeast') : 'atMost';
    const bounds = jobsPerSec !== null && (low || high) ? ({ jobsPerSec: bound, errorsPerSec: bound } as const) : {};
    const added = low ? null : this.#meters.added.perSec;
    return { added, completed, failed, retried, stalled, jobsPerSec, errorsPerSec, bounds };
  }

  /** Entry ids are times, so the stored events give a rate at once. */
  async #start(budget: Budget, serverNow: () => number | null): Promise<null> {
    // Taken before asking: a slow answer would add time in which no event can have been counted.
    const [at, now] = [performance.now(), serverNow()];
    const newest = await this.stream.newest();
    if (newest instanceof Unreadable) return this.#lose(newest);
    this.unreadable = null;
    this.#cursor = newest?.id ?? null;
    if (now !== null && (!newest || newest.at < now - windowMs)) this.#sample(at - windowMs);
    else if (now !== null && newest && newest.at < now + clockSlackMs)
      await this.#countHistory(budget, newest, at, now);
    this.rest(at);
    return null;
  }

  async #countHistory(budget: Budget, newest: QueueEvent, at: number, now: number): Promise<void> {
    const isAmple = (page: readonly QueueEvent[], total: number): boolean =>
      total >= ampleHistory && now - (page.at(-1)?.at ?? now) >= shortestHistoryMs;
    const stretch = await this.stream.readBack(String(now - windowMs), budget, isAmple);
    if (stretch instanceof Unreadable) return;
    const { events, complete } = stretch;
    // Asked last, because a busy stream is trimmed while it is read.
    const coversWindow = complete && (await this.stream.hasBetween('-', now - windowMs - 1));
    const spanMs = Math.max(now, newest.at) - (coversWindow ? now - windowMs : (events.at(-1)?.at ?? now));
    // What came after `newest` is left to the next reading.
    const from = events.findIndex((event) => event.id === newest.id);
    if (from < 0 || (spanMs < shortestHistoryMs && events.length - from < ampleHistory)) return;
    this.#sample(at - spanMs);
    await this.#count(events.slice(from));
  }

  async #count(newestFirst: readonly QueueEvent[]): Promise<Outcomes> {
    const added = newestFirst.filter((event) => event.name === 'added');
    for (const { jobId } of added) this.#retries.forget(jobId);
    this.#totals.added += added.length;
    const sorted = sortOutcomes(newestFirst.toReversed());
    const { retried, bound } = await this.#retries.check(sorted.retried);
    if (bound) this.#markInexact(bound);
    this.#totals.completed += sorted.completed;
    this.#totals.failed += sorted.failed.length;
    this.#totals.stalled += sorted.stalled.length;
    this.#totals.retried += retried.length;
    return { ...sorted, retried };
  }

  #sample(at: number): void {
    this.#sampledAt = at;
    for (const kind of kinds) this.#meters[kind].add(this.#totals[kind], at);
  }

  /** For as long as this reading can be in the window, which runs back to the sample before it. */
  #markInexact(bound: 'atLeast' | 'atMost'): void {
    this.#inexactUntil[bound] = performance.now() + windowMs + 1000;
  }

  #lose(why: Unreadable): null {
    this.unreadable = why;
    this.#cursor = undefined;
    this.#idleAt = null;
    this.#meters = meters(kinds);
    return null;
  }
}
