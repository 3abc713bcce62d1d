import { compareText, groupBy } from '../../../collections.ts';
import type { Controls } from '../../../model/controls.ts';
import type { Observation, SystemInfo } from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount } from '../../../text/format.ts';
import type { CreateReader, RedisLink, RedisReader } from '../../redis/reader.ts';
import { failedElsewhere, queueControls } from './jobs.ts';
import { isTypicalKey, keyPattern, parseKey, type QueueKeys } from './keys.ts';
import { isLaravelQueue, WatchedQueue } from './queue.ts';

const maxQueues = 10_000;
/** An empty queue has no keys, so it stays only because it is remembered. Past this many, empty ones are let go. */
const mostRemembered = 2000;
/** A queue that was empty when checked gets another chance; many keys that are no queue get it less often. */
const recheckMsPerKey = 20;

/** A BullMQ prefix such as "queues" makes a candidate of every job. */
const checkedAtOnce = 2000;

const fromOutput = 'Laravel counts nothing in Redis; run the workers under hivetop run or Supervisord';

const system: SystemInfo = { id: 'laravel', name: 'Laravel', role: 'jobs' };

class LaravelReader implements RedisReader {
  readonly patterns = [keyPattern];
  #searching = false;
  readonly #queues = new Map<string, WatchedQueue>();
  readonly #controls: Controls;
  #checked = new Set<string>();
  #recheckAt = 0;
  /** There are more than `maxQueues`. */
  #cut = false;

  constructor(private readonly link: RedisLink) {
    this.#controls = { queues: queueControls(link) };
    for (const key of link.remembered) {
      const keys = parseKey(key);
      if (keys) this.#watch(keys);
    }
  }

  controls(systemId: string): Controls | undefined {
    return systemId === system.id ? this.#controls : undefined;
  }

  keysOf(prefix: string, queue: string): string[] {
    return [`${prefix}queues:${queue}`, `${prefix}:queues:${queue}`];
  }

  async poll(): Promise<readonly Observation[]> {
    await this.#discover();
    if (this.#queues.size === 0) return [];
    // Where two applications have a queue of one name, the prefix tells them apart.
    const reads = [...groupBy(this.#queues.values(), ({ keys }) => keys.name).values()].flatMap((namesakes) =>
      namesakes.map((queue) =>
        queue.read(cleanName((namesakes.length > 1 ? queue.keys.prefix : '') + queue.keys.name)),
      ),
    );
    const queues = (await Promise.all(reads)).sort((a, b) => compareText(a.name, b.name));
    for (const { id, waiting, delayed, active } of queues) {
      if (this.#queues.size <= mostRemembered || waiting || delayed || active) continue;
      this.#queues.delete(id);
      this.link.remembered.delete(id);
    }
    const unknown = {
      jobsPerSec: fromOutput,
      errorsPerSec: fromOutput,
      workers: "Laravel's workers do not name their connections",
    };
    this.#cut &&= this.#queues.size >= maxQueues;
    const notices = this.#cut ? [`Only the first ${formatCount(maxQueues)} Laravel queues are shown.`] : [];
    const pending = pendingOf(this.#searching && { kind: 'search' });
    return [{ system, workers: [], queues, unknown, notices, pending, facts: { 'Failed jobs': failedElsewhere } }];
  }

  async #discover(): Promise<void> {
    const found = this.link.keys(keyPattern);
    const wasSearching = this.#searching;
    this.#searching = false;
    if (found.length === 0 || this.#cut) return;
    if (performance.now() >= this.#recheckAt && !wasSearching) {
      this.#checked = new Set();
      this.#recheckAt = performance.now() + found.length * recheckMsPerKey;
    }
    const candidates = new Map<string, QueueKeys>();
    const unchecked = found.filter((key) => !this.#checked.has(key));
    for (const key of [...unchecked.filter(isTypicalKey), ...unchecked]) {
      if (candidates.size >= checkedAtOnce) break;
      this.#checked.add(key);
      const keys = parseKey(key);
      if (keys && !this.#queues.has(keys.list) && this.#isWanted(keys)) candidates.set(keys.list, keys);
    }
    const checks = [...candidates.values()].map(async (keys) => {
      if (!(await isLaravelQueue(this.link.client, keys))) return;
      if (this.#queues.size < maxQueues) this.#watch(keys);
      else this.#cut = true;
    });
    const watched = this.#queues.size;
    await Promise.all(checks);
    // Where this batch held queues, the keys left over are worth waiting for.
    this.#searching = candidates.size >= checkedAtOnce && this.#queues.size > watched;
  }

  #watch(keys: QueueKeys): void {
    this.#queues.set(keys.list, new WatchedQueue(this.link, keys));
    this.link.remembered.add(keys.list);
  }

  #isWanted({ prefix }: QueueKeys): boolean {
    const wanted = this.link.prefix;
    return wanted === null || prefix === wanted || prefix === `${wanted}:`;
  }
}

export const createReader: CreateReader = (link) => new LaravelReader(link);
