import { unique } from '../../../collections.ts';
import { HivetopError } from '../../../errors.ts';
import type { JobPage, JobSelection, JobSet, QueueControls } from '../../../model/job-controls.ts';
import type { PlannedWrite, Refusal } from '../../../model/write.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, formatList, plural } from '../../../text/format.ts';
import type { Client } from './client.ts';
import { describeJob, describeJobs, jobId, maxSearchedIds, searchJobs } from './jobs.ts';
import type { TubeMeters } from './rates.ts';
import { figure, type Stats } from './replies.ts';

const states = { failed: 'buried', waiting: 'ready', delayed: 'delayed', active: 'reserved' } as const;

/** What each list is sorted by, ahead of the id. */
const sortKeys: Readonly<Record<JobSet, (job: Stats) => number>> = {
  failed: (job) => -jobId(job),
  waiting: (job) => figure(job, 'pri'),
  delayed: (job) => figure(job, 'time-left'),
  active: () => 0,
};

/** `kick` is never used: with nothing buried, it releases delayed jobs early. */
const moves = {
  retry: { command: 'kick-job', reply: 'KICKED', done: 'Retried', effect: 'Make ready again' },
  delete: { command: 'delete', reply: 'DELETED', done: 'Deleted', effect: 'Delete for good' },
} as const;
type Move = keyof typeof moves;

/** Beanstalkd pauses only for a given time. */
const pauseDays = 365;
const batchSize = 100;

function isIn(job: Stats | null, tube: string, state: string): boolean {
  return job?.get('tube') === tube && job.get('state') === state;
}

export function queueControls(client: Client, meters: TubeMeters): QueueControls {
  async function find(tube: string, set: JobSet): Promise<{ jobs: Stats[]; total: number }> {
    const state = states[set];
    const stats = await client.stats('tube', tube);
    const total = stats ? figure(stats, `current-jobs-${state}`) : 0;
    if (total === 0) return { jobs: [], total };
    // Reserved jobs cannot be peeked at, but were taken from just ahead of the ready ones.
    const first = await client.firstJob(tube, state === 'reserved' ? 'ready' : state);
    const jobs = await searchJobs(client, { near: [first], wanted: total, matches: (job) => isIn(job, tube, state) });
    const key = sortKeys[set];
    return { jobs: jobs.sort((a, b) => key(a) - key(b) || jobId(a) - jobId(b)), total: Math.max(total, jobs.length) };
  }

  async function list(tube: string, set: JobSet, limit: number): Promise<JobPage> {
    const { jobs, total } = await find(tube, set);
    const summaries = await describeJobs(client, jobs.slice(0, limit), (detail) => {
      const { id, queue, name, state, error, time, attempts } = detail;
      return { id, queue, name, state, error, time, attempts };
    });
    const note =
      `Beanstalkd cannot list jobs. A search of up to ${formatCount(maxSearchedIds)} ids ` +
      `found ${formatCount(jobs.length)} of ${formatCount(total)}.`;
    return { jobs: summaries, total, ...(jobs.length < total && { note }) };
  }

  /** Both commands also take jobs that are not buried, so each job is looked at just before. */
  async function moveIfBuried(tube: string, id: number, move: Move): Promise<boolean> {
    if (!isIn(await client.stats('job', id), tube, 'buried')) return false;
    const { status } = await client.send(`${moves[move].command} ${id}`);
    // Our deletes would count as finished jobs.
    if (move === 'delete') meters.restart(tube);
    return status === moves[move].reply;
  }

  /** `unlisted` jobs were counted but not found. They are first in line once the listed ones have gone. */
  function moveJobs(tube: string, ids: readonly number[], unlisted: number, move: Move): PlannedWrite {
    const total = ids.length + unlisted;
    const which = unlisted === 0 && total <= 8 ? `: ${ids.join(', ')}` : '';
    return {
      effects: [`${moves[move].effect} ${plural(total, 'buried job')} of ${tube}${which}.`],
      async apply(signal, progress) {
        const moved = new Set<number>();
        const moveOne = async (id: number): Promise<void> => {
          if (await moveIfBuried(tube, id, move)) moved.add(id);
        };
        for (let at = 0; at < ids.length; at += batchSize) {
          signal.throwIfAborted();
          if (at > 0 && at % 10_000 === 0) progress(`${formatCount(at)} of ${formatCount(total)}`);
          await Promise.all(ids.slice(at, at + batchSize).map(moveOne));
        }
        // If somebody else has moved jobs meanwhile, those first in line may be newer than the preview.
        for (let left = moved.size === ids.length ? unlisted : 0; left > 0; left--) {
          signal.throwIfAborted();
          const id = await client.firstJob(tube, 'buried');
          if (id === null || moved.has(id)) break;
          await moveOne(id);
        }
        const rest = moved.size < total ? `; ${formatCount(total - moved.size)} had changed since the preview` : '';
        return `${moves[move].done} ${plural(moved.size, 'buried job')} of ${tube}${rest}.`;
      },
    };
  }

  async function planMove(tube: string, selection: JobSelection, move: Move): Promise<PlannedWrite | Refusal> {
    if (selection === 'all') {
      const { jobs, total } = await find(tube, 'failed');
      if (total === 0) return { refusal: `${tube} has no buried jobs` };
      return moveJobs(tube, jobs.map(jobId).reverse(), total - jobs.length, move);
    }
    const ids = unique(selection);
    const jobs = await Promise.all(ids.map((id) => (/^[1-9]\d{0,14}$/.test(id) ? client.stats('job', id) : null)));
    const missing = ids.filter((_, index) => !isIn(jobs[index] ?? null, tube, 'buried'));
    if (missing.length > 0) return { refusal: `${tube} has no buried job ${cleanName(formatList(missing))}` };
    return moveJobs(tube, ids.map(Number), 0, move);
  }

  async function setPause(tube: string, seconds: number): Promise<void> {
    const [, stats] = await Promise.all([client.send(`pause-tube ${tube} ${seconds}`), client.stats('tube', tube)]);
    if (!stats) throw new HivetopError(`the tube ${tube} has vanished: it has no jobs and no clients`);
    if (figure(stats, 'pause') !== seconds) throw new HivetopError(`somebody else changed the pause of ${tube}`);
  }

  return {
    jobs: (queue, set, limit) => list(queue.id, set, limit),
    async detail(_queue, { id }) {
      const job = await client.stats('job', Number(id));
      return job && describeJob(client, job);
    },
    retry: (queue, selection) => planMove(queue.id, selection, 'retry'),
    delete: (queue, selection) => planMove(queue.id, selection, 'delete'),
    pause: async ({ id: tube }) => ({
      effects: [`Pause ${tube} for up to ${pauseDays} days. It still takes new jobs, and reserved jobs run on.`],
      warnings: ['The pause is lost when the server restarts, or when the tube has no jobs and no clients.'],
      async apply() {
        await setPause(tube, pauseDays * 86_400);
        return `${tube} is paused.`;
      },
    }),
    resume: async ({ id: tube }) => ({
      effects: [`Resume ${tube}: workers can reserve its jobs again.`],
      async apply() {
        await setPause(tube, 0);
        return `${tube} is not paused.`;
      },
    }),
  };
}
