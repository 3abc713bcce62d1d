import type { Cluster, Redis } from 'ioredis';
import { SourceError } from '../errors.ts';
import { leaseMs, type PoolStatus, redisKeys, statusLifeMs } from '../protocols/pool/protocol.ts';
import { parseFields } from '../text/wire.ts';
import { connectRedis } from '../transports/redis/connect.ts';
import { describeRedisError, replyCode } from '../transports/redis/replies.ts';
import { parseRedisTarget } from '../transports/redis/target.ts';
import type { Delivery, OpenOutlet, Outlet, Publishable } from './outlet.ts';
import { RedisLogStream } from './redis-log-stream.ts';

const commandsPerRound = 50;

class RedisOutlet implements Outlet {
  readonly #logs: RedisLogStream;
  #commandedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly client: Redis | Cluster,
    private readonly keys: ReturnType<typeof redisKeys>,
    private readonly subject: Publishable,
    maxLogBytes: number | undefined,
  ) {
    this.#logs = new RedisLogStream(client, keys.logs, maxLogBytes);
  }

  get expectsCommand(): boolean {
    return performance.now() - this.#commandedAt < leaseMs;
  }

  async deliver({ status, first, entries }: Delivery): Promise<number> {
    try {
      const [, dropped] = await Promise.all([
        status && this.#announce(status),
        this.#logs.write(this.subject.id, first, entries),
        this.#listen(),
      ]);
      return dropped;
    } catch (error) {
      if (replyCode(error) === 'OOM') await this.#logs.giveWay();
      throw new SourceError(describeRedisError(error));
    }
  }

  async withdraw(): Promise<void> {
    const { client, keys, subject } = this;
    await Promise.all([
      client.del(keys.status(subject.id), keys.commands(subject.id)),
      client.srem(keys.pools, subject.id),
    ]);
  }

  close(): void {
    this.client.disconnect();
  }

  async #announce(status: PoolStatus): Promise<void> {
    const { client, keys } = this;
    const [other] = await Promise.all([
      client.srandmember(keys.pools),
      client.set(keys.status(status.id), JSON.stringify(status), 'PX', statusLifeMs),
      client.sadd(keys.pools, status.id),
      client.pexpire(keys.pools, statusLifeMs),
    ]);
    // Each heartbeat checks one random pool, and removes it from the set if it has expired.
    if (other && other !== status.id && !(await client.exists(keys.status(other))))
      await client.srem(keys.pools, other);
  }

  async #listen(): Promise<void> {
    const { client, keys, subject } = this;
    for (let taken = 0; subject.execute && taken < commandsPerRound; taken++) {
      const command = await client.lpop(keys.commands(subject.id));
      if (command === null) return;
      this.#commandedAt = performance.now();
      subject.execute(parseFields(command) ?? {});
    }
  }
}

export const open: OpenOutlet = (address, { tls, maxLogMb }) => {
  const target = parseRedisTarget(address, tls);
  return async (subject, signal) =>
    new RedisOutlet(
      await connectRedis(target, signal),
      redisKeys(target.prefix),
      subject,
      maxLogMb && maxLogMb * 2 ** 20,
    );
};
