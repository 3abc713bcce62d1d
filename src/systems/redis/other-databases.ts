import type { Redis } from 'ioredis';
import { formatList, plural } from '../../text/format.ts';
import { known, tryReply } from '../../transports/redis/replies.ts';

const usualDatabases = 16;

async function countKeys(node: Redis, own: number): Promise<(readonly [db: number, keys: number])[]> {
  const info = known(await tryReply(node.info('keyspace')));
  if (info !== null)
    return [...info.matchAll(/^db(\d+):keys=(\d+)/gm)].map(([, db, keys]) => [Number(db), Number(keys)]);
  const counts = Array.from({ length: usualDatabases }, async (_, db) => {
    // The three are sent together, so no other command meets the other database.
    const [chosen, keys] = await Promise.all([
      tryReply(node.select(db)),
      tryReply(node.dbsize()),
      tryReply(node.select(own)),
    ]);
    return [db, (known(chosen) && known(keys)) ?? 0] as const;
  });
  return Promise.all(counts);
}

/** For a database in which nothing was found: says where the server does hold keys, if it will tell. */
export async function otherDatabasesHint(node: Redis, own: number): Promise<string[]> {
  const filled = (await countKeys(node, own)).filter(([db, keys]) => db !== own && keys > 0);
  const [first] = filled;
  if (!first) return [];
  const list = formatList(filled.map(([db, keys]) => `database ${db} holds ${plural(keys, 'key')}`));
  return [`This is database ${own}, and ${list}. Name one in the URL, as in redis://host/${first[0]}.`];
}
