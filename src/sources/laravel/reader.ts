import { compareText, groupBy } from '../../collections.ts';
import { cleanName } from '../../text/clean.ts';
import type { CreateReader, RedisLink, RedisReader } from '../redis/reader.ts';
import type { Report } from '../report.ts';
import type { System } from '../system.ts';
import { failedElsewhere, queueControls } from './jobs.ts';
import { isTypicalKey, keyPattern, parseKey, type QueueKeys } from './keys.ts';
import { isLaravelQueue, WatchedQueue } from './queue.ts';

/** An empty queue has no keys, so it stays only because it is remembered. Past this many, empty ones are let go. */
const mostRemembered = 2000;
/** A queue that was empty when checked gets another chance; many keys that are no queue get it less often. */
const recheckMsPerKey = 20;

/** A BullMQ prefix such as "queues" makes a candidate of every job. */
const checkedAtOnce = 2000;

const fromOutput = 'Laravel counts nothing in Redis; run the workers under hivetop run or Supervisord';

class LaravelReader implements RedisReader {
  readonly patterns = [keyPattern];
  readonly #queues = new Map<string, WatchedQueue>();
  readonly #system: System;
  #checked = new Set<string>();
  #recheckAt = 0;

  constructor(private readonly link: RedisLink) {
    this.#system = { id: 'laravel', name: 'Laravel', role: 'jobs', queues: queueControls(link) };
    for (const key of link.remembered) {
      const keys = parseKey(key);
      if (keys) this.#watch(keys);
    }
  }

  async poll(): Promise<readonly Report[]> {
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
    return [{ system: this.#system, workers: [], queues, unknown, facts: { 'Failed jobs': failedElsewhere } }];
  }

  async #discover(): Promise<void> {
    const found = this.link.keys(keyPattern);
    if (found.length === 0) return;
    if (performance.now() >= this.#recheckAt) {
      this.#checked = new Set();
      this.#recheckAt = performance.now() + found.length * recheckMsPerKey;
    }
    const candidates = new Map<string, QueueKeys>();
    for (const key of found) {
      if (this.#checked.has(key) || (candidates.size >= checkedAtOnce && !isTypicalKey(key))) continue;
      this.#checked.add(key);
      const keys = parseKey(key);
      if (keys && !this.#queues.has(keys.list) && this.#isWanted(keys)) candidates.set(keys.list, keys);
    }
    const checks = [...candidates.values()].map(async (keys) => {
      if (await isLaravelQueue(this.link.client, keys)) this.#watch(keys);
    });
    await Promise.all(checks);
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
