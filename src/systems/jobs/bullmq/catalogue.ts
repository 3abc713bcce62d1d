import { compareText, groupBy, inBatches } from '../../../collections.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, formatList } from '../../../text/format.ts';
import { Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { readMeta } from './counts.ts';
import { parseMetaKey, type QueueKeys } from './keys.ts';
import { WatchedQueue } from './queue.ts';
import type { WorkerList } from './workers.ts';

export const metaPattern = '*:meta';
/** Every so many polls, a silent queue's counts are read anyway, and a key that was no queue is tried again. */
export const roundTripPolls = 30;

const defaultPrefix = 'bull';
const maxQueues = 10_000;
/** About how many new queues one poll takes on, so that it ends in time. */
const queuesPerPoll = 1500;
const keysAtOnce = 500;

/** Which queues there are. */
export class Catalogue {
  /** By their `base`. */
  readonly queues = new Map<string, WatchedQueue>();
  /** Some keys were left to the next poll. */
  searching = false;
  /** Keys that only look like a queue's, and the poll in which to try each again. */
  readonly #strangers = new Map<string, number>();
  /** Those among them that this user may not read. */
  readonly #denied = new Set<string>();
  readonly #prefix: string | null;
  #sorted: WatchedQueue[] | null = null;
  /** What the last look for new queues had to go by. */
  #surveyed: { keys?: unknown; workers?: unknown } = {};
  #polls = 0;
  #adoptedInPoll = 0;
  #cut = false;

  constructor(private readonly link: RedisLink) {
    this.#prefix = link.prefix?.replace(/:$/, '') ?? null;
  }

  get notices(): string[] {
    const denied = [...this.#denied];
    return [
      denied.length > 0 && `This Redis user may not read ${formatList(denied, 3)}, so queues may be missing.`,
      this.#cut && `Only the first ${formatCount(maxQueues)} BullMQ queues are shown.`,
      this.searching && 'More BullMQ queues are yet to be read.',
    ].filter((notice) => notice !== false);
  }

  /** In order of label. Where two prefixes have a queue of one name, the prefix tells them apart. */
  get sorted(): readonly WatchedQueue[] {
    if (this.#sorted) return this.#sorted;
    for (const namesakes of groupBy(this.queues.values(), ({ keys }) => keys.name).values()) {
      for (const queue of namesakes) {
        const { prefix, name } = queue.keys;
        queue.label = cleanName(namesakes.length > 1 && prefix !== defaultPrefix ? `${prefix}:${name}` : name);
      }
    }
    this.#sorted = [...this.queues.values()].sort((a, b) => compareText(a.label, b.label));
    return this.#sorted;
  }

  /** Once in each poll: gives the new queues. Workers name theirs, which finds those long before a long scan does. */
  async discover({ byQueue: workers }: WorkerList): Promise<WatchedQueue[]> {
    const keys = this.link.keys(metaPattern);
    const strangers = this.#strangers.size;
    this.#polls++;
    for (const [base, poll] of this.#strangers) if (poll <= this.#polls) this.#strangers.delete(base);
    const isAsBefore = this.#surveyed.keys === keys && this.#surveyed.workers === workers;
    if (isAsBefore && this.#strangers.size === strangers && !this.searching) return [];
    this.searching = false;
    this.#cut = false;
    const served = [...workers.values()].map(([worker]) => worker?.queue);
    const queues = await this.adopt([...served, ...keys.map(parseMetaKey)]);
    this.#surveyed = { keys, workers };
    this.#adoptedInPoll = 0;
    return queues;
  }

  /** Starts to watch those that are queues and new, and gives them. */
  async adopt(offered: readonly (QueueKeys | null | undefined)[]): Promise<WatchedQueue[]> {
    const candidates = new Map<string, QueueKeys>();
    for (const keys of offered) {
      if (!keys || this.queues.has(keys.base) || this.#strangers.has(keys.base)) continue;
      if (this.#prefix === null || keys.prefix === this.#prefix) candidates.set(keys.base, keys);
    }
    const adopted: WatchedQueue[] = [];
    for (const batch of inBatches([...candidates.values()], keysAtOnce)) {
      const isBusy = this.#adoptedInPoll >= queuesPerPoll;
      this.searching ||= isBusy && !this.#cut;
      if (isBusy || this.#cut) break;
      // Counted beforehand, as the scan may offer more meanwhile.
      this.#adoptedInPoll += batch.length;
      for (const queue of await Promise.all(batch.map((keys) => this.#examine(keys, candidates.size)))) {
        if (queue) adopted.push(queue);
        else this.#adoptedInPoll--;
      }
    }
    return adopted;
  }

  drop({ keys }: WatchedQueue): void {
    this.queues.delete(keys.base);
    this.#sorted = null;
    this.#surveyed = {};
  }

  async #examine(keys: QueueKeys, among: number): Promise<WatchedQueue | null> {
    const meta = await readMeta(this.link.client, keys);
    if (meta instanceof Unreadable) this.#denied.add(cleanName(`${keys.base}meta`));
    else this.#denied.delete(cleanName(`${keys.base}meta`));
    if (!meta || meta instanceof Unreadable) {
      const restPolls = Math.ceil(Math.max(among, this.#strangers.size) / 50);
      this.#strangers.set(keys.base, this.#polls + Math.min(roundTripPolls, restPolls));
      return null;
    }
    if (this.queues.size >= maxQueues) {
      this.#cut = true;
      return null;
    }
    const queue = new WatchedQueue(this.link, keys, meta);
    this.queues.set(keys.base, queue);
    this.#sorted = null;
    return queue;
  }
}
