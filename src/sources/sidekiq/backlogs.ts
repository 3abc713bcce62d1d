import { formatBytes, formatDuration } from '../../text/format.ts';
import { tryReply, Unreadable } from '../redis/replies.ts';
import type { Keyspace } from './keyspace.ts';
import { Payload } from './payload.ts';

/** With more queues than this they take turns, and each is read at least every `longestTurnMs`. */
const queuesPerSecond = 250;
const longestTurnMs = 10_000;
/** The oldest job has to be fetched whole for its age, so a large one is fetched less often. */
const largePayload = 250_000;
const longestRestMs = 60_000;
/** A job from further in the future than this was stamped by a wrong clock. */
const clockSlackMs = 60_000;

/** What waits in one queue. */
export type Backlog = {
  readonly waiting: number | null;
  readonly oldestWaitSec: number | null;
  /** Why the queue cannot be read. */
  readonly problem?: string;
  /** What is remarkable about its next job. */
  readonly nextJob?: string;
};

type Reading = Backlog & {
  readonly dueAt: number;
  /** Kept while the next job is too large to fetch again. */
  readonly large?: { readonly enqueuedAt: number | null; readonly untilAt: number };
};

/** The length and latency of each queue. */
export class Backlogs {
  #readings = new Map<string, Reading>();

  constructor(private readonly space: Keyspace) {}

  async read(names: readonly string[]): Promise<ReadonlyMap<string, Backlog>> {
    const now = performance.now();
    const turnMs =
      names.length > queuesPerSecond ? Math.min(longestTurnMs, (names.length * 1000) / queuesPerSecond) : 0;
    const readings = new Map<string, Reading>();
    const reads: Promise<unknown>[] = [];
    names.forEach((name, at) => {
      const last = this.#readings.get(name);
      // The first turns are staggered, so that the later ones are too.
      const dueAt = now + turnMs * (last ? 1 : (at + 1) / names.length);
      if (last && now < last.dueAt) readings.set(name, last);
      else reads.push(this.#read(name, last, dueAt).then((reading) => readings.set(name, reading)));
    });
    await Promise.all(reads);
    this.#readings = readings;
    return readings;
  }

  async #read(name: string, last: Reading | undefined, dueAt: number): Promise<Reading> {
    const { client } = this.space;
    const key = this.space.key(`queue:${name}`);
    const waiting = await tryReply(client.llen(key));
    if (waiting instanceof Unreadable) return { dueAt, waiting: null, oldestWaitSec: null, problem: waiting.reason };
    if (waiting === 0) return { dueAt, waiting, oldestWaitSec: 0 };
    if (last?.large && performance.now() < last.large.untilAt) {
      // Once the queue has shrunk, the large job has been taken.
      if (waiting >= (last.waiting ?? 0)) return { ...last, ...this.#wait(last.large.enqueuedAt), dueAt, waiting };
    }
    const oldest = await tryReply(client.lindex(key, -1));
    if (oldest instanceof Unreadable)
      return { dueAt, waiting, oldestWaitSec: null, nextJob: `unknown: ${oldest.reason}` };
    if (oldest === null) return { dueAt, waiting: 0, oldestWaitSec: 0 };
    const { enqueuedAt, fields } = new Payload(oldest);
    const reading = { dueAt, waiting, nextJob: fields ? undefined : 'not JSON', ...this.#wait(enqueuedAt) };
    if (oldest.length < largePayload) return reading;
    const untilAt = performance.now() + Math.min(longestRestMs, (oldest.length * 1000) / largePayload);
    return {
      ...reading,
      nextJob: reading.nextJob ?? `${formatBytes(oldest.length)} in size`,
      large: { enqueuedAt, untilAt },
    };
  }

  #wait(enqueuedAt: number | null): Pick<Backlog, 'oldestWaitSec' | 'nextJob'> {
    if (enqueuedAt === null) return { oldestWaitSec: null };
    const waitMs = this.space.link.now() - enqueuedAt;
    if (waitMs > -clockSlackMs) return { oldestWaitSec: Math.max(0, waitMs) / 1000 };
    return { oldestWaitSec: null, nextJob: `stamped by a clock that is ${formatDuration(-waitMs)} ahead` };
  }
}
