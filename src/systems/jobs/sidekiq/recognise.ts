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
  const readCounts = (): Promise<unknown[]> =>
    Promise.all(
      [client.get(space.key('stat:processed')), ...sortedSets.map((name) => client.zcard(space.key(name)))].map(
        (reply) => tryReply<unknown>(reply),
      ),
    );
  const [processes, queues, early] = await Promise.all([
    sample('processes'),
    sample('queues'),
    expected && readCounts(),
  ]);
  const [identities, names] = [known(processes) ?? [], known(queues) ?? []];
  const hasMembers = identities.length > 0 || names.length > 0;
  // A search can turn up thousands of look-alikes, so they cost no more than this.
  if (!expected && !hasMembers) return false;
  const [processed, ...sizes] = early || (await readCounts());
  const filled = sortedSets.filter((_, at) => known(sizes[at]));
  if (expected && (hasMembers || known(processed) !== null || filled.includes('dead'))) return true;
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
