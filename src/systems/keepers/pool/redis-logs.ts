import type { LogEntry } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { decodeBatch, type LogBatch } from '../../../protocols/pool/log-batch.ts';
import { maxRedisBytes } from '../../../protocols/pool/protocol.ts';
import { plural } from '../../../text/format.ts';
import { parseFields } from '../../../text/wire.ts';
import { sleep } from '../../../time.ts';
import type { RedisLink } from '../../redis/reader.ts';

type Item = readonly [id: Buffer, fields: Buffer[]];

/** A page is under 2 MB of ordinary lines. */
const pageItems = 100;
const pageBytes = 1_000_000;
const mostPageItems = 2000;
/** The pauses between two reads. Each read that brings entries costs the screen a frame. */
const quietMs = 1000;
const activeMs = 500;
const minute = 60_000;
const maxPools = 10_000;

/** Reads the stream that all pools of a database log to. */
export class PoolLogs {
  /** For each pool, the number of the entry that should come next. */
  readonly #expected = new Map<string, number>();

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
    let newest: string | undefined;
    let oldest = '+';
    let count = Math.min(pageItems, history + 1);
    for (let entries = 0, more = true; more && entries < history; ) {
      const page = await this.link.client.xrevrangeBuffer(this.key, oldest, '-', 'COUNT', count);
      for (const batch of this.#decodePage(page.filter(([id]) => id.toString() !== oldest))) {
        batches.push(batch);
        entries += batch.entries.length;
      }
      newest ??= page[0]?.[0].toString();
      oldest = page.at(-1)?.[0].toString() ?? oldest;
      more = page.length === count;
      // Quiet pools write small items, and many of those fit a page.
      const bytes = page.reduce((sum, [, fields]) => sum + (fields[1]?.length ?? 0), 1);
      count = Math.min(mostPageItems, history + 1, 2 + Math.floor((pageBytes * page.length) / bytes));
    }
    const entries = batches.reverse().flatMap((batch) => this.#fresh(batch, false));
    // A failed read means a lost link, which the next poll finds too.
    if (live) this.#follow(newest ?? '0', live).catch(() => {});
    return entries.slice(Math.max(0, entries.length - history));
  }

  async #follow(after: string, live: (entry: LogEntry) => void): Promise<void> {
    for (let last = after; !this.closed.aborted; ) {
      const items = (await this.link.client.xreadBuffer('COUNT', pageItems, 'STREAMS', this.key, last))?.[0]?.[1] ?? [];
      for (const batch of this.#decodePage(items)) for (const entry of this.#fresh(batch, true)) live(entry);
      last = items.at(-1)?.[0].toString() ?? last;
      if (items.length < pageItems) await sleep(items.length === 0 ? quietMs : activeMs, this.closed);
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
      this.request.notice(`missed ${missed} of ${entries[0]?.pool ?? entries[0]?.service} on ${entries[0]?.host}`);
    }
    return first < expected ? entries.slice(expected - first) : entries;
  }
}
