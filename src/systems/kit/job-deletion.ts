import { groupBy, unique } from '../../collections.ts';
import type { JobToChange, JobWriter, Outcome, StoredJob } from '../../model/job-controls.ts';
import { defineScript, type Script, tryReply } from '../../transports/redis/replies.ts';
import { defineRemoval, ListRemoval } from './list-removal.ts';
import { noteDeleted, receiptArguments, receiptKey } from './receipts.ts';
import { type Member, type RedisAccess, toBuffer } from './redis-members.ts';

export type DeleteScripts = { readonly fromList: Script; readonly fromSet: Script };

/**
 * The scripts that delete a job from a list and from a sorted set. `system` is Lua that defines `accepts(member,
 * check)`, which gives true or a code, and `cleanUp(member)`, which runs once it has left its key. ARGV[2] is the
 * `context` given to `deleteJobs`.
 */
export function defineDeletion(system: string): DeleteScripts {
  const shared = `${system}${noteDeleted}
local function removed(member, number)
  noteDeleted(ARGV[1], number)
  cleanUp(member)
end`;
  return {
    fromList: defineRemoval(shared),
    fromSet: defineScript(`${shared}
if redis.call('ZSCORE', KEYS[1], ARGV[3]) ~= ARGV[6] then return 0 end
local verdict = accepts(ARGV[3], ARGV[5])
if verdict ~= true then return verdict end
redis.call('ZREM', KEYS[1], ARGV[3])
removed(ARGV[3], ARGV[4])
return 1`),
  };
}

export type Deletion = {
  readonly scripts: DeleteScripts;
  /** What the system's keys begin with. */
  readonly prefix: string;
  readonly context?: string;
  /** Why a job was left, for a code of `accepts` other than 0. */
  readonly declined?: string;
};

export function toOutcome(reply: unknown, declined = 'the server declined'): Outcome {
  return reply === 1 ? 'done' : reply === 0 ? 'changed' : { left: declined };
}

/** Deletes members of lists and sorted sets, each only if it is still as it was read. */
export function deleteJobs<Ref extends Member & { readonly check?: string }>(
  access: RedisAccess,
  jobs: readonly StoredJob<Ref>[],
  { scripts, prefix, context = '', declined }: Deletion,
): JobWriter<JobToChange<Ref>> {
  const lists = new Map<string, ListRemoval>();
  const byKey = groupBy(
    jobs.map(({ ref }) => ref),
    ({ of }) => of.key,
  );
  for (const [key, members] of byKey) {
    const { of } = members[0] as Member;
    if (of.type === 'list') lists.set(key, new ListRemoval(access, of, members, scripts.fromList));
  }

  function deleteFrom(key: string, batch: readonly JobToChange<Ref>[]): Promise<Outcome>[] {
    const [receipt] = receiptArguments(prefix, key, batch[0]?.receipt);
    const removals = batch.map(({ job: { ref }, receipt }) => ({
      member: ref,
      number: receipt?.number ?? 0,
      check: ref.check,
    }));
    const removing = lists.get(key)?.remove(removals, [receipt, context]);
    return removals.map(async ({ member, number, check = '' }, at) => {
      const values = [receipt, context, toBuffer(member.bytes), number, check, member.score ?? ''];
      const reply = removing ? (await removing)[at] : await scripts.fromSet(access.client, [key], values);
      return typeof reply === 'object' ? (reply as Outcome) : toOutcome(reply, declined);
    });
  }

  return {
    backwards: true,
    write(batch) {
      const outcomes = new Map<JobToChange<Ref>, Promise<Outcome>>();
      for (const [key, some] of groupBy(batch, ({ job }) => job.ref.of.key)) {
        for (const [at, outcome] of deleteFrom(key, some).entries())
          outcomes.set(some[at] as JobToChange<Ref>, outcome);
      }
      return Promise.allSettled(batch.map((item) => outcomes.get(item) as Promise<Outcome>));
    },
    async finish(file) {
      const receipts = unique([...byKey.keys()].map((key) => receiptKey(prefix, file, key)));
      await Promise.all(receipts.map((key) => tryReply(access.client.del(key))));
    },
  };
}
