import { inBatches } from '../../../collections.ts';
import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import type { WatchedQueue } from './queue.ts';

/** Asks in one command which of many event streams have news, since most have none. */
export class IdleStreamProbe {
  /** A server with hash slots takes only keys of one slot in a command. 0 where XREAD is not allowed. */
  #streamsAtOnce: number;

  constructor(private readonly client: RedisLink['client']) {
    this.#streamsAtOnce = client.isCluster ? 1 : 500;
  }

  /** Gives those of `queues` that are sure to have nothing new. */
  async findIdle(queues: readonly WatchedQueue[]): Promise<Set<WatchedQueue>> {
    const ask = async (batch: readonly WatchedQueue[]): Promise<readonly WatchedQueue[]> => {
      const keys = batch.map(({ stream }) => stream.key);
      const ids = batch.map(({ activity }) => activity.cursor ?? '');
      const reply = await tryReply(this.client.xread('COUNT', 1, 'STREAMS', ...keys, ...ids));
      if (reply instanceof Unreadable) {
        if (reply.kind === 'denied') this.#streamsAtOnce = batch.length > 1 ? 1 : 0;
        return [];
      }
      const withNews = new Set(reply?.map(([key]) => key));
      return batch.filter(({ stream }) => !withNews.has(stream.key));
    };
    if (this.#streamsAtOnce === 0) return new Set();
    const quiet = queues.filter(({ activity, hadNews }) => !hadNews && activity.cursor);
    return new Set((await Promise.all(inBatches(quiet, this.#streamsAtOnce).map(ask))).flat());
  }
}
