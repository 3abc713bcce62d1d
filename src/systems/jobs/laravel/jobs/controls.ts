import { createHash } from 'node:crypto';
import type { AnyJobSet, JobControls, JobRead, StoredJob, StoredPage } from '../../../../model/job-controls.ts';
import { describeArguments, harmOfDeleting, parsePayload } from '../../../../protocols/laravel/payload.ts';
import { formatBytes } from '../../../../text/format.ts';
import { parseFields } from '../../../../text/wire.ts';
import { defineScript } from '../../../../transports/redis/replies.ts';
import { defineDeletion, deleteJobs, toOutcome } from '../../../kit/job-deletion.ts';
import { identifyRedis } from '../../../kit/receipts.ts';
import {
  isStillThere,
  type JobKey,
  type Member,
  orGap,
  readMembers,
  scoreOf,
  toBuffer,
  toText,
} from '../../../kit/redis-members.ts';
import { restoreMembers, saveMembers } from '../../../kit/saved-members.ts';
import type { RedisLink } from '../../../redis/reader.ts';

export const failedElsewhere = 'Laravel keeps failed jobs outside Redis; list them with php artisan queue:failed';

const states: Partial<Record<AnyJobSet, string>> = { waiting: 'ready', delayed: 'delayed', active: 'reserved' };

/** Each ready job has a token in `notify`, which wakes a worker that is blocked. */
const deleteScripts = defineDeletion(`
local function accepts() return true end
local function cleanUp()
  if KEYS[1] == ARGV[2] then redis.pcall('LPOP', ARGV[2] .. ':notify') end
end`);

/** As a worker moves a job that is due. The ZREM that removes nothing first proves that this user may run it. */
const promote = defineScript(`
if redis.call('ZSCORE', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
redis.call('ZREM', KEYS[1], 'hivetop: no such job')
redis.call('RPUSH', KEYS[2], ARGV[1])
redis.pcall('RPUSH', KEYS[2] .. ':notify', 1)
return redis.call('ZREM', KEYS[1], ARGV[1])`);

/** A queue's id is the key of its list. */
function keyOf(list: string, state: string): JobKey {
  return state === 'ready' ? { key: list, type: 'list' } : { key: `${list}:${state}`, type: 'zset' };
}

export function jobControls(link: RedisLink): JobControls<Member> {
  function describe(request: JobRead, queueId: string, state: string, member: Member): StoredJob<Member> {
    const text = toText(member.bytes);
    const payload = parsePayload(text);
    const time = state === 'delayed' ? (scoreOf(member) ?? 0) * 1000 : (payload?.createdAt ?? null);
    return {
      id: payload?.uuid ?? createHash('sha1').update(text).digest('hex').slice(0, 12),
      queueId,
      name: payload?.name ?? (parseFields(text) ? '(not a Laravel job)' : '(not JSON)'),
      state,
      error: null,
      time: time !== null && Math.abs(time) < 1e14 ? link.clock.toLocal(time) : null,
      attempts: payload?.attempts ?? null,
      arguments: request.arguments === 'none' ? null : describeArguments(text),
      // A reserved job's score is when it will be handed out again, which says nothing sure of when it began.
      run: state === 'reserved' ? { startedAt: null, worker: null, progress: null } : undefined,
      ref: member,
    };
  }

  async function* pages(request: JobRead, list: string, state: string): AsyncGenerator<StoredPage<Member>> {
    const { hint, limit } = request;
    // A job with no id of its own is shown under names that are not in its text.
    const keeps = hint && ((bytes: string): boolean => hint.regex.test(bytes) || !bytes.includes('uuid'));
    for await (const { members, read } of readMembers(link, keyOf(list, state), { keeps, wanted: limit })) {
      yield { jobs: members.map((member) => describe(request, list, state, member)), read };
    }
  }

  return {
    sets: { waiting: ['delete'], delayed: ['promote', 'delete'], active: [] },
    lacks: {
      failed: failedElsewhere,
      retry: 'Laravel keeps failed jobs outside Redis; use php artisan queue:retry',
      completed: 'Laravel keeps no completed jobs',
      pause: "Laravel pauses a queue through the application's cache; use php artisan queue:pause",
    },
    read(request) {
      const state = states[request.set] ?? 'ready';
      return orGap(`its ${state} jobs`, pages(request, request.queueIds?.[0] ?? '', state));
    },
    async detail({ ref, state }) {
      if (!(await isStillThere(link, ref))) return null;
      const text = toText(ref.bytes);
      const leftSec = Math.round((scoreOf(ref) ?? 0) - link.now() / 1000);
      const facts = {
        ...parsePayload(text)?.facts,
        Size: formatBytes(ref.bytes.length),
        ...(state === 'reserved' && { Reservation: leftSec > 0 ? `expires in ${leftSec} s` : 'expired' }),
      };
      return { arguments: describeArguments(text), backtrace: [], logs: [], facts };
    },
    async plan(action, { id: list }, jobs) {
      const refusal = link.writeRefusal();
      if (refusal) return refusal;
      if (action === 'delete') {
        const writer = deleteJobs(link, jobs, { scripts: deleteScripts, prefix: prefixOf(list), context: list });
        return { ...writer, downtime: harmOfDeleting(jobs.map(({ ref }) => ref.bytes)) };
      }
      const run = async ({ of, bytes, score }: Member): Promise<unknown> =>
        promote(link.client, [of.key, list], [toBuffer(bytes), score ?? '']);
      return { write: (batch) => Promise.allSettled(batch.map(async ({ job }) => toOutcome(await run(job.ref)))) };
    },
    identify: () => identifyRedis(link),
    save: saveMembers,
    async restore(list) {
      const keys = [keyOf(list, 'ready'), keyOf(list, 'delayed')];
      return link.writeRefusal() ?? restoreMembers(link, prefixOf(list), keys, ['RPUSH', `${list}:notify`, '1']);
    },
  };
}

function prefixOf(list: string): string {
  return list.slice(0, list.indexOf('queues:'));
}
