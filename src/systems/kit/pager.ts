import type { BulkReads } from './bulk-reads.ts';

/** A page of this many bytes, or of a thousand small items, takes Redis about a millisecond. */
const pageBytes = 256 * 1024;
/** From this round trip on, pages are four times as large. */
const farMs = 10;
const growth = 16;
/** What the protocol adds to each item. */
const itemOverhead = 16;
const mostPagesAhead = 16;

/** `isFull`: it has as many items as were asked for, so more may follow. */
export type Page<Item> = { readonly items: readonly Item[]; readonly isFull: boolean };

/**
 * Sizes the pages of one collection, whose items' sizes cannot be known beforehand. Pages start small, and grow
 * while items stay light and the link keeps up. Keep it between reads, and it starts where it left off.
 */
export class Pager<Item> {
  #itemBytes: number;
  #ceiling: number;

  constructor(
    private readonly bulk: BulkReads,
    private readonly bytesOf: (item: Item) => number,
    /** The most items in a page. Give less where an item costs the server more than its bytes. */
    private readonly largest: number = 1000,
    /** The items in the first page. Give more where they are known to be small. */
    first = 2,
  ) {
    this.#ceiling = first;
    this.#itemBytes = Math.ceil(2048 / first);
  }

  /** How many items the next page asks for. */
  get size(): number {
    const { roundTripMs, windowBytes } = this.bulk;
    const fitting = Math.floor(Math.min(pageBytes * (roundTripMs > farMs ? 4 : 1), windowBytes) / this.#itemBytes);
    return Math.max(1, Math.min(fitting, this.#ceiling, this.largest));
  }

  /** Reads one page of at most `most` items. Several may be asked for at once: they wait for room on the link. */
  async read(fetch: (count: number) => Promise<readonly Item[]>, most: number = this.largest): Promise<Page<Item>> {
    const count = Math.min(this.size, most);
    let bytes = 0;
    const items = await this.bulk.run(
      count * this.#itemBytes,
      () => fetch(count),
      (reply) => {
        for (const item of reply) bytes += this.bytesOf(item) + itemOverhead;
        return bytes;
      },
    );
    if (items.length > 0) this.#itemBytes = Math.ceil(bytes / items.length);
    this.#ceiling = Math.max(this.#ceiling, growth * items.length);
    return { items, isFull: items.length >= count };
  }

  /**
   * Gives items 0 to `limit` - 1 in pages, in order, up to the first page that is short. `last` is included.
   * It reads as far ahead as the link has room, so a long round trip is paid once for many pages.
   */
  async *range(
    limit: number,
    fetch: (first: number, last: number) => Promise<readonly Item[]>,
  ): AsyncGenerator<readonly Item[]> {
    const ahead: Promise<Page<Item>>[] = [];
    for (let next = 0; ; ) {
      const room = this.size === this.#ceiling ? 1 : this.bulk.windowBytes / (this.size * this.#itemBytes);
      while (next < limit && ahead.length < Math.min(Math.max(1, Math.floor(room)), mostPagesAhead)) {
        const first = next;
        next = Math.min(limit, first + this.size);
        const page = this.read((count) => fetch(first, first + count - 1), next - first);
        // It may fail after the caller has stopped reading.
        page.catch(() => {});
        ahead.push(page);
      }
      const page = await ahead.shift();
      if (page?.items.length) yield page.items;
      if (!page?.isFull) return;
    }
  }
}
