import { known, tryReply, Unreadable } from '../../../transports/redis/replies.ts';
import type { Keyspace } from './keyspace.ts';
import { Payload } from './payload.ts';

const sampleSize = 10;
const sortedSets = ['retry', 'dead', 'schedule'];

function isJob(text: string | null | undefined): boolean {
  return typeof text === 'string' && new Payload(text).fields?.jid !== undefined;
}

/**
 * Whether these keys are Sidekiq's. Where it is `expected`, a key of the right name and type will do. A prefix
 * that a search turned up must show a heartbeat or a job, as Resque, RQ and applications use such names too.
 */
export async function recognise(space: Keyspace, expected: boolean): Promise<boolean | Unreadable> {
  const { client } = space;
  const sample = (name: string): Promise<string[] | Unreadable> =>
    tryReply(client.sscan(space.key(name), 0, 'COUNT', sampleSize).then(([, members]) => members));
  const [processes, queues, processed, ...sizes] = await Promise.all([
    sample('processes'),
    sample('queues'),
    tryReply(client.get(space.key('stat:processed'))),
    ...sortedSets.map((name) => tryReply(client.zcard(space.key(name)))),
  ]);
  const [identities, names] = [known(processes) ?? [], known(queues) ?? []];
  const filled = sortedSets.filter((_, at) => known(sizes[at]));
  if (expected && (identities.length > 0 || names.length > 0 || known(processed) !== null || filled.includes('dead')))
    return true;
  const probes = [
    ...identities
      .slice(0, sampleSize)
      .map(async (identity) => !(await client.hmget(space.key(identity), 'beat', 'info')).includes(null)),
    ...names.slice(0, sampleSize).map(async (name) => isJob(await client.lindex(space.key(`queue:${name}`), -1))),
    ...filled.map(async (name) =>
      isJob((await client.zrangebyscore(space.key(name), '-inf', '+inf', 'LIMIT', 0, 1))[0]),
    ),
  ];
  const evidence = await Promise.all(probes.map(tryReply));
  if (evidence.includes(true)) return true;
  return expected && processes instanceof Unreadable && processes.kind === 'denied' ? processes : false;
}
