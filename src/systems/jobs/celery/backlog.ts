import { sumKnown } from '../../../collections.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import { ReadSchedule } from '../../kit/read-schedule.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { listsOf } from './keys.ts';

export type Waiting = {
  /** The length of each priority's list. */
  readonly lengths: readonly (number | null)[];
  readonly total: number | null;
  readonly problem?: string;
  readonly refusal?: string;
};

/** Counts the waiting tasks of each queue, over its priority lists. */
export class Backlog {
  #waiting = new Map<string, Waiting>();
  readonly #schedule: ReadSchedule<string>;

  constructor(
    private readonly link: RedisLink,
    private readonly prefix: string,
  ) {
    this.#schedule = new ReadSchedule({ intervalMs: link.intervalMs, longestRestMs: 3000, restMsPerItem: 20 });
  }

  of(queue: string): (Waiting & { readonly seenAt: number | undefined }) | undefined {
    const waiting = this.#waiting.get(queue);
    return waiting && { ...waiting, seenAt: this.#schedule.seenAt(queue) };
  }

  async read(queues: readonly string[], separator: string): Promise<void> {
    const wanted = new Set(queues);
    for (const queue of this.#waiting.keys()) if (!wanted.has(queue)) this.#waiting.delete(queue);
    await this.#schedule.run(queues, async (queue) => {
      const before = this.#waiting.get(queue);
      const waiting = await this.#count(listsOf(this.prefix, queue, separator));
      this.#waiting.set(queue, waiting);
      return waiting.total !== (before ? before.total : 0);
    });
  }

  /** Most queues use one list, and one command shows that the others are not there. */
  async #count([first = '', ...others]: readonly string[]): Promise<Waiting> {
    const { client } = this.link;
    const [own, inUse] = await Promise.all([tryReply(client.llen(first)), tryReply(client.exists(others))]);
    if (own instanceof Unreadable)
      return { lengths: [], total: null, [own.kind === 'wrong-type' ? 'problem' : 'refusal']: own.reason };
    const rest =
      inUse === 0 ? [] : await Promise.all(others.map(async (list) => known(await tryReply(client.llen(list)))));
    return { lengths: [own, ...rest], total: sumKnown([own, ...rest]) };
  }
}
