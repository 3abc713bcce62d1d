import type { JobControls, JobToChange, JobToRestore, Outcome } from '../../../../model/job-controls.ts';
import { harmOfDeleting } from '../../../../protocols/laravel/payload.ts';
import { asAmount, asFields } from '../../../../text/wire.ts';
import { BulkReads } from '../../../kit/bulk-reads.ts';
import { damaged, loadBytes, saveBytes } from '../../../kit/receipts.ts';
import type { Client } from '../client.ts';
import { figure, isTubeName } from '../replies.ts';
import { jobId } from './id-scan.ts';
import { pause, resume } from './pausing.ts';
import { readDetail, readSet, stampOf, type TubeJob } from './reading.ts';

/** A job that is to be buried again is put with this delay, so that no worker takes it first. */
const heldBackSec = 365 * 86_400;
/** Beanstalkd can note nothing along with a put, so a restore that is killed leaves at most this many in doubt. */
const largestRestore = 100;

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

  async function restore(tube: string, { saved, doubt }: JobToRestore): Promise<Outcome> {
    const fields = asFields(saved) ?? damaged();
    const [id, priority, timeToRun, dueAt] = ['id', 'priority', 'timeToRun', 'dueAt'].map((name) =>
      Math.floor(asAmount(fields[name]) ?? damaged()),
    ) as [number, number, number, number];
    if (doubt === 'restore') return { left: 'an earlier restore was killed, and may have put it back' };
    if (doubt === 'delete' && (await client.stats('job', id))) return 'changed';
    const isBuried = fields.state === 'buried';
    const delaySec = isBuried ? heldBackSec : Math.max(0, Math.round((dueAt - Date.now()) / 1000));
    const body = loadBytes(fields.body).toString('latin1');
    const put = `put ${priority} ${delaySec} ${timeToRun} ${body.length}\r\n${body}`;
    const [, reply] = await client.sendAll([`use ${tube}`, put, 'use default'], (answer) => answer);
    if (reply?.status !== 'INSERTED') return { left: `the server answered ${reply?.status}` };
    if (isBuried) await client.sendAll([`reserve-job ${reply.id}`, `bury ${reply.id} ${priority}`], () => null);
    return 'done';
  }

  return {
    sets: { failed: ['retry', 'delete'], waiting: ['delete'], delayed: ['promote', 'delete'], active: [] },
    sharedSets: ['failed', 'waiting', 'delayed', 'active'],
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
    async save(jobs) {
      const ids = jobs.map(({ ref }) => jobId(ref.stats));
      const [stats, bodies] = await Promise.all([client.jobStats(ids), client.bodies(ids)]);
      return stats.map((job, at) => {
        const body = bodies[at];
        if (!job || !body) return null;
        const dueAt = job.get('state') === 'delayed' ? Date.now() + figure(job, 'time-left') * 1000 : 0;
        const [priority, timeToRun] = [figure(job, 'pri'), figure(job, 'ttr')];
        return { id: ids[at], state: job.get('state'), priority, timeToRun, dueAt, body: saveBytes(body) };
      });
    },
    async restore(tube) {
      if (!isTubeName(tube)) damaged();
      const [major = 0, minor = 0] = ((await client.serverStats()).get('version') ?? '').split('.').map(Number);
      if (major === 1 && minor < 12)
        return { refusal: 'a restore needs Beanstalkd 1.12 or later, which can bury a job by its id' };
      return {
        largestBatch: largestRestore,
        write: (batch) => Promise.allSettled(batch.map((job) => restore(tube, job))),
      };
    },
    pause: ({ id }) => pause(client, id),
    resume: ({ id }) => resume(client, id),
  };
}
