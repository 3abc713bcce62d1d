import type { Cluster, Redis } from 'ioredis';

const pageSize = 500;
/** One member can replace another without the size changing, so even a large set is listed this often. */
const relistMs = 5000;

/** What was read of a set or a hash. */
export type Listing<T> = { readonly items: T; readonly cut: boolean };

async function readPages(
  page: (cursor: string) => Promise<[string, string[]]>,
  limit: number,
): Promise<Listing<string[]>> {
  const items: string[] = [];
  let cursor = '0';
  do {
    const [next, found] = await page(cursor);
    for (const item of found) items.push(item);
    cursor = next;
  } while (cursor !== '0' && items.length <= limit);
  const cut = items.length > limit;
  return { items: cut ? items.slice(0, limit) : items, cut };
}

/** Up to `limit` of a set's members, read in pages so that a huge one cannot stall the server. */
export async function readSet(client: Redis | Cluster, key: string, limit: number): Promise<Listing<Set<string>>> {
  const { items, cut } = await readPages((cursor) => client.sscan(key, cursor, 'COUNT', pageSize), limit);
  return { items: new Set(items), cut };
}

/** As `readSet`, for a hash. */
export async function readHash(
  client: Redis | Cluster,
  key: string,
  limit: number,
): Promise<Listing<Map<string, string>>> {
  const { items, cut } = await readPages((cursor) => client.hscan(key, cursor, 'COUNT', pageSize), 2 * limit);
  const fields = new Map<string, string>();
  for (let at = 0; at < items.length; at += 2) fields.set(items[at] ?? '', items[at + 1] ?? '');
  return { items: fields, cut };
}

/** A set that is read at every poll. While its members stay, it gives the very same listing. */
export class WatchedSet {
  #listing: Listing<ReadonlySet<string>> = { items: new Set(), cut: false };
  #size = 0;
  #relistAt = 0;

  constructor(
    private readonly client: Redis | Cluster,
    private readonly key: string,
    private readonly limit: number,
  ) {}

  async read(): Promise<Listing<ReadonlySet<string>>> {
    const last = this.#listing;
    const size = this.#size > pageSize ? await this.client.scard(this.key) : null;
    if (size === this.#size && performance.now() < this.#relistAt) return last;
    const { items, cut } = await readSet(this.client, this.key, this.limit);
    this.#size = size ?? items.size;
    this.#relistAt = performance.now() + relistMs;
    const isSame = cut === last.cut && items.size === last.items.size && [...items].every((one) => last.items.has(one));
    if (!isSame) this.#listing = { items, cut };
    return this.#listing;
  }
}
