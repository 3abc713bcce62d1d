import type { Redis } from 'ioredis';
import { sleep } from '../../time.ts';
import { known, tryReply, Unreadable } from '../../transports/redis/replies.ts';
import type { BulkReads } from '../kit/bulk-reads.ts';

/** This many keys take the server about 2 ms. */
const pageKeys = 3000;
/** On a far server, one more cursor runs for each this much of the round trip. */
const msPerCursor = 8;
const mostCursors = 32;

const reverseBits = (value: bigint): bigint =>
  BigInt(`0b${[...value.toString(2).padStart(32, '0')].reverse().join('')}`);

/** Redis counts a cursor up from its highest bit, so reversed it says how far the walk has come, from 0 to 1. */
function positionOf(cursor: string): number {
  if (cursor === '0') return 1;
  return /^\d{1,9}$/.test(cursor) ? Number(reverseBits(BigInt(cursor))) / 2 ** 32 : Number.NaN;
}

const cursorAt = (position: number): string => String(reverseBits(BigInt(Math.floor(position * 2 ** 32))));

/** One walk over the key names of one server. */
export class ScanPass {
  isDone = false;
  /** Why SCAN cannot be used. */
  refusal: string | null = null;
  /** About how many keys have been visited, and how many there are. */
  visited = 0;
  total: number | null = null;
  #cursor = '0';
  #pageBytes = 1024;

  constructor(
    private readonly node: Redis,
    private readonly bulk: BulkReads,
    private readonly match: string,
    private readonly onKeys: (keys: readonly string[]) => void,
  ) {}

  /** Reads one more page. */
  async step(): Promise<void> {
    const next = await this.#page(this.#cursor);
    this.refusal = next instanceof Unreadable ? next.reason : null;
    this.#cursor = known(next) ?? '0';
    this.isDone = this.#cursor === '0';
  }

  /** Reads to the end. */
  async finish(): Promise<void> {
    const [total] = await Promise.all([tryReply(this.node.dbsize()), this.step()]);
    this.total = known(total);
    if (!this.isDone) this.isDone = await this.#finishInParallel();
    while (!this.isDone) await this.step();
  }

  /**
   * Each page needs the cursor of the one before, so a far server would cost a round trip for each. This splits the
   * rest of the walk between several cursors instead. Not every server orders its cursors as Redis does: unless every
   * page moves on by about its share of the keys, it gives false, and the walk goes on with one cursor.
   */
  async #finishInParallel(): Promise<boolean> {
    const start = positionOf(this.#cursor);
    const share = this.total ? pageKeys / this.total : start;
    const isExpected = (from: number, to: number): boolean =>
      to - from < 2 * share && (to === 1 || to - from > share / 2);
    const count = Math.floor(Math.min(mostCursors, this.bulk.roundTripMs / msPerCursor, (1 - start) / share));
    if (!(count > 1 && isExpected(0, start))) return false;
    const boundary = (at: number): number => (at === count ? 1 : start + ((1 - start) * at) / count);
    let isOrdered = true;
    const walk = async (at: number): Promise<void> => {
      // Staggered, so that the server has time for its other clients between two pages.
      await sleep(at * msPerCursor);
      for (let position = boundary(at); isOrdered && position < boundary(at + 1); ) {
        const next = positionOf(known(await this.#page(cursorAt(position))) ?? '');
        isOrdered &&= isExpected(position, next);
        position = next;
      }
    };
    await Promise.all(Array.from({ length: count }, (_, at) => walk(at)));
    if (!isOrdered) this.visited = pageKeys;
    return isOrdered;
  }

  /** Gives the next cursor. */
  async #page(cursor: string): Promise<string | Unreadable> {
    const page = await this.bulk.run(
      this.#pageBytes,
      () => tryReply(this.node.scan(cursor, 'MATCH', this.match, 'COUNT', pageKeys)),
      (reply) => {
        this.#pageBytes = (known(reply)?.[1] ?? []).reduce((sum, key) => sum + key.length + 8, 100);
        return this.#pageBytes;
      },
    );
    if (page instanceof Unreadable) return page;
    this.visited += pageKeys;
    this.onKeys(page[1]);
    return page[0];
  }
}
