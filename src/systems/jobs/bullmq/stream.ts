import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { describeFailure } from './jobs.ts';

export type QueueEvent = {
  readonly id: string;
  /** On the server's clock. */
  readonly at: number;
  readonly name: string;
  readonly jobId: string;
  /** The state that the job left. */
  readonly prev: string;
  readonly reason: string | null;
};

/** Newest first. `complete` is false when the read stopped before the oldest entry that was asked for. */
type Stretch = { readonly events: readonly QueueEvent[]; readonly complete: boolean };

/** What several reads may take in together. Each still gets its first page. */
export type Budget = { entries: number; bytes: number };

export function budgetOf(entries: number): Budget {
  return { entries, bytes: entries * 1024 };
}

export function isSpent({ entries, bytes }: Budget): boolean {
  return entries <= 0 || bytes <= 0;
}

/** Clocks that differ by less than this are taken to agree. */
export const clockSlackMs = 3000;

const largestPage = 1000;
const pageBytes = 1024 * 1024;

export function parseEvent(id: string, fields: readonly string[]): QueueEvent {
  const value = (name: string): string | undefined => {
    for (let at = 0; at < fields.length; at += 2) if (fields[at] === name) return fields[at + 1];
    return undefined;
  };
  const reason = value('failedReason');
  return {
    id,
    at: Number.parseInt(id, 10),
    name: value('event') ?? '',
    jobId: value('jobId') ?? '',
    prev: value('prev') ?? '',
    reason: reason === undefined ? null : describeFailure(Buffer.byteLength(reason), reason),
  };
}

/** The id next to `id`. Redis has exclusive ranges only from 6.2 on. */
export function adjacentId(id: string, step: 1 | -1): string {
  const [ms = 0n, sequence = 0n] = id.split('-').map(BigInt);
  return sequence === 0n && step < 0 ? `${ms - 1n}` : `${ms}-${sequence + BigInt(step)}`;
}

/** A queue's event stream, read from its newest entry back. */
export class EventStream {
  /** Entries carry whole return values, so pages start small and grow only while entries stay light. */
  #pageSize = 16;

  constructor(
    private readonly client: RedisLink['client'],
    readonly key: string,
  ) {}

  async newest(): Promise<QueueEvent | null | Unreadable> {
    const page = await tryReply(this.client.xrevrange(this.key, '+', '-', 'COUNT', 1));
    if (page instanceof Unreadable) return page;
    return page[0] ? parseEvent(...page[0]) : null;
  }

  /** Whether an entry lies between two ids or times. */
  async hasBetween(first: string | number, last: string | number): Promise<boolean> {
    return Boolean(known(await tryReply(this.client.xrange(this.key, first, last, 'COUNT', 1)))?.length);
  }

  /** Reads back to `oldest`, until the budget is spent or `isEnough` says so of a page. */
  async readBack(
    oldest: string,
    budget: Budget,
    isEnough?: (page: readonly QueueEvent[], total: number) => boolean,
  ): Promise<Stretch | Unreadable> {
    const events: QueueEvent[] = [];
    for (let from = '+'; ; ) {
      const count = this.#pageSize;
      const entries = await tryReply(this.client.xrevrange(this.key, from, oldest, 'COUNT', count));
      if (entries instanceof Unreadable) return entries;
      const page = entries.map(([id, fields]) => parseEvent(id, fields));
      const last = page.at(-1);
      if (!last) return { events, complete: true };
      events.push(...page);
      let bytes = 1;
      for (const [, fields] of entries) for (const field of fields) bytes += field.length;
      budget.entries -= page.length;
      budget.bytes -= bytes;
      const fitting = Math.max(4, Math.floor((pageBytes * page.length) / bytes));
      this.#pageSize = Math.min(fitting, largestPage, page.length === count ? count * 8 : count);
      const enough = isEnough?.(page, events.length);
      const complete = page.length < count;
      if (complete || enough || isSpent(budget)) return { events, complete };
      from = adjacentId(last.id, -1);
    }
  }

  /** When each job last had the event, on the server's clock, looking at most about `reach` entries back. */
  async timesOf(name: string, jobIds: readonly string[], budget: Budget, reach: number): Promise<Map<string, number>> {
    const times = new Map<string, number>();
    if (jobIds.length === 0 || isSpent(budget)) return times;
    const wanted = new Set(jobIds);
    await this.readBack('-', budget, (page, total) => {
      for (const event of page) if (event.name === name && wanted.delete(event.jobId)) times.set(event.jobId, event.at);
      return wanted.size === 0 || total >= reach;
    });
    return times;
  }
}
