import type { Cluster, Redis } from 'ioredis';
import { describeError, SourceError } from '../../../errors.ts';
import { asFields, type Fields } from '../../../text/wire.ts';
import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import { waitAtMost } from '../../kit/wait-at-most.ts';
import { escapeGlob } from '../../redis/glob.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { channelOf } from './keys.ts';
import { bodyIn } from './message.ts';

const retryMs = 10_000;
/** A connection that brings nothing is tested this often, and given up when the test goes unanswered as long. */
const silenceMs = 10_000;
const confirmWaitMs = 1000;

/** The events that workers publish, heard on a connection of their own. */
export class Subscription {
  /** Why nothing can be heard. */
  refusal: string | null = null;
  /** Nothing has been missed since then. Null while it is not listening. */
  since: number | null = null;
  /** All that was published before this time has arrived. */
  confirmedAt = 0;
  unreadable = 0;
  #client: Redis | Cluster | null = null;
  #heardAt = 0;
  #test: { readonly at: number; readonly done: Promise<unknown> } | null = null;
  #retryAt = 0;
  readonly #closed = new AbortController();

  constructor(
    private readonly link: RedisLink,
    private readonly prefix: string,
    private readonly onEvent: (event: Fields, now: number) => void,
  ) {}

  /** Call it in each poll. Gives true when it has begun to listen anew. */
  async keepOpen(): Promise<boolean> {
    const isSilent = Date.now() - Math.max(this.#heardAt, this.#test?.at ?? this.confirmedAt) > silenceMs;
    if (this.#client?.status !== 'ready' || (isSilent && this.#test)) return this.#open();
    if (isSilent) await this.confirm();
    return false;
  }

  /** Moves `confirmedAt` on. Events may be held up on their way, and a worker must not be blamed for that. */
  async confirm(): Promise<void> {
    if (!this.#client) return;
    const at = Date.now();
    const finish = (): void => {
      [this.confirmedAt, this.#test] = [at, null];
    };
    this.#test ??= { at, done: tryReply(this.#client.ping()).then(finish, () => {}) };
    await waitAtMost(confirmWaitMs, this.#test.done);
  }

  close(): void {
    this.#closed.abort();
    this.#client?.disconnect();
  }

  async #open(): Promise<boolean> {
    this.#client?.disconnect();
    [this.#client, this.#test, this.since] = [null, null, null];
    if (Date.now() < this.#retryAt) return false;
    const pattern = `${escapeGlob(channelOf(this.prefix, this.link.db, 'celeryev'))}/*`;
    try {
      this.#client = await this.link.connect(this.#closed.signal);
      this.#client.on('pmessageBuffer', (_pattern: string, _channel: Buffer, message: Buffer) => this.#take(message));
      const reply = await tryReply(this.#client.psubscribe(pattern));
      if (reply instanceof Unreadable) throw new SourceError(reply.reason);
      [this.refusal, this.since, this.confirmedAt] = [null, Date.now(), Date.now()];
      return true;
    } catch (error) {
      this.#client?.disconnect();
      [this.#client, this.refusal, this.#retryAt] = [null, describeError(error), Date.now() + retryMs];
      return false;
    }
  }

  /** Task events come several to a message. */
  #take(message: Buffer): void {
    const body = bodyIn(message);
    this.#heardAt = Date.now();
    for (const item of Array.isArray(body) ? body : [body]) {
      const event = asFields(item);
      if (event) this.onEvent(event, this.#heardAt);
      else this.unreadable++;
    }
  }
}
