import { parsePayload } from '../../../protocols/laravel/payload.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { NextJob } from '../../kit/oldest-wait.ts';
import type { RedisLink } from '../../redis/reader.ts';

/** Times that are this close agree: `createdAt` has whole seconds, and comes from another clock. */
const slackMs = 10_000;
/** A job that has been first for this long says more by that than by an upper bound. */
const stuckMs = 30_000;

/** When it was first ready. Null for one that has been tried, since it came back at a time that nothing records. */
function readyAt(text: string): number | null {
  const payload = parsePayload(text);
  return payload?.createdAt && !payload.attempts ? payload.createdAt + payload.delayMs : null;
}

/**
 * Finds since when a queue's next job has waited, on the server's clock. Its `createdAt` may be days too early, as
 * `queue:retry` pushes a failed job again unchanged. So an old one is believed only where the queue bears it out.
 */
export class NextJobReader {
  readonly #watchedSince: number;
  /** The list is first in, first out, so no job joined it before an earlier one was ready. */
  #earliest = 0;
  #last: { readonly key: string; readonly seenAt: number; readonly job: NextJob } | undefined;

  constructor(
    private readonly link: RedisLink,
    private readonly list: string,
  ) {
    this.#watchedSince = link.now();
  }

  async read(waiting: number, isServed: boolean): Promise<NextJob> {
    const [text, now] = [await this.#payloadAt(0), this.link.now()];
    const [stamped, bytes] = [readyAt(text), text.length];
    if (stamped === null || stamped > now) return { readySince: stamped, bytes };
    this.#earliest = Math.max(this.#earliest, stamped);
    if (this.#earliest > this.#watchedSince - slackMs) return { readySince: this.#earliest, bytes };
    const key = text.slice(0, 200) + stamped;
    if (this.#last?.key !== key) this.#last = { key, seenAt: now, job: await this.#judge(waiting, isServed, now) };
    const { seenAt, job } = this.#last;
    const isStuck = job.bound === 'atMost' && now - seenAt > stuckMs;
    return isStuck
      ? { readySince: seenAt, bound: 'atLeast', bytes }
      : { ...job, bytes: Math.max(bytes, job.bytes ?? 0) };
  }

  async #judge(waiting: number, isServed: boolean, now: number): Promise<NextJob> {
    const first = this.#earliest;
    // Every push and pop touches `notify`.
    const [idleSec, ...texts] = await Promise.all([
      tryReply(this.link.client.object('IDLETIME', `${this.list}:notify`) as Promise<number | null>),
      this.#payloadAt(Math.floor(waiting / 2)),
      this.#payloadAt(-1),
    ]);
    const bytes = texts.join('').length;
    if (idleSec instanceof Unreadable) return { readySince: first, bound: 'atMost', bytes };
    // Without `notify`, `queue:retry` has pushed nothing.
    const touchedAt = idleSec === null ? first : now - idleSec * 1000;
    if (now - touchedAt >= 0.9 * (now - first) - 2000) return { readySince: first, bytes };
    const [middle, last] = texts.map((text) => readyAt(text) ?? now) as [number, number];
    // An old job was pushed lately, or a worker has just taken one.
    const endsOld = last < touchedAt - slackMs;
    if (middle < first - slackMs || (endsOld && !isServed)) return { readySince: touchedAt, bound: 'atLeast', bytes };
    // Jobs that go from old to new by degrees are a backlog. Retried ones stand apart from those behind them.
    const middleShare = (now - middle) / (now - first);
    return {
      readySince: first,
      bound: !endsOld && middleShare > 0.2 && middleShare < 0.8 ? undefined : 'atMost',
      bytes,
    };
  }

  async #payloadAt(index: number): Promise<string> {
    return known(await tryReply(this.link.client.lindex(this.list, index))) ?? '';
  }
}
