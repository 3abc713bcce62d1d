import { parsePayload } from '../../../protocols/laravel/payload.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import type { RedisLink } from '../../redis/reader.ts';

/** The SHA-1 of the script with which a worker takes a job. It is the same from Laravel 8 to 13. */
const popScript = '230148430cb441a76f6486ae084405a674e00385';

/**
 * Other systems can have "queues:" in a key too. Laravel has the `notify` list, or sets that are scored in seconds.
 * Their members prove nothing, since phpredis may have serialised or compressed them.
 */
export async function isLaravelQueue(client: RedisLink['client'], list: string): Promise<boolean> {
  const scored = (part: string): Promise<unknown> => tryReply(client.zcount(`${list}:${part}`, 1e9, 1e10)).then(known);
  // TYPE, unlike a read, leaves the key's idle time alone, and that is evidence of a job's wait.
  const notify = tryReply(client.type(`${list}:notify`)).then((type) => type === 'list');
  if ((await Promise.all([notify, scored('delayed'), scored('reserved')])).some(Boolean)) return true;
  return parsePayload(known(await tryReply(client.lindex(list, 0))) ?? '') !== null;
}

/** Empty queues have no keys, but workers poll them: the server knows their script, and a client is running scripts. */
export async function hasPollingWorkers({ nodes, db }: RedisLink): Promise<boolean> {
  const polling = new RegExp(` db=${db} .* cmd=(eval|blpop)\\b`);
  const answers = nodes().map(async (node) => {
    if (!known(await tryReply(node.script('EXISTS', popScript) as Promise<number[]>))?.[0]) return false;
    const clients = known(await tryReply(node.client('LIST') as Promise<string>));
    return clients === null || polling.test(clients);
  });
  return (await Promise.all(answers)).includes(true);
}
