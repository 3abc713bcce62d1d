import { formatBytes, formatDuration } from '../../../text/format.ts';
import { tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { Keyspace } from './keyspace.ts';
import { Payload } from './payload.ts';

/** With more queues than this they take turns, and each is read at least every `longestTurnMs`. */
const queuesPerSecond = 250;
const longestTurnMs = 10_000;
/** The oldest job has to be fetched whole for its age, so a large one is fetched less often. */
const largePayload = 250_000;
const longestRestMs = 60_000;
const keptPayload = 2000;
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

/** The next job of a queue. */
type Head = {
  readonly enqueuedAt: number | null;
  readonly remark?: string;
  /** Kept of a small one, to know it again without parsing. */
  readonly text: string | null;
  /** A large one is not fetched again before this. */
  readonly restUntil: number;
};

type Reading = Backlog & {
  readonly dueAt: number;
  /** When it was last seen empty, on the server's clock. */
  readonly emptyAt: number;
  readonly head?: Head;
};

function turnMsFor(queues: number): number {
  return queues > queuesPerSecond ? Math.min(longestTurnMs, (queues * 1000) / queuesPerSecond) : 0;
}

function parseHead(text: string): Head {
  const { enqueuedAt, fields } = new Payload(text);
  const remark = fields ? undefined : 'not JSON';
  if (text.length < largePayload)
    return { enqueuedAt, remark, text: text.length < keptPayload ? text : null, restUntil: 0 };
  const restUntil = performance.now() + Math.min(longestRestMs, (text.length * 1000) / largePayload);
  return { enqueuedAt, remark: remark ?? `${formatBytes(text.length)} in size`, text: null, restUntil };
}

/** The length and latency of each queue. */
export class Backlogs {
  readonly #readings = new Map<string, Reading>();
  #names: readonly string[] = [];

  constructor(private readonly space: Keyspace) {}

  /** Reads again those that it knows. */
  async refresh(): Promise<void> {
    const now = performance.now();
    const dueAt = now + turnMsFor(this.#readings.size);
    const reads: Promise<void>[] = [];
    for (const [name, last] of this.#readings) if (now >= last.dueAt) reads.push(this.#update(name, dueAt, last));
    await Promise.all(reads);
  }

  /** Reads those of `names` that are new to it, and forgets all others. */
  async of(names: readonly string[]): Promise<ReadonlyMap<string, Backlog>> {
    const readings = this.#readings;
    if (names === this.#names) return readings;
    const [now, turnMs] = [performance.now(), turnMsFor(names.length)];
    const fresh = names.filter((name) => !readings.has(name));
    // The first turns are staggered, so that the later ones are too.
    await Promise.all(fresh.map((name, at) => this.#update(name, now + (turnMs * (at + 1)) / fresh.length)));
    if (readings.size > names.length) {
      const kept = new Set(names);
      for (const name of readings.keys()) if (!kept.has(name)) readings.delete(name);
    }
    this.#names = names;
    return readings;
  }

  async #update(name: string, dueAt: number, last?: Reading): Promise<void> {
    this.#readings.set(name, await this.#read(name, last, dueAt));
  }

  async #read(name: string, last: Reading | undefined, dueAt: number): Promise<Reading> {
    const { client, link } = this.space;
    const key = this.space.key(`queue:${name}`);
    const askedAt = link.now();
    const emptyAt = last?.emptyAt ?? Number.NEGATIVE_INFINITY;
    let head = last?.head;
    const isResting = head !== undefined && performance.now() < head.restUntil;
    const readHead = (): Promise<string | null | Unreadable> => tryReply(client.lindex(key, -1));
    // A queue that had jobs most likely has them still, and asking at once saves a round trip.
    const [waiting, early] = await Promise.all([tryReply(client.llen(key)), head && !isResting ? readHead() : null]);
    if (waiting instanceof Unreadable)
      return { dueAt, emptyAt, waiting: null, oldestWaitSec: null, problem: waiting.reason };
    // Once the queue has shrunk, a large job has been taken.
    if (!head || !isResting || waiting < (last?.waiting ?? 0)) {
      const text = waiting === 0 ? null : (early ?? (await readHead()));
      if (text === null) return { dueAt, emptyAt: askedAt, waiting: 0, oldestWaitSec: 0 };
      if (text instanceof Unreadable)
        return { dueAt, emptyAt, waiting, oldestWaitSec: null, nextJob: `unknown: ${text.reason}` };
      if (text !== head?.text) head = parseHead(text);
    }
    // Whatever clock stamped it, no job has waited since before its queue was empty.
    const waitMs = head.enqueuedAt === null ? null : link.now() - Math.max(head.enqueuedAt, emptyAt);
    const isAhead = waitMs !== null && waitMs <= -clockSlackMs;
    const oldestWaitSec = waitMs === null || isAhead ? null : Math.max(0, waitMs) / 1000;
    const nextJob = isAhead ? `stamped by a clock that is ${formatDuration(-waitMs)} ahead` : head.remark;
    return { dueAt, emptyAt, waiting, oldestWaitSec, nextJob, head };
  }
}
