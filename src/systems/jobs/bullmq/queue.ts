import { known } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { Activity, type News } from './activity.ts';
import { type Counts, type Meta, readCounts, readMeta } from './counts.ts';
import type { QueueKeys } from './keys.ts';
import { type Budget, budgetOf, EventStream } from './stream.ts';
import { WaitAge } from './wait-age.ts';

/** What all queues share in one poll. */
export type Round = {
  readonly rateBudget: Budget;
  /** For finding the true times of jobs. */
  readonly searchBudget: Budget;
  /** The server's clock, or null where it cannot be read. */
  serverNow(): number | null;
};

/** Follows one queue. While its event stream is silent, nothing else of it is read. */
export class WatchedQueue {
  /** The name on screen. */
  label = '';
  counts: Counts | null = null;
  /** Since when its oldest job has been ready, on the server's clock. */
  waitingSince: number | null = null;
  /** Asks for the counts to be read even if no event came. A few changes, such as a drain, write none. */
  due = true;
  /** Its last poll found events. */
  hadNews = false;
  /** Goes up whenever its report may have changed, the oldest wait and the workers aside. */
  revision = 0;
  /** Its `meta` key was deleted. */
  gone = false;
  /** When a worker was last seen to take a job, and when one was last listed, as `performance.now()`. */
  servedAt = Number.NEGATIVE_INFINITY;
  listedAt = Number.NEGATIVE_INFINITY;

  /** The last poll's, so that listing the jobs of many queues stays within it too. */
  searchBudget: Budget = budgetOf(0);
  /** When the failures of the last listing had their event, where one was found. */
  failureEvents = new Map<string, number | undefined>();

  readonly stream: EventStream;
  readonly activity: Activity;
  readonly #waitAge: WaitAge;
  /** Its settings and counts as last read, to tell whether they have changed. */
  #signature = '';

  constructor(
    readonly link: RedisLink,
    readonly keys: QueueKeys,
    public meta: Meta,
  ) {
    this.stream = new EventStream(link.client, `${keys.base}events`);
    this.activity = new Activity(link.client, keys, this.stream);
    this.#waitAge = new WaitAge(link, keys, this.stream);
  }

  /** `isSilent` says that its stream is known to have nothing new. Gives nothing where there is nothing to read. */
  poll(round: Round, isSilent: boolean): Promise<News | null> | undefined {
    this.searchBudget = round.searchBudget;
    if (!this.activity.isIdle) this.revision++;
    if (isSilent) this.activity.rest(performance.now());
    if (!isSilent || this.due || !this.counts) return this.#read(round, isSilent);
    this.activity.addCounters(this.counts);
    return undefined;
  }

  async #read({ rateBudget, serverNow }: Round, isSilent: boolean): Promise<News | null> {
    const news = isSilent ? null : await this.activity.read(rateBudget, this.meta.maxEvents, serverNow);
    this.hadNews = news !== null;
    if (news?.started) this.servedAt = performance.now();
    if (news || this.due || !this.counts || this.activity.unreadable) await this.#refresh(news !== null);
    if (this.counts) this.activity.addCounters(this.counts);
    return news;
  }

  async #refresh(hasNews: boolean): Promise<void> {
    this.due = false;
    const { client } = this.link;
    const [meta, counts] = await Promise.all([
      this.counts ? readMeta(client, this.keys).then(known) : this.meta,
      readCounts(client, this.keys),
    ]);
    // Jobs outlive a `meta` key that was evicted or overwritten.
    this.gone = !meta && Object.values(counts.sizes).every((size) => !size);
    const signature = JSON.stringify([meta, counts]);
    if (signature === this.#signature && !hasNews && this.activity.isIdle && this.#waitAge.isSettled) return;
    this.meta = meta ?? { ...this.meta, version: null, paused: false };
    this.waitingSince = await this.#waitAge.readSince(counts, this.meta.maxEvents, this.searchBudget);
    this.counts = counts;
    this.#signature = signature;
    this.revision++;
  }
}
