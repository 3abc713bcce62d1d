import { randomUUID } from 'node:crypto';
import { HivetopError } from '../../../../errors.ts';
import { asFields, type Fields, parseFields } from '../../../../text/wire.ts';
import { pause } from '../../../../time.ts';
import { describeRedisError, isOutage, replyCode } from '../../../../transports/redis/replies.ts';
import type { RedisLink } from '../../../redis/reader.ts';
import type { Bindings } from '../bindings.ts';
import { bindingKey, channelOf } from '../keys.ts';
import { bodyOf, controlMessage } from '../message.ts';

/*
 * A worker pushes its answer to a list, which Celery never expires. So the list is made beforehand, with an expiry, and
 * is reached through a binding that expires sooner. A late answer finds no binding and is dropped, and even a hivetop
 * that is killed leaves nothing for long.
 */

const replyExchange = 'reply.hivetop.pidbox';
const lifetimeMs = { binding: 10_000, list: 20_000 };

export type Question = readonly [method: string, args?: Fields];
export type Answer = { readonly node: string; readonly value: unknown };
/** The answers to each question, and whether everyone who should has given them. */
export type Replies = { readonly answers: readonly (readonly Answer[])[]; readonly isComplete: boolean };

export type AskOptions = {
  /** Who is asked, and how many workers have that name. Everyone unless given. */
  readonly to?: { readonly node: string; readonly count: number };
  /** Without it, only `signal` ends the wait. */
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
};

/** Sends control messages to workers, and collects their answers. */
export class Mailbox {
  /** The lists that await answers, each with its member of the binding. */
  readonly #open = new Map<string, string>();
  readonly #binding: string;

  constructor(
    private readonly link: RedisLink,
    private readonly prefix: string,
    private readonly bindings: Bindings,
  ) {
    this.#binding = bindingKey(prefix, replyExchange);
  }

  /** Why nothing may be sent. */
  get refusal(): string | null {
    return this.link.readOnly
      ? 'this session is read-only, and answers from workers write a key'
      : (this.link.writeRefusal()?.refusal ?? null);
  }

  /** For a message that has no answer. */
  async tell(node: string, method: string): Promise<void> {
    await this.#guarded(() => this.#publish({ method, arguments: {}, destination: [node] }));
  }

  /** Each worker handles the questions in order. */
  ask(
    questions: readonly Question[],
    { to, timeoutMs = Number.POSITIVE_INFINITY, signal }: AskOptions,
  ): Promise<Replies> {
    return this.#guarded(async () => {
      const name = `hivetop.reply.${randomUUID()}`;
      const list = this.prefix + name;
      const member = [name, '', name].join(this.bindings.separator);
      this.#open.set(list, member);
      try {
        await this.#create(list, member);
        const common = { destination: to ? [to.node] : null, reply_to: { exchange: replyExchange, routing_key: name } };
        const [listeners = 0] = await Promise.all(
          questions.map(([method, args = {}], at) =>
            this.#publish({ method, arguments: args, ticket: String(at), ...common }),
          ),
        );
        const isComplete = await this.#collect(list, questions.length * (to?.count ?? listeners), timeoutMs, signal);
        const replies = (await this.link.client.lrange(list, 0, -2)).map(parseFields);
        return { answers: questions.map((_, at) => answersIn(replies, String(at))), isComplete };
      } finally {
        await this.#remove(list);
      }
    });
  }

  close(): void {
    for (const list of this.#open.keys()) void this.#remove(list);
  }

  async #guarded<T>(send: () => Promise<T>): Promise<T> {
    if (this.refusal) throw new HivetopError(this.refusal);
    try {
      return await send();
    } catch (error) {
      const [cause = error] = (error as { previousErrors?: unknown[] }).previousErrors ?? [];
      throw replyCode(cause) === null || isOutage(cause) ? error : new HivetopError(describeRedisError(cause));
    }
  }

  /** Gives how many workers listen. */
  async #publish(body: Fields): Promise<number> {
    const { client, db } = this.link;
    const counts = this.bindings.mailboxes.map((exchange) =>
      client.publish(channelOf(this.prefix, db, exchange), controlMessage(exchange, body)),
    );
    return (await Promise.all(counts)).reduce((sum, count) => sum + count, 0);
  }

  /** In one step, so that neither key is ever without its expiry. */
  async #create(list: string, member: string): Promise<void> {
    const step = this.link.client.multi().rpush(list, '').pexpire(list, lifetimeMs.list);
    const replies = await step.sadd(this.#binding, member).pexpire(this.#binding, lifetimeMs.binding).exec();
    const failure = replies?.find(([error]) => error);
    if (failure) throw failure[0];
  }

  async #collect(list: string, expected: number, timeoutMs: number, signal?: AbortSignal): Promise<boolean> {
    const { client } = this.link;
    const began = Date.now();
    for (let waitMs = 5, renewedAt = began; ; waitMs = Math.min(2 * waitMs, 200)) {
      const isLastLook = Date.now() - began >= timeoutMs;
      await pause(waitMs, signal);
      if ((await client.llen(list)) > expected) return true;
      if (isLastLook) return false;
      if (Date.now() - renewedAt < lifetimeMs.binding / 3) continue;
      renewedAt = Date.now();
      await Promise.all([client.pexpire(list, lifetimeMs.list), client.pexpire(this.#binding, lifetimeMs.binding)]);
    }
  }

  async #remove(list: string): Promise<void> {
    const { client } = this.link;
    const member = this.#open.get(list) ?? '';
    this.#open.delete(list);
    await Promise.allSettled([client.srem(this.#binding, member), client.del(list)]);
  }
}

function answersIn(replies: readonly (Fields | null)[], ticket: string): Answer[] {
  return replies.flatMap((reply) => {
    if (asFields(reply?.headers)?.ticket !== ticket) return [];
    const body = asFields(bodyOf(reply));
    if (!body) throw new HivetopError('workers answer in their task_serializer, and only JSON is read');
    return Object.entries(body).map(([node, value]) => ({ node, value }));
  });
}
