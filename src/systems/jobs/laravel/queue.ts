import type { QueueObservation } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount } from '../../../text/format.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { readStored } from './jobs.ts';
import type { QueueKeys } from './keys.ts';
import { parsePayload } from './payload.ts';

/** Sidekiq, BullMQ and others can have "queues:" in a key too. Only Laravel has the `notify` list, or its payloads. */
export async function isLaravelQueue(client: RedisLink['client'], { list }: QueueKeys): Promise<boolean> {
  if (known(await tryReply(client.llen(`${list}:notify`)))) return true;
  const firsts = (['ready', 'delayed', 'reserved'] as const).map((state) =>
    tryReply(readStored(client, list, state, 1, ({ member }) => parsePayload(member) !== null)),
  );
  return (await Promise.all(firsts)).some((jobs) => known(jobs)?.items[0]);
}

/** A payload must be read whole for its age. After one that is large, or has none, the next waits this long. */
const restMs = 30_000;
const largePayload = 256 * 1024;
/** A job from further in the future than this shows that the application's clock is off. */
const clockSlackMs = 3000;

export class WatchedQueue {
  #readAgeAt = 0;
  /** When it was last seen empty, on the server's clock. */
  #emptyAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly link: RedisLink,
    readonly keys: QueueKeys,
  ) {}

  async read(name: string): Promise<QueueObservation> {
    const { client } = this.link;
    const { list, prefix } = this.keys;
    const problems: string[] = [];
    const size = async (part: string, command: Promise<number>): Promise<number | null> => {
      const reply = await tryReply(command);
      if (reply instanceof Unreadable) problems.push(`cannot read its ${part} jobs: ${reply.reason}`);
      return known(reply);
    };
    const askedAt = this.link.now();
    const [waiting, delayed, active] = await Promise.all([
      size('ready', client.llen(list)),
      size('delayed', client.zcard(`${list}:delayed`)),
      size('reserved', client.zcard(`${list}:reserved`)),
    ]);
    if (waiting === 0) this.#emptyAt = askedAt;
    // Only a worker moves these back to the list, so they pile up when there is none.
    const overdue = async (part: string, total: number | null): Promise<string> =>
      formatCount(total && known(await tryReply(client.zcount(`${list}:${part}`, '-inf', this.link.now() / 1000))));
    const [due, expired, oldestWaitSec] = await Promise.all([
      overdue('delayed', delayed),
      overdue('reserved', active),
      waiting && this.#readAge(),
    ]);
    return {
      id: list,
      name,
      waiting,
      active,
      delayed,
      failed: null,
      oldestWaitSec,
      paused: null,
      jobsPerSec: null,
      errorsPerSec: null,
      consumers: null,
      ...(problems.length > 0 && { problem: problems.join('; ') }),
      facts: { Prefix: cleanName(prefix) || '(none)', 'Delayed and due': due, 'Reservations expired': expired },
    };
  }

  async #readAge(): Promise<number | null> {
    if (performance.now() < this.#readAgeAt) return null;
    const text = known(await tryReply(this.link.client.lindex(this.keys.list, 0))) ?? '';
    const payload = parsePayload(text);
    if (payload?.createdAt === null || text.length > largePayload) this.#readAgeAt = performance.now() + restMs;
    // A job that has been tried came back at a time that nothing records.
    if (!payload?.createdAt || payload.attempts) return null;
    // Whatever clock stamped it, no job has waited since before its queue was empty.
    const waitedMs = this.link.now() - Math.max(payload.createdAt + payload.delayMs, this.#emptyAt);
    return waitedMs < -clockSlackMs ? null : Math.max(0, waitedMs) / 1000;
  }
}
