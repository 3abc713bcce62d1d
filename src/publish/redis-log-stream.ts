import type { Cluster, Redis } from 'ioredis';
import type { LogEntry } from '../model/log-entry.ts';
import { encodeBatches } from '../protocols/pool/log-batch.ts';
import { known, replyCode, tryReply } from '../transports/redis/replies.ts';

const megabyte = 1024 * 1024;
const defaultBytes = 16 * megabyte;
/** Where the server does not tell how much memory it has left. */
const blindBytes = megabyte;
/** The stream takes at most this share of the memory that the application has not used. */
const freeShare = 1 / 20;
/** Less room than this is none. */
const leastBytes = 64 * 1024;
const maxItems = 20_000;
/** What Redis takes for an item besides its text. */
const itemOverhead = 64;
/** How long the stream outlives the last pool. Nothing trims it then, so it is short where memory is not plentiful. */
const lifeMs = { plenty: 86_400_000, scarce: 600_000 };
const checkEveryMs = { plenty: 5000, scarce: 900 };
const pauseAfterFullMs = 30_000;

/** Null where the server does not say. */
async function readFreeBytes(node: Redis): Promise<number | null> {
  const info = known(await tryReply(node.info('memory'))) ?? '';
  const field = (name: string): number => Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(info)?.[1]);
  const free = (field('maxmemory') || field('total_system_memory') || Number.NaN) - field('used_memory');
  return Number.isNaN(free) ? null : free;
}

/** Writes a pool's entries to the stream that all pools of a database share, within the memory that is to spare. */
export class RedisLogStream {
  #roomBytes = 0;
  #memory: keyof typeof lifeMs = 'scarce';
  #checkAt = 0;
  #bytesSinceCheck = 0;
  /** The sizes of our latest items, as many as fit the room. */
  readonly #sizes: number[] = [];
  #sizesSum = 0;

  /** `maxBytes` is the user's setting. */
  constructor(
    private readonly client: Redis | Cluster,
    private readonly key: string,
    private readonly maxBytes: number | undefined,
  ) {}

  /** Call it at least once a second, with or without entries. Gives how many there was no room for. */
  async write(id: string, first: number, entries: readonly LogEntry[]): Promise<number> {
    if (this.maxBytes === 0) return 0;
    if (performance.now() >= this.#checkAt || this.#bytesSinceCheck > this.#roomBytes / 4) await this.#fit();
    if (entries.length === 0 || this.#roomBytes === 0) return entries.length;
    const batches = encodeBatches(id, first, entries).map((json) => ({
      json,
      bytes: Buffer.byteLength(json) + itemOverhead,
    }));
    // More than fits would only push itself out again, so the newest are kept.
    let excess = batches.reduce((sum, { bytes }) => sum + bytes, 0) - this.#roomBytes;
    let dropped = 0;
    for (const { json, bytes } of excess > 0 ? [...batches] : []) {
      if (excess <= 0) break;
      excess -= bytes;
      dropped += JSON.parse(json).entries.length;
      batches.shift();
    }
    try {
      await Promise.all([...batches.map(({ json, bytes }) => this.#add(json, bytes)), this.#renew()]);
    } catch (error) {
      if (replyCode(error) !== 'OOM') throw error;
      await this.giveWay();
      return entries.length;
    }
    return dropped;
  }

  /** For a server that is out of memory: frees the stream, and writes nothing for a while. */
  async giveWay(): Promise<void> {
    [this.#roomBytes, this.#bytesSinceCheck] = [0, 0];
    this.#checkAt = performance.now() + pauseAfterFullMs;
    await this.client.del(this.key);
  }

  #add(json: string, bytes: number): Promise<unknown> {
    const sizes = this.#sizes;
    this.#bytesSinceCheck += bytes;
    this.#sizesSum += bytes;
    sizes.push(bytes);
    while (this.#sizesSum > this.#roomBytes || sizes.length > maxItems) this.#sizesSum -= sizes.shift() ?? 0;
    // A few items say little of the others in the stream, and `#fit` measures it before they have filled a quarter.
    const isSample = this.#sizesSum > this.#roomBytes / 4;
    const fitting = isSample ? Math.floor((sizes.length * this.#roomBytes) / this.#sizesSum) : maxItems;
    return this.client.xadd(this.key, 'MAXLEN', '~', Math.min(maxItems, fitting), '*', 'batch', json);
  }

  #renew(): Promise<unknown> {
    return this.client.pexpire(this.key, lifeMs[this.#memory]);
  }

  /** Works the room out anew, and trims the stream to it. Other pools write items of other sizes, so it is measured. */
  async #fit(): Promise<void> {
    const { client, key, maxBytes } = this;
    const [used, length, ...frees] = await Promise.all([
      tryReply(client.memory('USAGE', key, 'SAMPLES', 0)).then(known),
      tryReply(client.xlen(key)).then(known),
      ...('nodes' in client ? client.nodes('master') : [client]).map(readFreeBytes),
    ]);
    const spare = frees.includes(null) ? null : Math.min(...(frees as number[])) + (used ?? 0);
    const share = spare === null ? Number.POSITIVE_INFINITY : spare * freeShare;
    const wanted = maxBytes ?? (spare === null ? blindBytes : defaultBytes);
    this.#roomBytes = share < leastBytes ? 0 : Math.min(wanted, share);
    this.#memory = (spare === null ? wanted > blindBytes : share < 2 * wanted) ? 'scarce' : 'plenty';
    this.#checkAt = performance.now() + checkEveryMs[this.#memory];
    this.#bytesSinceCheck = 0;
    if (this.#roomBytes === 0) await client.del(key);
    else if (used && length && used > this.#roomBytes) {
      await tryReply(client.xtrim(key, 'MAXLEN', Math.floor((length * this.#roomBytes) / used)));
    }
    if (this.#memory === 'scarce') await this.#renew();
  }
}
