import type { Cluster, Redis } from 'ioredis';
import { SourceError } from '../errors.ts';
import { encodeBatches } from '../protocols/pool/log-batch.ts';
import { leaseMs, type PoolStatus, redisKeys, statusLifeMs } from '../protocols/pool/protocol.ts';
import { parseFields } from '../text/wire.ts';
import { connectRedis } from '../transports/redis/connect.ts';
import { describeRedisError } from '../transports/redis/replies.ts';
import { parseRedisTarget } from '../transports/redis/target.ts';
import type { OpenOutlet, Outlet, Parcel, Subject } from './outlet.ts';

const streamItems = 20_000;
const streamCharacters = 16_000_000;
/** The stream goes a day after the last pool wrote to it. */
const streamLifeMs = 86_400_000;
const commandsPerRound = 50;

class RedisOutlet implements Outlet {
  /** Of about the last hundred batches. Going by each one alone, a single long line would empty the stream. */
  #meanCharacters = 0;
  #commandedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly client: Redis | Cluster,
    private readonly keys: ReturnType<typeof redisKeys>,
    private readonly subject: Subject,
  ) {}

  get expectsCommand(): boolean {
    return performance.now() - this.#commandedAt < leaseMs;
  }

  async deliver(parcel: Parcel): Promise<void> {
    // The status goes first, so that a Redis too full for logs does not hide the pool.
    await Promise.all([parcel.status && this.#announce(parcel.status), this.#log(parcel), this.#listen()]).catch(
      (error) => {
        throw new SourceError(describeRedisError(error));
      },
    );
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
    // The living clear away the names of the dead, one chance each beat.
    if (other && other !== status.id && !(await client.exists(keys.status(other))))
      await client.srem(keys.pools, other);
  }

  async #log({ first, entries }: Parcel): Promise<void> {
    const { client, keys, subject } = this;
    if (entries.length === 0) return;
    const added = encodeBatches(subject.id, first, entries).map((batch) => {
      this.#meanCharacters += (batch.length - this.#meanCharacters) / 100;
      const cap = Math.min(streamItems, Math.ceil(streamCharacters / this.#meanCharacters));
      return client.xadd(keys.logs, 'MAXLEN', '~', cap, '*', 'batch', batch);
    });
    await Promise.all([...added, client.pexpire(keys.logs, streamLifeMs)]);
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

export const open: OpenOutlet = (address, tls) => {
  const target = parseRedisTarget(address, tls);
  return async (subject, signal) =>
    new RedisOutlet(await connectRedis(target, signal), redisKeys(target.prefix), subject);
};
