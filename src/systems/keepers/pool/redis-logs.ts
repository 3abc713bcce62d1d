import type { LogEntry } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { decodeBatch, type LogBatch } from '../../../protocols/pool/log-batch.ts';
import { maxRedisBytes } from '../../../protocols/pool/protocol.ts';
import { plural } from '../../../text/format.ts';
import { parseFields } from '../../../text/wire.ts';
import { sleep } from '../../../time.ts';
import { Pager } from '../../kit/pager.ts';
import type { RedisLink } from '../../redis/reader.ts';

type Item = readonly [id: Buffer, fields: Buffer[]];

/** The most items in a page. An item is about 16 kB at most, and those of a quiet pool are far smaller. */
const pageItems = { live: 100, history: 2000 };
/** Entries are skipped when the live stream is this far behind, or when its history has held it up this long. */
const longestLagMs = 4000;
/** A link that carries less than this in a fifth of a second is a thin one. */
const thinWindowBytes = 256 * 1024;
/** The pauses between two reads. Each read that brings entries costs the screen a frame. */
const quietMs = 1000;
const activeMs = 500;
const minute = 60_000;
const maxPools = 10_000;

/** The highest stream id below this one. Redis before 6.2 has no exclusive ranges. */
function idBefore(id: string): string {
  const [time = 0, serial = 0] = id.split('-').map(Number);
  return serial > 0 ? `${time}-${serial - 1}` : `${time - 1}-${2n ** 64n - 1n}`;
}

/** Reads the stream that all pools of a database log to. */
export class PoolLogs {
  /** For each pool, the number of the entry that should come next. */
  readonly #expected = new Map<string, number>();
  #hasSkipped = false;

  constructor(
    private readonly link: RedisLink,
    private readonly key: string,
    private readonly request: LogRequest,
    private readonly closed: AbortSignal,
  ) {}

  /** Gives the history, and follows from its end. */
  async start(): Promise<LogEntry[]> {
    const { history, live } = this.request;
    const batches: LogBatch[] = [];
    const pager = this.#pager(pageItems.history);
    const began = performance.now();
    let newest: string | undefined;
    for (let entries = 0, from = '+', more = true; more && entries < history; ) {
      const page = await pager.read(
        (count) => this.link.client.xrevrangeBuffer(this.key, from, '-', 'COUNT', count),
        history - entries,
      );
      for (const batch of this.#decodePage(page.items)) {
        batches.push(batch);
        entries += batch.entries.length;
      }
      newest ??= page.items[0]?.[0].toString();
      from = idBefore(page.items.at(-1)?.[0].toString() ?? '');
      more = page.isFull;
      if (more && live && entries < history && this.#isThin && performance.now() - began > longestLagMs) {
        this.request.notice('skipped the older entries of the pools, as the link is slow');
        break;
      }
    }
    if (history === 0) newest = await this.#newestId();
    const entries = batches.reverse().flatMap((batch) => this.#fresh(batch, false));
    // A failed read means a lost link, which the next poll finds too.
    if (live) this.#follow(newest ?? '0', live).catch(() => {});
    return entries.slice(Math.max(0, entries.length - history));
  }

  get #isThin(): boolean {
    return this.link.bulk.windowBytes < thinWindowBytes;
  }

  #pager(largest: number): Pager<Item> {
    return new Pager(this.link.bulk, ([, fields]) => fields[1]?.length ?? 0, largest);
  }

  async #newestId(): Promise<string | undefined> {
    return (await this.link.client.xrevrange(this.key, '+', '-', 'COUNT', 1))[0]?.[0];
  }

  async #follow(after: string, live: (entry: LogEntry) => void): Promise<void> {
    const { client, clock } = this.link;
    const pager = this.#pager(pageItems.live);
    for (let last = after; !this.closed.aborted; ) {
      const { items, isFull } = await pager.read(
        async (count) => (await client.xreadBuffer('COUNT', count, 'STREAMS', this.key, last))?.[0]?.[1] ?? [],
      );
      for (const batch of this.#decodePage(items)) for (const entry of this.#fresh(batch, true)) live(entry);
      last = items.at(-1)?.[0].toString() ?? last;
      if (!isFull) await sleep(items.length === 0 ? quietMs : activeMs, this.closed);
      else if (this.#isThin && clock.now() - Number.parseInt(last, 10) > longestLagMs) {
        // The newest item is read, so that its numbers say how much was skipped.
        const newest = await this.#newestId();
        if (!newest || newest === last) continue;
        last = idBefore(newest);
        this.#hasSkipped = true;
      }
    }
  }

  #decodePage(items: readonly Item[]): LogBatch[] {
    const batches = items.map((item) => this.#decode(item)).filter((batch) => batch !== null);
    const skipped = items.length - batches.length;
    if (skipped > 0) this.request.notice(`skipped ${plural(skipped, 'item')} of ${this.key} as malformed or too large`);
    return batches;
  }

  /** A pool's clock is put right in whole minutes, so that an entry has the same time whenever it is read. */
  #decode([id, [, json]]: Item): LogBatch | null {
    const batch = json && json.length <= maxRedisBytes && decodeBatch(parseFields(json.toString()));
    if (!batch) return null;
    const addedAt = Number.parseInt(id.toString(), 10) + (Date.now() - this.link.now());
    const skewMs = Math.round((addedAt - (batch.time ?? addedAt)) / minute) * minute;
    if (skewMs === 0) return batch;
    return { ...batch, entries: batch.entries.map((entry) => ({ ...entry, time: entry.time + skewMs })) };
  }

  /** A pool sends again what it cannot be sure has arrived. Its numbers show that, and also a gap. */
  #fresh({ id, first, entries }: LogBatch, isLive: boolean): readonly LogEntry[] {
    if (id === null || first === null) return entries;
    const expected = this.#expected.get(id) ?? first;
    if (this.#expected.size > maxPools) this.#expected.clear();
    this.#expected.set(id, Math.max(expected, first + entries.length));
    if (first > expected && isLive) {
      const missed = plural(first - expected, 'entry', 'entries');
      const cause = this.#isThin && this.#hasSkipped ? ', as the link is slow' : '';
      this.request.notice(
        `missed ${missed} of ${entries[0]?.pool ?? entries[0]?.service} on ${entries[0]?.host}${cause}`,
      );
    }
    return first < expected ? entries.slice(expected - first) : entries;
  }
}
