import { inBatches } from '../../../collections.ts';
import type { JobDetail } from '../../../model/job-controls.ts';
import { cleanName, cleanText } from '../../../text/clean.ts';
import { formatBytes, formatCount, formatDuration } from '../../../text/format.ts';
import { hiddenArguments, parsePayload } from '../laravel/payload.ts';
import type { Client } from './client.ts';
import { figure, maxJobBytes, type Stats } from './replies.ts';

export const maxSearchedIds = 50_000;
const maxBatch = 1000;

export function jobId(job: Stats): number {
  return figure(job, 'id');
}

export type Search = {
  /** Ids near which the jobs are likely to be. Ids near the newest are tried in any case. */
  readonly near: readonly (number | null)[];
  /** The search ends when it has this many. */
  readonly wanted: number;
  readonly matches: (job: Stats) => boolean;
  readonly maxIds?: number;
};

/** Beanstalkd cannot list jobs, but their ids count up, so this asks about ever wider rings of ids. */
export async function searchJobs(client: Client, search: Search): Promise<Stats[]> {
  const { wanted, matches, maxIds = maxSearchedIds } = search;
  const server = await client.serverStats();
  const puts = figure(server, 'total-jobs');
  // With a binlog, ids go on from the jobs of an earlier run, and nothing tells the newest.
  const lastId = figure(server, 'binlog-current-index') > 0 ? Number.POSITIVE_INFINITY : puts;
  const centres = [...search.near.filter((id) => id !== null), puts];
  const asked = new Set<number>();
  const found: Stats[] = [];
  let radius = 0;
  for (let size = 16; found.length < wanted && asked.size < Math.min(maxIds, lastId); size *= 2) {
    const replies: Promise<Stats | null>[] = [];
    for (; replies.length < Math.min(size, maxBatch) && asked.size < Math.min(maxIds, lastId); radius++) {
      for (const id of centres.flatMap((centre) => [centre + radius, centre - radius])) {
        if (id < 1 || id > lastId || asked.has(id)) continue;
        asked.add(id);
        replies.push(client.stats('job', id));
      }
    }
    for (const job of await Promise.all(replies)) if (job && matches(job)) found.push(job);
  }
  return found;
}

/** Null when the job has gone. */
export async function describeJob(client: Client, job: Stats): Promise<JobDetail | null> {
  const { status, body, bytes } = await client.send(`peek ${jobId(job)}`);
  if (status !== 'FOUND') return null;
  const laravel = parsePayload(body);
  const state = cleanName(job.get('state') ?? '');
  const cut = bytes > maxJobBytes ? `… [${formatCount(bytes - maxJobBytes)} more bytes cut]` : '';
  const timeLeft = formatDuration(figure(job, 'time-left') * 1000);
  return {
    id: String(jobId(job)),
    queue: cleanName(job.get('tube') ?? ''),
    // Any other body may hold secrets, so it shows only when that one job is opened.
    name: laravel?.name ?? `(${formatCount(bytes)}-byte job)`,
    state,
    error: null,
    time: Date.now() - figure(job, 'age') * 1000,
    attempts: figure(job, 'reserves'),
    arguments: laravel ? hiddenArguments : cleanText(body) + cut,
    backtrace: [],
    logs: [],
    facts: {
      ...laravel?.facts,
      Size: formatBytes(bytes),
      Priority: formatCount(figure(job, 'pri')),
      'Time to run': formatDuration(figure(job, 'ttr') * 1000),
      ...(state === 'delayed' && { 'Ready in': timeLeft }),
      ...(state === 'reserved' && { 'Times out in': timeLeft }),
      Releases: formatCount(figure(job, 'releases')),
      Timeouts: formatCount(figure(job, 'timeouts')),
      Burials: formatCount(figure(job, 'buries')),
      Kicks: formatCount(figure(job, 'kicks')),
    },
  };
}

/** A hundred at a time, since every peek carries a body. Jobs that have gone are left out. */
export async function describeJobs<Kept>(
  client: Client,
  jobs: readonly Stats[],
  keep: (detail: JobDetail, job: Stats) => Kept,
): Promise<Kept[]> {
  const kept: Kept[] = [];
  for (const batch of inBatches(jobs, 100)) {
    const reads = batch.map(async (job) => {
      const detail = await describeJob(client, job);
      return detail ? [keep(detail, job)] : [];
    });
    kept.push(...(await Promise.all(reads)).flat());
  }
  return kept;
}
