import { asName } from '../../../text/wire.ts';
import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import { type Page, Pager } from '../../kit/pager.ts';
import type { RedisLink } from '../../redis/reader.ts';
import { describeFailure } from './jobs.ts';

export type QueueEvent = {
  readonly id: string;
  /** On the server's clock. */
  readonly at: number;
  readonly name: string;
  readonly jobId: string;
  /** Only an `added` event has it. */
  readonly jobName: string | null;
  /** The state that the job left. */
  readonly prev: string;
  readonly reason: string | null;
};

/** Newest first. `complete` is false when the read stopped before the oldest entry that was asked for. */
type Events = { readonly events: readonly QueueEvent[]; readonly complete: boolean };

type Entry = [id: string, fields: string[]];

/** What several reads may take together, in entries, in bytes and in time. Each still gets its first page. */
export type Budget = { entries: number; bytes: number; readonly until: number };

export function budgetOf(entries: number, ms: number = 2000): Budget {
  return { entries, bytes: Number.POSITIVE_INFINITY, until: performance.now() + ms };
}

export function isSpent({ entries, bytes, until }: Budget): boolean {
  return entries <= 0 || bytes <= 0 || performance.now() > until;
}

/** Clocks that differ by less than this are taken to agree. */
export const clockSlackMs = 3000;

export function parseEvent(id: string, fields: readonly string[]): QueueEvent {
  const value = (name: string): string | undefined => {
    for (let at = 0; at < fields.length; at += 2) if (fields[at] === name) return fields[at + 1];
    return undefined;
  };
  const [name = '', reason] = [value('event'), value('failedReason')];
  return {
    id,
    at: Number.parseInt(id, 10),
    name,
    jobId: value('jobId') ?? '',
    jobName: name === 'added' ? (asName(value('name')) ?? '(no name)') : null,
    prev: value('prev') ?? '',
    reason: reason === undefined ? null : describeFailure(Buffer.byteLength(reason), reason),
  };
}

function bytesOf([, fields]: Entry): number {
  return fields.reduce((sum, { length }) => sum + length + 8, 16);
}

/** Redis has exclusive ranges only from 6.2 on. */
function idBefore(id: string): string {
  const [ms = 0n, sequence = 0n] = id.split('-').map(BigInt);
  return sequence === 0n ? `${ms - 1n}` : `${ms}-${sequence - 1n}`;
}

/** A queue's event stream, read from its newest entry back. */
export class EventStream {
  /** Entries carry whole return values, so their size is not known beforehand. */
  readonly #pager: Pager<Entry>;

  constructor(
    private readonly link: Pick<RedisLink, 'client' | 'bulk'>,
    readonly key: string,
  ) {
    this.#pager = new Pager(link.bulk, bytesOf, 2000);
  }

  /** The time of the first entry between two times. */
  async firstBetween(from: number | '-', to: number | '+'): Promise<number | null> {
    const [entry] = known(await tryReply(this.link.client.xrange(this.key, from, to, 'COUNT', 1))) ?? [];
    return entry ? Number.parseInt(entry[0], 10) : null;
  }

  /**
   * Reads back to the entry `oldest`, until the budget is spent or `isEnough` says so of a page.
   * `expected` sizes the first page, so that many small reads fit on the link at once.
   */
  async readBack(
    oldest: string,
    budget: Budget,
    expected: number,
    isEnough?: (page: readonly QueueEvent[], total: number) => boolean,
  ): Promise<Events | Unreadable> {
    const events: QueueEvent[] = [];
    for (let from = '+'; ; ) {
      let isCut = false;
      const fetch = async (count: number): Promise<Entry[]> => {
        // A page may have waited long for room on the link.
        isCut = events.length > 0 && isSpent(budget);
        return isCut ? [] : this.link.client.xrevrange(this.key, from, oldest, 'COUNT', count);
      };
      const reply: Page<Entry> | Unreadable = await tryReply(
        this.#pager.read(fetch, Math.max(expected, Math.min(32 * events.length, Math.ceil(budget.entries)))),
      );
      if (reply instanceof Unreadable) return reply;
      const page = reply.items.map(([id, fields]) => parseEvent(id, fields));
      const last = page.at(-1);
      if (!last) return { events, complete: !isCut };
      events.push(...page);
      budget.entries -= page.length;
      if (Number.isFinite(budget.bytes)) for (const entry of reply.items) budget.bytes -= bytesOf(entry);
      const complete = !reply.isFull || last.id === oldest;
      if (isEnough?.(page, events.length) || complete) return { events, complete };
      from = idBefore(last.id);
    }
  }

  /** When each job last had the event, on the server's clock, looking at most about `reach` entries back. */
  async timesOf(name: string, jobIds: readonly string[], budget: Budget, reach: number): Promise<Map<string, number>> {
    const times = new Map<string, number>();
    if (jobIds.length === 0 || isSpent(budget)) return times;
    const wanted = new Set(jobIds);
    await this.readBack('-', budget, 32, (page, total) => {
      for (const event of page) if (event.name === name && wanted.delete(event.jobId)) times.set(event.jobId, event.at);
      return wanted.size === 0 || total >= reach;
    });
    return times;
  }
}
