import type { JobControls, JobToChange, Outcome } from '../../../../model/job-controls.ts';
import { harmOfDeleting } from '../../../../protocols/laravel/payload.ts';
import { BulkReads } from '../../../kit/bulk-reads.ts';
import type { Client } from '../client.ts';
import { pause, resume } from './pausing.ts';
import { readDetail, readSet, stampOf, type TubeJob } from './reading.ts';
import { planRestore, saveJobs } from './undo.ts';

/** `onDelete` hears of our deletes in a tube, which would count as finished jobs. */
export function jobControls(client: Client, onDelete: (tube: string) => void): JobControls<TubeJob> {
  const bulk = new BulkReads();

  /**
   * Both commands also take a job that has moved on, so each is looked at just before. `kick` is never used: with
   * nothing buried, it releases delayed jobs early.
   */
  async function change(command: 'kick-job' | 'delete', { job }: JobToChange<TubeJob>): Promise<Outcome> {
    if (stampOf(await client.stats('job', job.id)) !== stampOf(job.ref.stats)) return 'changed';
    const { status } = await client.send(`${command} ${job.id}`);
    if (command === 'delete') onDelete(job.queueId);
    return status === 'NOT_FOUND' ? 'changed' : 'done';
  }

  return {
    sets: { failed: ['retry', 'delete'], waiting: ['delete'], delayed: ['promote', 'delete'], active: [] },
    sharedSets: ['failed', 'waiting', 'delayed', 'active'],
    hasUniqueIds: true,
    lacks: { completed: 'Beanstalkd keeps no completed jobs' },
    read: (request) => readSet(client, bulk, request),
    detail: (job) => readDetail(client, job),
    async plan(action, queue, jobs) {
      const command = action === 'delete' ? action : 'kick-job';
      const write = (batch: readonly JobToChange<TubeJob>[]): Promise<PromiseSettledResult<Outcome>[]> =>
        Promise.allSettled(batch.map((job) => change(command, job)));
      if (action !== 'delete') return { write };
      const kept = (queue.waiting ?? 0) + (queue.delayed ?? 0) + (queue.failed ?? 0);
      const endsPause = queue.paused && queue.id !== 'default' && jobs.length >= kept;
      const harms = [
        harmOfDeleting(jobs.map(({ ref }) => ref.body?.toString('latin1') ?? '')),
        endsPause && `${queue.name} would be empty, and Beanstalkd forgets the pause of an empty tube`,
      ];
      return { write, downtime: harms.filter(Boolean).join('; ') || undefined };
    },
    identify: async () => ({ server: (await client.serverStats()).get('id') ?? null, database: 0 }),
    save: (jobs) => saveJobs(client, jobs),
    restore: (tube) => planRestore(client, bulk, tube),
    pause: ({ id }) => pause(client, id),
    resume: ({ id }) => resume(client, id),
  };
}
