import { getOrAdd } from '../../../collections.ts';
import { asFields, type Fields, parseJson } from '../../../text/wire.ts';
import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import { Pager } from '../../kit/pager.ts';
import { waitAtMost } from '../../kit/wait-at-most.ts';
import type { RedisLink } from '../../redis/reader.ts';
import type { Bindings } from './bindings.ts';
import { etaOf, taskFields } from './message.ts';

/*
 * The hash `unacked` has what workers have taken and not yet acknowledged, for all queues together: prefetched tasks,
 * those that wait for their `eta`, and with `acks_late` the running ones. It does not say which worker has each.
 */

export type HeldTask = {
  readonly tag: string;
  readonly queue: string;
  readonly envelope: Fields | null;
  readonly bytes: number;
};

/** The hash can only be read whole, so a large one is read less often. */
const bytesPerMs = 250;
/** How many are counted by their queue: for the screen, and for a caller that only judges or acts. */
const mostCounted = { everything: 500_000, other: 5000 };
const pollWaitMs = 500;

export function parseHeld(tag: string, text: string, bindings: Bindings): HeldTask {
  const entry = parseJson(text);
  const [message, exchange, routingKey]: unknown[] = Array.isArray(entry) ? entry : [];
  const queue =
    typeof routingKey === 'string' ? bindings.queueOf(typeof exchange === 'string' ? exchange : '', routingKey) : '';
  return { tag, queue, envelope: asFields(message), bytes: text.length };
}

/** Gives each entry once, in pages. */
export async function* readHeld(link: RedisLink, prefix: string, bindings: Bindings): AsyncGenerator<HeldTask[]> {
  const pager = new Pager<[string, string]>(link.bulk, ([, text]) => text.length, 1000, 32);
  const seen = new Set<string>();
  let cursor = '0';
  do {
    const { items } = await pager.read(async (count) => {
      const [next, flat] = await link.client.hscan(`${prefix}unacked`, cursor, 'COUNT', count);
      cursor = next;
      return Array.from({ length: flat.length / 2 }, (_, at) => [flat[2 * at] ?? '', flat[2 * at + 1] ?? '']);
    });
    yield items.filter(([tag]) => !seen.has(tag) && seen.add(tag)).map(([tag, text]) => parseHeld(tag, text, bindings));
  } while (cursor !== '0');
}

export type HeldCounts = { held: number; scheduled: number };

/** Counts the held tasks of each queue. */
export class HeldCounter {
  /** Null until they have been read, and where they cannot be. */
  byQueue: ReadonlyMap<string, HeldCounts> | null = null;
  /** Set where only a part was counted, or the count is from before the last poll. */
  bound: 'atLeast' | 'about' | undefined;
  refusal: string | null = null;
  #reading: Promise<void> | null = null;
  #readAt = 0;
  #dueAt = 0;
  #isCut = false;

  constructor(
    private readonly link: RedisLink,
    private readonly prefix: string,
    private readonly bindings: Bindings,
  ) {}

  get isPending(): boolean {
    return this.byQueue === null && this.refusal === null;
  }

  async refresh(): Promise<void> {
    if (!this.#reading && Date.now() >= this.#dueAt) {
      this.#reading = tryReply(this.#count()).then((reply) => {
        this.refusal = reply instanceof Unreadable ? reply.reason : null;
        if (this.refusal) this.byQueue = null;
        this.#reading = null;
      });
    }
    if (this.#reading) await waitAtMost(pollWaitMs, this.#reading);
    this.bound = this.#isCut ? 'atLeast' : Date.now() - this.#readAt > 2000 ? 'about' : undefined;
  }

  async #count(): Promise<void> {
    const { link } = this;
    const limit = link.needs === 'everything' ? mostCounted.everything : mostCounted.other;
    const byQueue = new Map<string, HeldCounts>();
    let [count, allBytes] = [0, 0];
    for await (const page of readHeld(link, this.prefix, this.bindings)) {
      const now = link.now();
      for (const { queue, envelope, bytes } of page) {
        const counts = getOrAdd(byQueue, queue, () => ({ held: 0, scheduled: 0 }));
        counts[(etaOf(taskFields(envelope)) ?? 0) > now ? 'scheduled' : 'held']++;
        allBytes += bytes;
      }
      count += page.length;
      if (count > limit) break;
    }
    [this.byQueue, this.#isCut, this.#readAt] = [byQueue, count > limit, Date.now()];
    this.#dueAt = this.#readAt + allBytes / bytesPerMs;
  }
}
