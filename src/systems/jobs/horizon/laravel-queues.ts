import type { JobControls } from '../../../model/job-controls.ts';
import type { QueueObservation } from '../../../model/observation.ts';
import { parseKey } from '../../../protocols/laravel/keys.ts';
import { parsePayload } from '../../../protocols/laravel/payload.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import type { RedisReader } from '../../redis/reader.ts';
import type { Keyspace } from './keyspace.ts';
import { horizonPrefixFor, queuePrefixesFor, stockQueuePrefixes } from './prefixes.ts';

/** The reader of Laravel's own queues, in which Horizon's jobs wait. Each row's id is the key of its list. */
export type QueueReader = RedisReader & {
  readonly jobs: JobControls;
  /** From the next poll on it shows this queue, empty or not. */
  watch(list: string): void;
};

/** While the prefix is not known, each poll looks at no more queues than this. */
const mostTried = 10;
const retryMs = 5000;

function hasJobs({ waiting, active, delayed }: QueueObservation): boolean {
  return Boolean(waiting || active || delayed);
}

/** Finds out which of Laravel's queues are this Horizon's. */
export class LaravelQueues {
  /** Null until there is evidence. An empty queue has no key, so that may take until a job is seen. */
  prefix: string | null;
  /** By name. */
  rows = new Map<string, QueueObservation>();
  /** Horizon knows of no job that waits or runs. */
  areAllEmpty = false;
  readonly #note: string;
  /** When a queue whose jobs Horizon did not know is worth another look. */
  readonly #retryAt = new Map<string, number>();

  constructor(
    private readonly space: Keyspace,
    readonly reader: QueueReader,
  ) {
    const { prefix, horizonPrefix, remembered } = space.link;
    this.#note = `${space.prefix}\n`;
    const isGiven = prefix !== null && space.prefix === (horizonPrefix ?? horizonPrefixFor(prefix));
    const noted = [...remembered].find((text) => text.startsWith(this.#note))?.slice(this.#note.length);
    this.prefix = isGiven ? prefix : (noted ?? null);
  }

  /** Where its queues may be, the likeliest first. */
  get candidates(): string[][] {
    const usual = queuePrefixesFor(this.space.prefix);
    return [usual, stockQueuePrefixes.filter((prefix) => !usual.includes(prefix))].filter((some) => some.length > 0);
  }

  /** On a cluster Laravel puts a queue's name in braces. */
  listOf(name: string, prefix: string): string {
    return `${prefix}queues:${this.space.client.isCluster && !name.includes('{') ? `{${name}}` : name}`;
  }

  accept(prefix: string): void {
    this.prefix = prefix;
    this.space.link.remembered.add(this.#note + prefix);
  }

  /** `names` are the queues that Horizon knows. Gives whether the reader has more queues to read now. */
  async pair(rows: readonly QueueObservation[], names: readonly string[]): Promise<boolean> {
    if (this.prefix === null) await this.#search(rows, names);
    const { prefix } = this;
    if (prefix === null) return false;
    const lists = new Set(rows.map(({ id }) => id));
    const missing = names.map((name) => this.listOf(name, prefix)).filter((list) => !lists.has(list));
    for (const list of missing) this.reader.watch(list);
    return missing.length > 0;
  }

  /** Takes its own of the rows, and gives the rest. */
  claim(rows: readonly QueueObservation[], names: readonly string[]): QueueObservation[] {
    const { prefix } = this;
    const nameOf = new Map(prefix === null ? [] : names.map((name) => [this.listOf(name, prefix), name]));
    this.rows = new Map();
    return rows.filter((row) => {
      const keys = parseKey(row.id);
      if (keys?.prefix === prefix) this.rows.set(nameOf.get(row.id) ?? keys.name, row);
      return keys?.prefix !== prefix;
    });
  }

  async #search(rows: readonly QueueObservation[], names: readonly string[]): Promise<void> {
    const { space } = this;
    const usual = queuePrefixesFor(space.prefix);
    const seen = rows.flatMap(({ id }) => parseKey(id)?.prefix ?? []).find((prefix) => usual.includes(prefix));
    if (seen !== undefined) return this.accept(seen);
    const pending = known(await tryReply(space.client.zcard(space.key('pending_jobs'))));
    this.areAllEmpty = pending === 0;
    if (this.areAllEmpty) return;
    // The search of the keys is slow to meet a queue that is mostly empty.
    const guesses = this.candidates
      .flat()
      .flatMap((prefix) => names.slice(0, mostTried).map((name) => this.listOf(name, prefix)));
    const isDue = ({ id }: QueueObservation): boolean => (this.#retryAt.get(id) ?? 0) < performance.now();
    const busy = rows.filter((row) => hasJobs(row) && isDue(row)).slice(0, mostTried);
    const others = new Set(rows.filter(hasJobs).map(({ id }) => id));
    const lists = [...busy.map(({ id }) => id), ...guesses.filter((list) => !others.has(list))];
    const verdicts = await Promise.all(lists.map((list) => this.#holdsOurJob(list)));
    const prefix = parseKey(lists[verdicts.indexOf(true)] ?? '')?.prefix;
    if (prefix !== undefined) this.accept(prefix);
  }

  /** Horizon keeps a hash for every job of the last hour, so the newest jobs tell. */
  async #holdsOurJob(list: string): Promise<boolean> {
    const { client } = this.space;
    const replies = await Promise.all([
      tryReply(client.lrange(list, -1, -1)),
      tryReply(client.zrevrange(`${list}:reserved`, 0, 0)),
      tryReply(client.zrevrange(`${list}:delayed`, 0, 0)),
    ]);
    const ids = replies.flatMap((reply) => parsePayload(known(reply)?.[0] ?? '')?.uuid ?? []);
    if (ids.length > 0) this.#retryAt.set(list, performance.now() + retryMs);
    return (await Promise.all(ids.map((id) => tryReply(client.exists(this.space.key(id)))))).includes(1);
  }
}
