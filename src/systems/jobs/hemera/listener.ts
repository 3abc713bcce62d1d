import type { Msg, NatsConnection, Subscription } from '@nats-io/transport-node';
import { describeError } from '../../../errors.ts';
import { RateMeter } from '../../../rate-meter.ts';
import { parseFields } from '../../../text/wire.ts';

export type Traffic = {
  readonly errorsPerSec: number | null;
  readonly meanMs: number | null;
  /** Requests that had no reply in time, since listening began. */
  readonly unanswered: number;
  /** Some lately had none, and may yet have failed. */
  readonly isPartial: boolean;
};

export const replyWaitMs = 10_000;
const maxPending = 100_000;

class TopicCounter {
  replies = 0;
  errors = 0;
  latencyMs = 0;
  unanswered = 0;
  unansweredAt = Number.NEGATIVE_INFINITY;
  /** When a request last went unjudged: its reply was not JSON, went where we do not listen, or was one too many. */
  missedAt = Number.NEGATIVE_INFINITY;
  readonly #meters = [new RateMeter(), new RateMeter(), new RateMeter()] as const;

  read(): Traffic {
    const now = performance.now();
    const replies = this.#meters[0].add(this.replies, now);
    const errors = this.#meters[1].add(this.errors, now);
    const latencyMs = this.#meters[2].add(this.latencyMs, now);
    return {
      errorsPerSec: now - this.missedAt < replyWaitMs ? null : errors,
      meanMs: replies && latencyMs !== null ? latencyMs / replies : null,
      unanswered: this.unanswered,
      isPartial: now - this.unansweredAt < replyWaitMs,
    };
  }
}

/** Copies requests and replies, and pairs them by reply subject. It never joins a queue group or answers. */
export class Listener {
  /** Why nothing can be heard. */
  problem: string | null = null;
  readonly #topics = new Map<string, { readonly subscription: Subscription; readonly counter: TopicCounter }>();
  readonly #pending = new Map<string, { readonly counter: TopicCounter; readonly at: number }>();

  constructor(private readonly link: NatsConnection) {
    this.#subscribe('_INBOX.>', (reply) => this.#onReply(reply));
  }

  /** A topic that nobody serves is let go, so that its callers get "no responders" again and do not wait. */
  read(served: ReadonlySet<string>): Map<string, Traffic> {
    for (const [topic, { subscription }] of this.#topics) {
      if (served.has(topic)) continue;
      subscription.unsubscribe();
      this.#topics.delete(topic);
    }
    for (const topic of served) {
      if (this.#topics.has(topic)) continue;
      const counter = new TopicCounter();
      this.#topics.set(topic, {
        counter,
        subscription: this.#subscribe(topic, (request) => this.#onRequest(request, counter)),
      });
    }
    const overdue = performance.now() - replyWaitMs;
    for (const [subject, { counter, at }] of this.#pending) {
      if (at > overdue) break;
      counter.unanswered++;
      counter.unansweredAt = performance.now();
      this.#pending.delete(subject);
    }
    return new Map(this.problem ? [] : [...this.#topics].map(([topic, { counter }]) => [topic, counter.read()]));
  }

  #subscribe(subject: string, take: (message: Msg) => void): Subscription {
    return this.link.subscribe(subject, {
      callback: (error, message) => {
        if (error) this.problem = describeError(error);
        else take(message);
      },
    });
  }

  #onRequest({ reply }: Msg, counter: TopicCounter): void {
    if (!reply) return;
    if (reply.startsWith('_INBOX.') && this.#pending.size < maxPending)
      this.#pending.set(reply, { counter, at: performance.now() });
    else counter.missedAt = performance.now();
  }

  #onReply(reply: Msg): void {
    const request = this.#pending.get(reply.subject);
    if (!request) return;
    this.#pending.delete(reply.subject);
    const { counter, at } = request;
    counter.replies++;
    counter.latencyMs += performance.now() - at;
    const fields = parseFields(reply.string());
    if (!fields) counter.missedAt = performance.now();
    else if (fields.error) counter.errors++;
  }
}
