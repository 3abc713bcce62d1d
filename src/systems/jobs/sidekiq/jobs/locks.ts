import type { StoredJob } from '../../../../model/job-controls.ts';
import { formatList, plural } from '../../../../text/format.ts';
import { known, tryReply } from '../../../../transports/redis/replies.ts';
import type { Member } from '../../../kit/redis-members.ts';
import type { Keyspace } from '../keyspace.ts';
import { payloadOf } from './reading.ts';

const mayBeTied = /(?:lock_digest|unique_digest|unique_token|"bid)"/;

/** Locks of sidekiq-unique-jobs 6 to 8 can be looked up. Those of Sidekiq Enterprise end when the job dies. */
async function holdsLock(space: Keyspace, job: StoredJob<Member>): Promise<boolean> {
  const { lock_digest: current, unique_digest: old, unique_token: token } = payloadOf(job).fields ?? {};
  const digest = current ?? old;
  if (typeof digest !== 'string') return token !== undefined && job.state !== 'dead';
  const { client } = space;
  const replies = await Promise.all([
    tryReply(client.hexists(space.key(`${digest}:LOCKED`), job.id)),
    ...[':LOCKED', '', ':EXISTS'].map((suffix) => tryReply(client.exists(space.key(digest + suffix)))),
  ]);
  const [isHolder, hasHolders, ...others] = replies.map((reply) => known(reply) !== 0);
  return Boolean(isHolder) || (!hasHolders && others.includes(true));
}

/** What else would be harmed by deleting these jobs: only the application's own Ruby code can release them. */
export async function harmOfDeleting(space: Keyspace, jobs: readonly StoredJob<Member>[]): Promise<string | undefined> {
  const tied = jobs.filter(({ ref }) => mayBeTied.test(ref.bytes));
  const isLocked = await Promise.all(tied.map((job) => holdsLock(space, job)));
  const locked = tied.filter((_, at) => isLocked[at]);
  const batched = tied.filter((job) => job.state !== 'dead' && payloadOf(job).fields?.bid);
  const named = (some: readonly StoredJob[]): string =>
    `${plural(some.length, 'job')} (${formatList(
      some.map(({ id }) => id),
      3,
    )})`;
  const harms = [
    locked.length > 0 && `the unique lock of ${named(locked)} would stay, and new jobs like them would be dropped`,
    batched.length > 0 && `the batch of ${named(batched)} would never finish`,
  ];
  return harms.filter(Boolean).join('; ') || undefined;
}
