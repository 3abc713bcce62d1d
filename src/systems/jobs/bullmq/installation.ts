import { compareText } from '../../../collections.ts';
import type { Controls } from '../../../model/controls.ts';
import type { LogEntry } from '../../../model/log-entry.ts';
import type { Observation } from '../../../model/observation.ts';
import { type Pending, pendingOf } from '../../../model/pending.ts';
import type { LogRequest } from '../../../model/source.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, formatList } from '../../../text/format.ts';
import { Unreadable } from '../../../transports/redis/replies.ts';
import { type Failure, FailureLog } from '../../kit/failure-log.ts';
import { KeyDiscovery } from '../../kit/key-discovery.ts';
import { NameQualifier } from '../../kit/name-qualifier.ts';
import { ReadSchedule } from '../../kit/read-schedule.ts';
import type { RedisLink, RedisReader } from '../../redis/reader.ts';
import type { Budgets } from './activity.ts';
import { readMeta } from './counts.ts';
import { describeAttempts, readStoredFailures } from './failure-log.ts';
import { IdleStreamProbe } from './idle-streams.ts';
import { jobControls } from './jobs/controls.ts';
import { defaultPrefix, metaPatterns, parseMetaKey } from './keys.ts';
import { observe, system } from './observation.ts';
import { QueuePasts } from './past.ts';
import { WatchedQueue } from './queue.ts';
import { budgetOf, isSpent } from './stream.ts';
import { WorkerList } from './workers.ts';

const maxQueues = 10_000;
const farAwayMs = 50;
/** Where more queues than this are found at once, their older events are not read. */
const mostHistories = 100;

/** Reads all the BullMQ queues of a database. */
export class Installation implements Omit<RedisReader, 'patterns'> {
  readonly #patterns: readonly string[];
  readonly #controls: Controls;
  /** By their `base`. */
  readonly #queues: KeyDiscovery<WatchedQueue>;
  readonly #workers: WorkerList;
  readonly #probe: IdleStreamProbe;
  readonly #schedule: ReadSchedule<WatchedQueue>;
  readonly #pasts: QueuePasts;
  readonly #names = new NameQualifier();
  readonly #log = new FailureLog(system.name, 2000);
  /** `meta` keys that this user may not read. */
  readonly #denied = new Set<string>();
  /** In order of label. */
  #sorted: readonly WatchedQueue[] = [];
  #hasPolled = false;

  constructor(private readonly link: RedisLink) {
    const wantedPrefix = link.prefix?.replace(/:$/, '');
    this.#patterns = metaPatterns(link.prefix);
    this.#controls = {
      restart: () => ({
        refusal:
          'BullMQ cannot stop a worker from outside; add the source that keeps it up, with ?queues=SERVICE:NAME, or use hivetop run --queue NAME',
      }),
      jobs: jobControls(link, (id) => this.#queues.found.get(id)),
    };
    this.#workers = new WorkerList(link);
    this.#pasts = new QueuePasts(link);
    this.#probe = new IdleStreamProbe(link.client);
    // An event makes a queue due at once, so these readings are only for the few changes that write none.
    this.#schedule = new ReadSchedule({ intervalMs: link.intervalMs, longestRestMs: 8000, restMsPerItem: 30 });
    this.#queues = new KeyDiscovery({
      limit: maxQueues,
      idOf(key) {
        const keys = parseMetaKey(key);
        return keys && keys.prefix === (wantedPrefix ?? keys.prefix) ? keys.base : null;
      },
      examine: (base) => this.#examine(`${base}meta`),
    });
  }

  get pending(): Pending[] {
    return pendingOf(this.#queues.isSearching && { kind: 'search' });
  }

  controls(systemId: string): Controls | undefined {
    return systemId === system.id ? this.#controls : undefined;
  }

  async poll(): Promise<readonly Observation[]> {
    const listsWorkers = !this.#hasPolled || this.#sorted.length > 0;
    this.#hasPolled = true;
    const [idle] = await Promise.all([this.#probe.findIdle(this.#sorted), listsWorkers && this.#workers.read()]);
    const probedAt = performance.now();
    // Workers name their queues, which finds those long before a long search does.
    const added = await this.#queues.update(
      this.#workers.metaKeys,
      ...this.#patterns.map((one) => this.link.keys(one)),
    );
    if (added.length > 0) this.#sort();
    if (added.length > 0 && !listsWorkers) await this.#workers.read();

    for (const queue of this.#sorted) {
      if (idle.has(queue)) queue.activity.rest(probedAt);
      if (queue.isWoken || !idle.has(queue)) this.#schedule.wake(queue);
    }
    // From far away, new queues are shown first and looked into later.
    const isHurried = added.length > 0 && this.link.bulk.roundTripMs > farAwayMs;
    await this.#readDue(idle, {
      rates: budgetOf(60_000),
      searches: budgetOf(20_000, isHurried ? 300 : undefined),
      // Job classes want all that there is. Otherwise it is only for when the last job ended.
      history:
        added.length > mostHistories ? 0 : (this.link.needs === 'everything' ? 2000 : 200) / Math.max(1, added.length),
    });
    const gone = this.#sorted.filter((queue) => queue.gone);
    for (const { keys } of gone) this.#queues.drop(keys.base);
    if (gone.length > 0) this.#sort();
    if (this.#sorted.length === 0) return [];

    const { isCut } = this.#queues;
    const notices = [
      this.#denied.size > 0 &&
        `This Redis user may not read ${formatList([...this.#denied], 3)}, so queues may be missing.`,
      isCut && `Only the first ${formatCount(maxQueues)} BullMQ queues are shown.`,
    ].filter((notice) => notice !== false);
    // A stream without news confirms the figures that were read before.
    const observation = observe(this.#sorted, this.#workers, (queue) =>
      idle.has(queue) ? undefined : this.#schedule.seenAt(queue),
    );
    const isPartial = isCut || [...this.#denied].some((key) => key.startsWith(`${this.#sorted[0]?.keys.prefix}:`));
    return [
      {
        ...observation,
        notices,
        past: this.#pasts.poll(this.#sorted),
        ...(isPartial && { bounds: { queued: 'atLeast' } }),
      },
    ];
  }

  readLogs(request: LogRequest): Promise<readonly LogEntry[]> {
    return this.#log.read(request, (count) => readStoredFailures(this.#sorted, count));
  }

  async #readDue(idle: ReadonlySet<WatchedQueue>, budgets: Budgets): Promise<void> {
    const failures: Failure[][] = [];
    await this.#schedule.run(this.#sorted, async (queue) => {
      const news = await queue.read(budgets, idle.has(queue), this.#workers.of(queue.keys).length > 0);
      if (news?.missed)
        this.#log.notice(`${queue.label}: events came faster than they could be read; failures may be missing`);
      if (news && this.#log.isFollowed) failures.push(await describeAttempts(queue, news.attempts));
      // A search for the true wait may have been put off.
      return isSpent(budgets.searches) && queue.wait.next?.bound === 'atMost';
    });
    this.#log.send(failures.flat());
  }

  async #examine(metaKey: string): Promise<WatchedQueue | null> {
    const keys = parseMetaKey(metaKey);
    const meta = keys && (await readMeta(this.link.client, keys));
    if (meta instanceof Unreadable) this.#denied.add(cleanName(metaKey));
    else this.#denied.delete(cleanName(metaKey));
    return keys && meta && !(meta instanceof Unreadable) ? new WatchedQueue(this.link, keys, meta) : null;
  }

  #sort(): void {
    const queues = [...this.#queues.found.values()];
    const names = queues.map(({ keys: { prefix, name } }) => ({
      prefix: prefix === defaultPrefix ? '' : `${prefix}:`,
      name,
    }));
    this.#names.learn(names);
    for (const [at, name] of names.entries()) (queues[at] as WatchedQueue).label = cleanName(this.#names.label(name));
    this.#sorted = queues.sort((a, b) => compareText(a.label, b.label));
  }
}
