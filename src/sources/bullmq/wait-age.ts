import { asAmount, parseFields } from '../../text/wire.ts';
import type { RedisLink } from '../redis/reader.ts';
import { known, tryReply } from '../redis/replies.ts';
import type { Counts } from './counts.ts';
import type { QueueKeys } from './keys.ts';
import { type Budget, clockSlackMs, type EventStream, isSpent } from './stream.ts';

/**
 * Finds since when a queue's oldest job has been ready to run, on the server's clock. A job's own `timestamp`
 * is its creation, on the producer's clock: too early for one that was delayed or retried, and off when that
 * clock is. Its `waiting` event is right in every case, but costs a search and is soon trimmed.
 */
export class WaitAge {
  /** By job and attempt. */
  #found = new Map<string, number | null>();

  constructor(
    private readonly link: RedisLink,
    private readonly keys: QueueKeys,
    private readonly stream: EventStream,
  ) {}

  async readSince({ heads, waiting }: Counts, maxEvents: number, budget: Budget): Promise<number | null> {
    const before = this.#found;
    this.#found = new Map();
    // Each job behind the first wrote an event of its own.
    const inReach = (waiting ?? 0) <= maxEvents;
    const times = await Promise.all(heads.map((id) => this.#readySince(id, before, inReach ? budget : null)));
    const since = Math.min(...times.filter((time) => time !== null));
    return since < this.link.now() + clockSlackMs ? since : null;
  }

  async #readySince(id: string, before: Map<string, number | null>, budget: Budget | null): Promise<number | null> {
    const fields = ['timestamp', 'ats', 'processedOn', 'opts'];
    const [created, starts, startedOn, options] =
      known(await tryReply(this.link.client.hmget(this.keys.base + id, ...fields))) ?? [];
    const createdAt = asAmount(created);
    if (createdAt === null) return null;
    const attempt = `${id} ${created} ${starts}`;
    let since = before.get(attempt);
    if (since === undefined) {
      const delayMs = asAmount(parseFields(options ?? '')?.delay) ?? 0;
      const isPlain = !starts && delayMs === 0;
      // A retry by hand clears `processedOn`, and leaves no time at all.
      since = starts ? asAmount(startedOn) : createdAt + delayMs;
      if (budget && !(isPlain && (await this.#fitsStream(id, createdAt)))) {
        if (isSpent(budget)) return isPlain ? since : null;
        since = (await this.stream.timesOf('waiting', [id], budget, Number.POSITIVE_INFINITY)).get(id) ?? since;
      }
    }
    this.#found.set(attempt, since);
    return since;
  }

  /** The server saw activity at that time, and the job did not wait for children. */
  async #fitsStream(id: string, createdAt: number): Promise<boolean> {
    const at = Math.floor(createdAt);
    if (!Number.isSafeInteger(at) || at < clockSlackMs) return false;
    const [seen, children] = await Promise.all([
      this.stream.hasBetween(at - clockSlackMs, at + clockSlackMs),
      tryReply(this.link.client.exists(`${this.keys.base}${id}:processed`)),
    ]);
    return seen && !known(children);
  }
}
