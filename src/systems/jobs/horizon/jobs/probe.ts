import { randomUUID } from 'node:crypto';
import { HivetopError } from '../../../../errors.ts';
import { cleanName } from '../../../../text/clean.ts';
import { waitFor } from '../../../kit/wait-for.ts';
import type { Installation } from '../installation.ts';
import type { Keyspace } from '../keyspace.ts';
import { countWorkers, isServing } from '../roster.ts';

const retryJob = 'Laravel\\Horizon\\Jobs\\RetryFailedJob';
/** A batch of writes is given 20 s. */
const longestWaitMs = 15_000;

export function nameThem({ prefix }: Keyspace): string {
  return `name it in the URL, as in ?prefix=shop_database_&horizon=${cleanName(prefix)}`;
}

/** The job that Horizon's dashboard queues for a retry, for an id that no job has. It does nothing. */
function probePayload(id: string): string {
  const command = `O:${retryJob.length}:"${retryJob}":1:{s:2:"id";s:7:"hivetop";}`;
  const job = 'Illuminate\\Queue\\CallQueuedHandler@call';
  return JSON.stringify({
    uuid: id,
    displayName: retryJob,
    job,
    maxTries: 1,
    data: { commandName: retryJob, command },
    id,
    attempts: 0,
  });
}

/**
 * While every queue is empty, nothing in Redis tells their prefix, and a job pushed under a wrong one would never run.
 * So each likely prefix gets a job that does nothing. The one that this Horizon notes as taken is the right one.
 */
export async function findQueuePrefix({ space, laravel, roster }: Installation): Promise<string> {
  const { client } = space;
  const serving = roster.supervisors.filter(isServing);
  const queue = serving.flatMap((one) => one.queues.filter((name) => countWorkers(one, name) > 0))[0] ?? 'default';
  const sleepSec = Math.max(0, ...serving.map(({ options }) => options.sleepSec));
  for (const prefixes of laravel.candidates) {
    const probes = prefixes.map((prefix) => ({ prefix, id: randomUUID(), list: laravel.listOf(queue, prefix) }));
    const findTaken = async (): Promise<string | undefined> =>
      probes[(await Promise.all(probes.map(({ id }) => client.exists(space.key(id))))).indexOf(1)]?.prefix;
    try {
      await Promise.all(
        probes.flatMap(({ id, list }) => [client.rpush(list, probePayload(id)), client.rpush(`${list}:notify`, 1)]),
      );
      const prefix = await waitFor(findTaken, { timeoutMs: Math.min(longestWaitMs / 2, 1000 * sleepSec + 3000) });
      if (prefix === undefined) continue;
      laravel.accept(prefix);
      return prefix;
    } finally {
      await Promise.all(
        probes.map(
          async ({ id, list }) => (await client.lrem(list, -1, probePayload(id))) > 0 && client.lpop(`${list}:notify`),
        ),
      );
    }
  }
  throw new HivetopError(
    `Horizon's queues were not found in this database. If they have a prefix of their own, ${nameThem(space)}`,
  );
}
