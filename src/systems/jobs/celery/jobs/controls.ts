import type { JobControls, JobRead, StoredJob, StoredPage } from '../../../../model/job-controls.ts';
import { cleanName } from '../../../../text/clean.ts';
import { formatBytes, plural } from '../../../../text/format.ts';
import { parseFields } from '../../../../text/wire.ts';
import { defineDeletion, deleteJobs } from '../../../kit/job-deletion.ts';
import { identifyRedis } from '../../../kit/receipts.ts';
import { isStillThere, type JobKey, type Member, orGap, readMembers, toText } from '../../../kit/redis-members.ts';
import { restoreMembers, saveMembers } from '../../../kit/saved-members.ts';
import type { RedisLink } from '../../../redis/reader.ts';
import type { Bindings } from '../bindings.ts';
import { parseHeld, readHeld } from '../held.ts';
import { listsOf } from '../keys.ts';
import type { Roster } from '../roster.ts';
import { mayHideArguments, Task } from './task.ts';

const noFailures = 'Celery keeps no failed tasks; with task events on, failures show in the logs';

const deleteScripts = defineDeletion(`
local function accepts() return true end
local function cleanUp() end`);

/** A waiting task is a member of a list, and a held one a field of `unacked`. A running one is known from its worker. */
type Ref = Member | { readonly tag: string } | { readonly workerId: string };

function waitingOnly<Job extends StoredJob<Ref>>(jobs: readonly Job[]): StoredJob<Member>[] {
  return jobs.filter((job): job is Job & StoredJob<Member> => 'of' in job.ref);
}

export function jobControls(link: RedisLink, prefix: string, bindings: Bindings, roster: Roster): JobControls<Ref> {
  const keysOf = (queue: string): JobKey[] =>
    listsOf(prefix, queue, bindings.separator).map((key) => ({ key, type: 'list', reversed: true }));

  function describe(
    request: JobRead,
    task: Task,
    stored: string,
    place: Pick<StoredJob<Ref>, 'queueId' | 'state' | 'ref'>,
  ): StoredJob<Ref> {
    const { name, eta, retries } = task;
    const time = eta === null ? null : link.clock.toLocal(eta);
    return {
      id: task.idOr(stored),
      name,
      error: null,
      time,
      attempts: retries,
      arguments: request.arguments === 'none' ? null : task.arguments,
      ...place,
    };
  }

  async function* waiting(request: JobRead, queueId: string): AsyncGenerator<StoredPage<Ref>> {
    const { hint, limit } = request;
    const keeps = hint && ((bytes: string): boolean => hint.regex.test(bytes) || mayHideArguments(bytes));
    const keys = keysOf(queueId);
    const types = await Promise.all(keys.map(({ key }) => link.client.type(key)));
    for (const key of keys.filter((_, at) => at === 0 || types[at] === 'list')) {
      for await (const { members, read } of readMembers(link, key, { keeps, wanted: limit })) {
        const jobs = members.map((ref) =>
          describe(request, new Task(parseFields(toText(ref.bytes))), ref.bytes, { queueId, state: 'waiting', ref }),
        );
        yield { jobs, read };
      }
    }
  }

  /** The running tasks that events or answers have named, by their id. */
  function running(): Map<string, StoredJob<Ref>> {
    const jobs = roster.listening.flatMap((worker) => {
      const queues = worker.answers?.queues ?? bindings.queues;
      const queueId = queues.length === 1 ? (queues[0] ?? '') : '';
      return [...worker.running].map(([id, { name, startedAt }]) => {
        const run = { startedAt, worker: cleanName(worker.node), workerId: worker.id, progress: null };
        const job = {
          id: cleanName(id),
          queueId,
          queueName: cleanName(queueId),
          name,
          state: 'active',
          error: null,
          time: startedAt,
          attempts: null,
          arguments: null,
          run,
          ref: { workerId: worker.id },
        };
        return [job.id, job] as const;
      });
    });
    return new Map(jobs);
  }

  async function* held(request: JobRead): AsyncGenerator<StoredPage<Ref>> {
    const isWanted = ({ queueId }: StoredJob<Ref>): boolean => request.queueIds?.includes(queueId) ?? true;
    const isDelayed = request.set === 'delayed';
    const started = isDelayed ? new Map<string, StoredJob<Ref>>() : running();
    const found: StoredJob<Ref>[] = [];
    for await (const page of readHeld(link, prefix, bindings)) {
      for (const { tag, queue, envelope } of page) {
        const task = new Task(envelope);
        if ((task.eta ?? 0) > link.now() !== isDelayed) continue;
        const job = describe(request, task, tag, {
          queueId: queue,
          state: isDelayed ? 'scheduled' : 'reserved',
          ref: { tag },
        });
        // With `acks_late` a running task is held too.
        const run = started.get(job.id)?.run;
        started.delete(job.id);
        found.push({ ...job, queueName: cleanName(queue), ...(run && { run, state: 'active' }) });
      }
      yield { jobs: [], read: page.length };
    }
    yield {
      jobs: [...started.values(), ...found.sort((a, b) => (a.time ?? 0) - (b.time ?? 0))].filter(isWanted),
      read: 0,
    };
  }

  return {
    sets: { waiting: ['delete'], delayed: [], active: [] },
    sharedSets: ['delayed', 'active'],
    lacks: {
      failed: noFailures,
      retry: noFailures,
      completed: 'Celery keeps no list of completed tasks',
      promote: "a scheduled task waits in a worker's memory, where it cannot be changed",
      delete: "a scheduled or prefetched task is in a worker's memory; revoke it with celery control revoke",
    },
    read: (request) =>
      request.set === 'waiting'
        ? orGap('its waiting tasks', waiting(request, request.queueIds?.[0] ?? ''))
        : orGap('the tasks that workers hold', held(request)),
    async detail({ id, ref }) {
      if ('workerId' in ref) return running().has(id) ? { arguments: null, backtrace: [], logs: [], facts: {} } : null;
      const text =
        'tag' in ref
          ? await link.client.hget(`${prefix}unacked`, ref.tag)
          : (await isStillThere(link, ref)) && toText(ref.bytes);
      if (!text) return null;
      const task = new Task('tag' in ref ? parseHeld(ref.tag, text, bindings).envelope : parseFields(text));
      return {
        arguments: task.arguments,
        backtrace: [],
        logs: [],
        facts: { ...task.facts, Size: formatBytes(text.length) },
      };
    },
    async plan(_action, _queue, chosen) {
      const jobs = waitingOnly(chosen);
      const awaited = jobs.filter(({ ref }) => new Task(parseFields(toText(ref.bytes))).isAwaited).length;
      const downtime =
        awaited > 0
          ? `the rest of a chain or chord waits for ${plural(awaited, 'of these tasks', 'of these tasks')}, and would never run`
          : undefined;
      return link.writeRefusal() ?? { ...deleteJobs(link, jobs, { scripts: deleteScripts, prefix }), downtime };
    },
    identify: () => identifyRedis(link),
    save: (jobs) => saveMembers(waitingOnly(jobs)),
    restore: async (queue) => link.writeRefusal() ?? restoreMembers(link, prefix, keysOf(queue), ['PING']),
  };
}
