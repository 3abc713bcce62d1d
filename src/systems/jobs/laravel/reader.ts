import { compareText, inBatches } from '../../../collections.ts';
import type { Controls } from '../../../model/controls.ts';
import type { JobControls } from '../../../model/job-controls.ts';
import type { Observation, SystemInfo } from '../../../model/observation.ts';
import { type Pending, pendingOf } from '../../../model/pending.ts';
import { keyPatterns, parseKey } from '../../../protocols/laravel/keys.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount } from '../../../text/format.ts';
import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import { KeyDiscovery } from '../../kit/key-discovery.ts';
import { NameQualifier } from '../../kit/name-qualifier.ts';
import { ReadSchedule } from '../../kit/read-schedule.ts';
import type { RedisLink, RedisReader } from '../../redis/reader.ts';
import { failedElsewhere, jobControls } from './jobs/controls.ts';
import { WatchedQueue } from './queue.ts';
import { hasPollingWorkers, isLaravelQueue } from './recognise.ts';

const maxQueues = 10_000;
/** An empty queue has no keys, so it stays only because it is remembered. Past this many, empty ones are let go. */
const mostRemembered = 2000;
const idleQueuesAtOnce = 25;
const workerCheckMs = 30_000;
const defaultPrefixes = ['', 'laravel_database_', 'laravel-database-'];

const fromOutput = 'Laravel counts nothing in Redis; add the source that keeps the workers up, or use hivetop run';
const unknown = {
  jobsPerSec: fromOutput,
  errorsPerSec: fromOutput,
  workers: "Laravel's workers do not name their connections",
};
const facts = { 'Failed jobs': failedElsewhere };

const system: SystemInfo = { id: 'laravel', name: 'Laravel', role: 'jobs', hidesEmptyQueues: true };

class LaravelReader implements RedisReader {
  readonly patterns = keyPatterns;
  readonly jobs: JobControls;
  readonly #queues: KeyDiscovery<WatchedQueue>;
  readonly #schedule: ReadSchedule<WatchedQueue>;
  readonly #names = new NameQualifier();
  /** The queues of an earlier connection, and those given to `watch`. */
  #remembered: readonly string[];
  /** One command may name the keys of several queues, which a server with hash slots refuses. */
  #canSpanQueues: boolean;
  /** There are signs of Laravel, with or without a queue. */
  #isInUse: boolean;
  #checkWorkersAt = 0;

  constructor(private readonly link: RedisLink) {
    const { client, prefix, remembered, intervalMs } = link;
    this.jobs = jobControls(link);
    this.#schedule = new ReadSchedule({ intervalMs, longestRestMs: 3000 });
    this.#remembered = [...remembered];
    this.#canSpanQueues = !client.isCluster;
    this.#isInUse = /database[_-]$/.test(prefix ?? '');
    this.#queues = new KeyDiscovery({
      limit: maxQueues,
      idOf(key) {
        const keys = parseKey(key);
        const isWanted = prefix === null || [prefix, `${prefix}:`].includes(keys?.prefix ?? '') || remembered.has(key);
        return keys && isWanted ? keys.list : null;
      },
      async examine(list) {
        const keys = parseKey(list);
        return keys && (remembered.has(list) || (await isLaravelQueue(client, list)))
          ? new WatchedQueue(link, keys)
          : null;
      },
    });
  }

  get pending(): Pending[] {
    return pendingOf(this.#queues.isSearching && { kind: 'search' });
  }

  controls(systemId: string): Controls | undefined {
    return systemId === system.id ? { jobs: this.jobs } : undefined;
  }

  /** From the next poll on it shows this queue, empty or not. */
  watch(list: string): void {
    this.link.remembered.add(list);
    if (!this.#remembered.includes(list)) this.#remembered = [...this.#remembered, list];
    this.#queues.drop(list);
  }

  keysOf(prefix: string | null, queue: string): string[] {
    const prefixes = prefix === null ? defaultPrefixes : [prefix, `${prefix}:`];
    return prefixes.flatMap((start) => [`${start}queues:${queue}`, `${start}queues:{${queue}}`]);
  }

  async poll(): Promise<readonly Observation[]> {
    const { found } = this.#queues;
    const [added, empty] = await Promise.all([
      this.#queues.update(this.#remembered, ...keyPatterns.map((pattern) => this.link.keys(pattern))),
      this.#findStillEmpty([...found.values()].filter(({ isIdle }) => isIdle)),
      this.#lookForWorkers(),
    ]);
    const watched = [...found.values()];
    for (const { keys } of added) this.link.remembered.add(keys.list);
    if (added.length > 0) this.#names.learn(watched.map(({ keys }) => keys));
    this.#isInUse ||= watched.length > 0;
    if (!this.#isInUse) return [];
    await this.#schedule.run(
      watched.filter((queue) => !empty.has(queue)),
      (queue) => queue.read(),
    );
    const queues = watched
      .map((queue) => queue.observe(cleanName(this.#names.label(queue.keys)), this.#schedule.seenAt(queue)))
      .sort((a, b) => compareText(a.name, b.name));
    const { isCut } = this.#queues;
    for (const { isEmpty, keys } of watched) {
      if (!isEmpty || found.size <= mostRemembered) continue;
      this.#queues.drop(keys.list);
      this.link.remembered.delete(keys.list);
    }
    const notices = isCut ? [`Only the first ${formatCount(maxQueues)} Laravel queues are shown.`] : [];
    return [{ system, workers: [], queues, unknown, notices, facts, ...(isCut && { bounds: { queued: 'atLeast' } }) }];
  }

  /** One command answers for many idle queues, in the same poll. */
  async #findStillEmpty(idle: readonly WatchedQueue[]): Promise<Set<WatchedQueue>> {
    const askedAt = this.link.now();
    const batches = inBatches(this.#canSpanQueues ? idle : [], idleQueuesAtOnce).map(async (batch) => {
      const existing = await tryReply(this.link.client.exists(batch.flatMap(({ jobKeys }) => jobKeys)));
      if (existing instanceof Unreadable) this.#canSpanQueues = false;
      return existing === 0 ? batch : [];
    });
    const empty = (await Promise.all(batches)).flat();
    await Promise.all(empty.map((queue) => queue.noteEmpty(askedAt)));
    return new Set(empty);
  }

  async #lookForWorkers(): Promise<void> {
    if (this.#isInUse || performance.now() < this.#checkWorkersAt) return;
    this.#checkWorkersAt = performance.now() + workerCheckMs;
    this.#isInUse = await hasPollingWorkers(this.link);
  }
}

export const createReader = (link: RedisLink): LaravelReader => new LaravelReader(link);
