import type { RedisLink } from '../redis/reader.ts';
import { known } from '../redis/replies.ts';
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

/** Follows one queue. While its event stream is silent, a poll costs one command. */
export class WatchedQueue {
  /** The name on screen. */
  label = '';
  counts: Counts | null = null;
  /** Since when its oldest job has been ready, on the server's clock. */
  waitingSince: number | null = null;
  /** Asks for the counts to be read even if no event came. A few changes, such as a drain, write none. */
  due = true;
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

  constructor(
    readonly link: RedisLink,
    readonly keys: QueueKeys,
    public meta: Meta,
  ) {
    this.stream = new EventStream(link.client, `${keys.base}events`);
    this.activity = new Activity(link.client, keys, this.stream);
    this.#waitAge = new WaitAge(link, keys, this.stream);
  }

  async poll({ rateBudget, searchBudget, serverNow }: Round): Promise<News | null> {
    this.searchBudget = searchBudget;
    const news = await this.activity.read(rateBudget, this.meta.maxEvents, serverNow);
    if (news?.started) this.servedAt = performance.now();
    if (news || this.due || this.activity.unreadable) await this.#refresh();
    if (this.counts) this.activity.addCounters(this.counts);
    return news;
  }

  async #refresh(): Promise<void> {
    this.due = false;
    const { client } = this.link;
    const [meta, counts] = await Promise.all([
      this.counts ? readMeta(client, this.keys).then(known) : this.meta,
      readCounts(client, this.keys),
    ]);
    // Jobs outlive a `meta` key that was evicted or overwritten.
    this.gone = !meta && Object.values(counts.sizes).every((size) => !size);
    this.meta = meta ?? { ...this.meta, version: null, paused: false };
    this.waitingSince = await this.#waitAge.readSince(counts, this.meta.maxEvents, this.searchBudget);
    this.counts = counts;
  }
}
