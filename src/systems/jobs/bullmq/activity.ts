import type { Bound } from '../../../model/metrics.ts';
import { RateMeter } from '../../../rate-meter.ts';
import { asAmount } from '../../../text/wire.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { type Attempt, type Ending, JobTracker } from './attempts.ts';
import type { QueueKeys } from './keys.ts';
import { RetryChecker } from './retries.ts';
import { type Budget, clockSlackMs, type EventStream, isSpent, type QueueEvent } from './stream.ts';

const windowMs = 5000;
/** How far back attempts count for a job class's percentiles. */
export const recentMs = 300_000;
/** A history that is shorter and has fewer events says too little, so the rate is sampled instead. */
const shortestHistoryMs = 1000;
const ampleHistory = 2000;

/** What may be read in one poll. */
export type Budgets = {
  /** By all queues together: for rates, and for the names and times of single jobs. */
  readonly rates: Budget;
  readonly searches: Budget;
  /** By each new queue: it reads on past the window of its rates while it has fewer entries than this. */
  readonly history: number;
};

/** What happened since the reading before. `at` is `performance.now()`. */
type Reading = {
  readonly at: number;
  readonly added: number;
  readonly attempts: readonly Attempt[];
  readonly bounds: readonly Bound[];
};

/** The attempts of about the last 5 s. */
export type Window = { readonly attempts: readonly Attempt[]; readonly seconds: number; readonly bound?: Bound };

export type Rates = Readonly<Record<Ending | 'added' | 'jobs' | 'errors', number | null>> & { readonly bound?: Bound };

/** `missed` says that there was more. */
export type News = { readonly attempts: readonly Attempt[]; readonly started: boolean; readonly missed: boolean };

const idleRates: Rates = { added: 0, completed: 0, failed: 0, retried: 0, stalled: 0, jobs: 0, errors: 0 };

/** One queue's rates. The sizes of `completed` and `failed` are no counters, as jobs are removed from them. */
export class Activity {
  /** Why the events cannot be read. */
  unreadable: Unreadable | null = null;
  /** The newest entry seen, or 0-0 while the stream is empty. Null before the first reading. */
  cursor: string | null = null;
  /** On the server's clock. */
  lastFinishedAt: number | null = null;
  readonly tracker = new JobTracker();

  /** The first only marks where the window begins. */
  #readings: Reading[] = [];
  #lastCount = 0;
  /** BullMQ's own counters. They leave out retries, and workers that have no `metrics` option. */
  #counters: Partial<Record<Ending, RateMeter>> = {};
  readonly #retries: RetryChecker;

  constructor(
    private readonly link: Pick<RedisLink, 'client' | 'clock'>,
    private readonly keys: QueueKeys,
    private readonly stream: EventStream,
  ) {
    this.#retries = new RetryChecker(link.client, keys);
  }

  /** Takes note that nothing new was in the stream. */
  rest(at: number): void {
    this.#add({ at, added: 0, attempts: [], bounds: [] });
  }

  /** Gives null when there is nothing new. The first reading gives the stored attempts. */
  async read(budgets: Budgets, maxLength: number): Promise<News | null> {
    const news = await (this.cursor === null ? this.#readHistory(budgets) : this.#readNew(budgets.rates, maxLength));
    this.lastFinishedAt = news?.attempts.at(-1)?.event.at ?? this.lastFinishedAt;
    if (this.#isPartial) await Promise.all([this.#readCounter('completed'), this.#readCounter('failed')]);
    else this.#counters = {};
    return news;
  }

  /** Its rates need another reading, and will then be known. */
  get isSampling(): boolean {
    return this.rates.jobs === null && (!this.unreadable || this.#counters.completed !== undefined);
  }

  /** Null until two readings lie far enough apart. */
  get window(): Window | null {
    const [first, ...readings] = this.#readings;
    const spanMs = (readings.at(-1)?.at ?? 0) - (first?.at ?? 0);
    if (spanMs < 200) return null;
    const bounds = new Set(readings.flatMap((reading) => reading.bounds));
    const bound = bounds.size > 1 ? 'about' : [...bounds][0];
    return { attempts: readings.flatMap(({ attempts }) => attempts), seconds: spanMs / 1000, bound };
  }

  /** The very same object for as long as nothing happens. */
  get rates(): Rates {
    const { window } = this;
    const added = this.#readings.slice(1).reduce((sum, reading) => sum + reading.added, 0);
    if (window?.attempts.length === 0 && added === 0 && !window.bound) return idleRates;
    const rate = (kind: Ending): number | null => {
      const seen = window && window.attempts.filter(({ ending }) => ending === kind).length / window.seconds;
      const counted = this.#counters[kind]?.perSec ?? null;
      return counted === null ? seen : Math.max(counted, seen ?? 0);
    };
    const [completed, failed, retried, stalled] = [rate('completed'), rate('failed'), rate('retried'), rate('stalled')];
    const errors = completed === null ? null : (failed ?? 0) + (retried ?? 0) + (stalled ?? 0);
    const jobs = completed === null ? null : completed + (errors ?? 0);
    const bound = jobs === null ? undefined : window ? window.bound : 'atLeast';
    const arrivals = window && !this.#isPartial ? added / window.seconds : null;
    return { added: arrivals, completed, failed, retried, stalled, jobs, errors, bound };
  }

  get #isPartial(): boolean {
    return this.unreadable !== null || this.#readings.slice(1).some(({ bounds }) => bounds.includes('atLeast'));
  }

  async #readNew(budget: Budget, maxLength: number): Promise<News | null> {
    const cursor = this.cursor as string;
    const read = await this.stream.readBack(cursor, budget, 2 * this.#lastCount + 16);
    if (read instanceof Unreadable) return this.#lose(read);
    const at = performance.now();
    const events = read.events.filter(({ id }) => id !== cursor).reverse();
    this.#lastCount = events.length;
    if (events.length === 0) {
      this.rest(at);
      return null;
    }
    this.cursor = events.at(-1)?.id ?? cursor;
    // The stream is trimmed from its old end, so nothing is missing while the last entry seen is still there.
    const missed =
      cursor === '0-0' ? !read.complete || events.length >= maxLength : events.length === read.events.length;
    if (missed) this.tracker.forgetTimes();
    const attempts = await this.#count(events, at, missed);
    return { attempts, missed, started: events.some(({ name }) => name === 'active') };
  }

  /** Entry ids are times, so the stored events give a rate at once, where the server's clock is known. */
  async #readHistory({ rates, searches, history }: Budgets): Promise<News | null> {
    const { clock } = this.link;
    // Taken before asking: a slow answer would add time in which no event can have been counted.
    const [askedAt, askedNow] = [performance.now(), clock.now()];
    const read = await this.stream.readBack('-', rates, 2, (page, total) => {
      const ageMs = askedNow - (page.at(-1)?.at ?? 0);
      const isAmple = total >= ampleHistory && ageMs >= shortestHistoryMs;
      return !clock.isKnown || isAmple || ageMs > (total < history && !isSpent(searches) ? recentMs : windowMs);
    });
    if (read instanceof Unreadable) return this.#lose(read);
    const events = read.events.toReversed();
    const [oldest, newest] = [events[0], events.at(-1)];
    this.unreadable = null;
    this.cursor = newest?.id ?? '0-0';
    const now = Math.max(askedNow, newest?.at ?? 0);
    const from = oldest && oldest.at > now - windowMs ? oldest.at : now - windowMs;
    const at = askedAt + Math.min(now - askedNow, performance.now() - askedAt);
    const isDated = clock.isKnown && now < clock.now() + clockSlackMs;
    if (isDated && (now - from >= shortestHistoryMs || events.length >= ampleHistory)) this.rest(at - (now - from));
    const attempts = await this.#count(events, at, false, from);
    return { attempts, missed: false, started: false };
  }

  /** Takes events oldest first and gives their attempts. Those from `from` on count for the rates. */
  async #count(events: readonly QueueEvent[], at: number, missed: boolean, from = 0): Promise<Attempt[]> {
    const added = events.filter((event) => event.name === 'added' && event.at >= from);
    for (const { jobId } of added) this.#retries.forget(jobId);
    const all = this.tracker.follow(events);
    const { attempts, bound } = await this.#retries.check(all.filter(({ event }) => event.at >= from));
    const bounds = [bound, missed ? ('atLeast' as const) : undefined].filter((one) => one !== undefined);
    this.#add({ at, added: added.length, attempts, bounds });
    return [...all.filter(({ event, ending }) => event.at < from && ending !== 'retried'), ...attempts];
  }

  #add(reading: Reading): void {
    const readings = this.#readings;
    readings.push(reading);
    while (readings.length > 2 && reading.at - (readings[1]?.at ?? 0) >= windowMs) readings.shift();
  }

  async #readCounter(kind: Ending): Promise<void> {
    const total = asAmount(known(await tryReply(this.link.client.hget(`${this.keys.base}metrics:${kind}`, 'count'))));
    if (total === null) return;
    this.#counters[kind] ??= new RateMeter();
    this.#counters[kind].add(total);
  }

  #lose(why: Unreadable): null {
    this.unreadable = why;
    this.cursor = null;
    this.#readings = [];
    this.tracker.forgetTimes();
    return null;
  }
}
