import type { Cluster, Redis } from 'ioredis';

const pageSize = 500;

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
  } while (cursor !== '0' && items.length < limit);
  return { items, cut: cursor !== '0' };
}

/** A set's members, read in pages until about `limit`, so that a huge one cannot stall the server. */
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
