import { inBatches } from '../../../collections.ts';
import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import type { WatchedQueue } from './queue.ts';

const streamsAtOnce = 500;

/** Asks in one command which of many event streams have news, since most have none. */
export class Lookout {
  /** A cluster takes only keys of one slot in a command. */
  #isOfUse: boolean;

  constructor(private readonly client: RedisLink['client']) {
    this.#isOfUse = !client.isCluster;
  }

  /** Gives those of `queues` that are sure to have nothing new. */
  async silent(queues: readonly WatchedQueue[]): Promise<Set<WatchedQueue>> {
    const silent = new Set<WatchedQueue>();
    const ask = async (batch: readonly WatchedQueue[]): Promise<void> => {
      const keys = batch.map(({ stream }) => stream.key);
      const ids = batch.map(({ activity }) => activity.readTo ?? '');
      const reply = await tryReply(this.client.xread('COUNT', 1, 'STREAMS', ...keys, ...ids));
      if (reply instanceof Unreadable) {
        this.#isOfUse &&= reply.kind !== 'denied';
        return;
      }
      const stirred = new Set(reply?.map(([key]) => key));
      for (const queue of batch) if (!stirred.has(queue.stream.key)) silent.add(queue);
    };
    const followed = this.#isOfUse ? queues.filter(({ activity, hadNews }) => !hadNews && activity.readTo) : [];
    await Promise.all(inBatches(followed, streamsAtOnce).map(ask));
    return silent;
  }
}
