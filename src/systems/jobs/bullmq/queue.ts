import type { RunningJob } from '../../../model/observation.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import { OldestWait } from '../../kit/oldest-wait.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { Activity, type Budgets, type News } from './activity.ts';
import { type Counts, type Meta, readCounts, readMeta } from './counts.ts';
import { JobClasses } from './job-classes.ts';
import { JobTimes } from './job-times.ts';
import { showId } from './jobs.ts';
import type { QueueKeys } from './keys.ts';
import { type Budget, budgetOf, clockSlackMs, EventStream } from './stream.ts';

/** Only a worker makes a delayed job ready, and does so at once. */
const overdueMs = 15_000;
/** How many events are searched for the true time of a failure. */
const failureReach = 2000;

/** All that one reading of a queue's keys found. It is the same object for as long as that is the same. */
export type QueueState = {
  readonly meta: Meta;
  readonly counts: Counts;
  readonly oldestActive?: RunningJob;
  /** These two are read only where no worker is listed: a running job is locked, and delayed jobs are long due. */
  readonly isLocked: boolean;
  readonly overdue: number;
};

/** Follows one queue. While its event stream is silent, its other keys are seldom read. */
export class WatchedQueue {
  /** The name on screen. */
  label = '';
  state: QueueState | null = null;
  /** It is to be read even if no event came. */
  isWoken = false;
  /** Its last reading found events. */
  hadNews = false;
  /** Its `meta` key was deleted. */
  gone = false;
  /** When a worker was last seen to take a job, and when one was last listed, as `performance.now()`. */
  servedAt = Number.NEGATIVE_INFINITY;
  listedAt = Number.NEGATIVE_INFINITY;

  readonly stream: EventStream;
  readonly activity: Activity;
  readonly wait = new OldestWait();
  readonly classes = new JobClasses();
  readonly #times: JobTimes;
  /** When the failures that were last asked about had their event, if it was found. */
  #failedAt = new Map<string, number | undefined>();

  constructor(
    readonly link: RedisLink,
    readonly keys: QueueKeys,
    public meta: Meta,
  ) {
    this.stream = new EventStream(link, `${keys.base}events`);
    this.activity = new Activity(link, keys, this.stream);
    this.#times = new JobTimes(link.client, keys, this.stream, this.activity.tracker);
  }

  get counts(): Counts | null {
    return this.state?.counts ?? null;
  }

  /** After a write, so that the next poll shows its effect. */
  wake(): void {
    this.isWoken = true;
  }

  /** `isIdle` says that its stream is known to have nothing new. Gives what is new since the first reading. */
  async read(budgets: Budgets, isIdle: boolean, hasWorkers: boolean): Promise<News | null> {
    const { link, keys, activity, state } = this;
    const [askedAt, isFirst] = [link.now(), activity.cursor === null];
    this.isWoken = false;
    const [meta, counts, news] = await Promise.all([
      state ? readMeta(link.client, keys).then(known) : this.meta,
      readCounts(link.client, keys, state?.counts),
      isIdle ? null : activity.read(budgets, this.meta.maxEvents),
    ]);
    this.hadNews = news !== null && !isFirst;
    for (const { event } of news?.attempts ?? []) this.#failedAt.delete(event.jobId);
    if (news?.started) this.servedAt = performance.now();
    // Jobs outlive a `meta` key that was evicted or overwritten.
    this.gone = !meta && Object.values(counts.sizes).every((size) => !size);
    this.meta = meta ?? { ...this.meta, version: null, paused: false };
    const [oldestActive, signs] = await Promise.all([
      this.#readOldestActive(counts, budgets.searches),
      this.#readSignsOfWorkers(hasWorkers ? null : counts),
      this.wait.update(counts.waiting, askedAt, () =>
        this.#times.oldestWaiting(counts, this.meta.maxEvents, budgets.searches),
      ),
      news &&
        link.needs === 'everything' &&
        this.#times.name(news.attempts, budgets.searches).then(() => this.classes.add(news.attempts)),
    ]);
    const next = { meta: this.meta, counts, oldestActive, ...signs };
    if (JSON.stringify(next) !== JSON.stringify(state)) this.state = next;
    return this.hadNews ? news : null;
  }

  /** Looks in the events for when these jobs failed, so that `failedAt` can correct a worker's clock. */
  async findFailures(ids: readonly string[], budget: Budget = budgetOf(failureReach)): Promise<void> {
    const before = this.#failedAt;
    // A search may pass a huge return value, so it is not made twice.
    const found = await this.stream.timesOf(
      'failed',
      ids.filter((id) => !before.has(id)),
      budget,
      failureReach,
    );
    this.#failedAt = new Map(ids.map((id) => [id, before.get(id) ?? found.get(id)]));
  }

  /** On our clock. A worker stamps a failure with its own, so the event's time is used where the two disagree. */
  failedAt(id: string, stamped: number | null, eventAt = this.#failedAt.get(id)): number {
    const { clock } = this.link;
    const agrees = stamped !== null && Math.abs(stamped - (eventAt ?? stamped)) < clockSlackMs;
    const time = agrees ? stamped : (eventAt ?? clock.now());
    return clock.toLocal(time > clock.now() + clockSlackMs ? clock.now() : time);
  }

  async #readOldestActive({ oldestActive: id }: Counts, budget: Budget): Promise<RunningJob | undefined> {
    const job = id === null ? null : await this.#times.running(id, budget);
    if (id === null || !job?.startedAt) return undefined;
    return {
      id: showId(id),
      name: job.name ?? '',
      queue: this.label,
      startedAt: this.link.clock.toLocal(job.startedAt),
    };
  }

  async #readSignsOfWorkers(counts: Counts | null): Promise<Pick<QueueState, 'isLocked' | 'overdue'>> {
    const [{ client }, { base }] = [this.link, this.keys];
    // The low 12 bits of a delayed job's score keep the order among jobs due in the same millisecond.
    const longDue = Math.floor(this.link.now() - overdueMs) * 4096;
    const [locks, overdue] = await Promise.all([
      counts?.oldestActive ? tryReply(client.exists(`${base}${counts.oldestActive}:lock`)) : 0,
      counts?.sizes.delayed ? tryReply(client.zcount(`${base}delayed`, '-inf', longDue)) : 0,
    ]);
    return { isLocked: locks === 1, overdue: known(overdue) ?? 0 };
  }
}
