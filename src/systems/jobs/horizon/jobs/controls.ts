import type {
  JobControls,
  JobRead,
  JobToChange,
  JobToRestore,
  JobWriter,
  Outcome,
  StoredPage,
} from '../../../../model/job-controls.ts';
import { isRefusal } from '../../../../model/write.ts';
import { parseKey } from '../../../../protocols/laravel/keys.ts';
import { asFields } from '../../../../text/wire.ts';
import { damaged, identifyRedis } from '../../../kit/receipts.ts';
import { orGap } from '../../../kit/redis-members.ts';
import type { Installation } from '../installation.ts';
import { planQueuePause } from '../pausing.ts';
import { reservedAt } from '../queue.ts';
import { isSavedFailure, planDelete, restoreFailed, saveFailed } from './deletion.ts';
import { isFinished, readDetail, readFinished } from './finished.ts';
import { planRetry } from './retry.ts';

function joinDeletions(failed: JobWriter<JobToChange>, queued: JobWriter<JobToChange>): JobWriter<JobToChange> {
  return {
    ...queued,
    warnings: failed.warnings,
    async write(batch) {
      const results = await Promise.all([
        failed.write(batch.filter(({ job }) => isFinished(job))),
        queued.write(batch.filter(({ job }) => !isFinished(job))),
      ]);
      const [ofFailed, ofQueued] = [results[0].values(), results[1].values()];
      return batch.flatMap(({ job }) => (isFinished(job) ? ofFailed : ofQueued).next().value ?? []);
    },
    finish: async (file) => void (await Promise.all([failed.finish?.(file), queued.finish?.(file)])),
  };
}

/** Failed and completed jobs are Horizon's. The others are in Laravel's queues, whose own controls do the work. */
export function jobControls(installation: Installation): JobControls {
  const { space, laravel } = installation;
  const { link } = space;
  const inQueues = laravel.reader.jobs;

  async function* readQueued(request: JobRead): AsyncGenerator<StoredPage> {
    const [queueId = ''] = request.queueIds ?? [];
    if (laravel.prefix === null) {
      if (!laravel.areAllEmpty) yield { jobs: [], read: 0, gap: 'its keys were not found in this database' };
      return;
    }
    const list = laravel.rows.get(queueId)?.id ?? laravel.listOf(queueId, laravel.prefix);
    for await (const page of inQueues.read({ ...request, queueIds: [list] })) {
      const jobs = page.jobs.map(async ({ run, ...job }) => ({
        ...job,
        queueId,
        run: run && { ...run, startedAt: await reservedAt(space, job.id) },
      }));
      yield { ...page, jobs: await Promise.all(jobs) };
    }
  }

  /** The file says which list a job was in, as nothing else does once the queue is empty. */
  async function restoreQueued(queue: string, job: JobToRestore): Promise<Outcome> {
    const { key } = asFields(job.saved) ?? {};
    const keys = typeof key === 'string' ? parseKey(key) : null;
    if (!keys || ![queue, `{${queue}}`].includes(keys.name)) damaged();
    const writer = await inQueues.restore(keys.list);
    if (isRefusal(writer)) return { left: writer.refusal };
    const [result] = await writer.write([job]);
    if (result?.status === 'fulfilled') return result.value;
    throw result?.reason;
  }

  return {
    sets: { ...inQueues.sets, failed: ['retry', 'delete'], completed: [] },
    sharedSets: ['failed', 'completed'],
    lacks: {},
    read(request) {
      if (request.set !== 'failed' && request.set !== 'completed') return readQueued(request);
      const isWhole = installation.queueNames.every((name) => request.queueIds?.includes(name));
      return orGap(`its ${request.set} jobs`, readFinished(space, request, isWhole));
    },
    detail: (job) => (isFinished(job) ? readDetail(space, job) : inQueues.detail(job)),
    async plan(action, queue, jobs) {
      const failed = jobs.filter(isFinished);
      const queued = jobs.filter((job) => !isFinished(job));
      const refusal = link.writeRefusal();
      if (refusal) return refusal;
      if (action === 'retry') return planRetry(installation, queue.id, failed);
      if (queued.length === 0) return planDelete(space, failed);
      const writer = await inQueues.plan(
        action,
        { ...queue, id: laravel.listOf(queue.id, laravel.prefix ?? '') },
        queued,
      );
      return failed.length === 0 || isRefusal(writer) ? writer : joinDeletions(planDelete(space, failed), writer);
    },
    identify: () => identifyRedis(link),
    save: (jobs) =>
      Promise.all(
        jobs.map(async (job) => (isFinished(job) ? saveFailed(space, job) : (await inQueues.save([job]))[0])),
      ),
    restore: async (queue) =>
      link.writeRefusal() ?? {
        write: (batch) =>
          Promise.allSettled(
            batch.map((job) => (isSavedFailure(job.saved) ? restoreFailed(space, job) : restoreQueued(queue, job))),
          ),
      },
    pause: async ({ id }) => planQueuePause(installation, id, true),
    resume: async ({ id }) => planQueuePause(installation, id, false),
  };
}
