import type { AnyJobSet, JobRead, StoredDetail, StoredJob, StoredPage } from '../../../../model/job-controls.ts';
import { parseArguments, parsePayload } from '../../../../protocols/laravel/payload.ts';
import { cleanName } from '../../../../text/clean.ts';
import { formatBytes, formatCount, formatDuration } from '../../../../text/format.ts';
import type { BulkReads } from '../../../kit/bulk-reads.ts';
import { Pager } from '../../../kit/pager.ts';
import type { Client } from '../client.ts';
import { figure, isTubeName, type Stats } from '../replies.ts';
import { jobId, scanIds } from './id-scan.ts';

/** `body` is null in a job that was read without its arguments. */
export type TubeJob = { readonly stats: Stats; readonly body: Buffer | null };

type State = 'buried' | 'ready' | 'delayed' | 'reserved';

const states: Partial<Record<AnyJobSet, State>> = {
  failed: 'buried',
  waiting: 'ready',
  delayed: 'delayed',
  active: 'reserved',
};

/** What each list is sorted by, ahead of the id. */
const sortKeys: Readonly<Record<State, (job: Stats) => number>> = {
  buried: (job) => -jobId(job),
  ready: (job) => figure(job, 'pri'),
  delayed: (job) => figure(job, 'time-left'),
  reserved: () => 0,
};

/** The same for as long as nothing has happened to a job. */
export function stampOf(job: Stats | null): string {
  return ['tube', 'state', 'reserves', 'kicks'].map((name) => job?.get(name)).join(' ');
}

function argumentsOf(text: string): string {
  return (parsePayload(text) && parseArguments(text)) ?? text;
}

function describe(request: JobRead, stats: Stats, body: Buffer, readAt: number): StoredJob<TubeJob> {
  const text = body.toString();
  const state = cleanName(stats.get('state') ?? '');
  const tube = stats.get('tube') ?? '';
  const leftMs = figure(stats, 'time-left') * 1000;
  // A worker can renew its time to run, and the job then seems younger than it is.
  const startedAt = readAt + leftMs - figure(stats, 'ttr') * 1000;
  const hasArguments = request.arguments !== 'none';
  return {
    id: String(jobId(stats)),
    queueId: tube,
    queueName: cleanName(tube),
    name: parsePayload(text)?.name ?? `(${formatCount(body.length)}-byte job)`,
    state,
    error: null,
    time: readAt - figure(stats, 'age') * 1000,
    attempts: figure(stats, 'reserves'),
    arguments: hasArguments ? argumentsOf(text) : null,
    run:
      state === 'reserved'
        ? { startedAt: Math.min(readAt, startedAt + 1000), worker: null, progress: null }
        : undefined,
    ref: { stats, body: hasArguments ? body : null },
  };
}

export async function* readSet(client: Client, bulk: BulkReads, request: JobRead): AsyncGenerator<StoredPage<TubeJob>> {
  const state = states[request.set] ?? 'ready';
  const tubes = new Set((request.queueIds ?? (await client.tubes())).filter(isTubeName));
  const matches = (job: Stats | null): job is Stats => job?.get('state') === state && tubes.has(job.get('tube') ?? '');
  const readAt = Date.now();
  let found: Stats[] = [];
  if (request.ids) {
    found = (await client.jobStats(request.ids.filter((id) => /^[1-9]\d{0,14}$/.test(id)).map(Number))).filter(matches);
  } else {
    const countIn = async (tube: string): Promise<number> => {
      const stats = await client.stats('tube', tube);
      return stats ? figure(stats, `current-jobs-${state}`) : 0;
    };
    const counts = await Promise.all([...tubes].map(countIn));
    const filled = [...tubes].filter((_, at) => counts[at]);
    const sum = (some: readonly number[]): number => some.reduce((total, count) => total + count, 0);
    yield { jobs: [], read: 0, total: sum(counts) };
    if (filled.length === 0) return;
    // Reserved jobs cannot be peeked at, but were taken from just ahead of the ready ones.
    const near = await client.firstJobs(filled, state === 'reserved' ? 'ready' : state);
    const recount = async (): Promise<number> => sum(await Promise.all(filled.map(countIn)));
    for await (const round of scanIds(client, bulk, { near, wanted: sum(counts), matches, recount })) {
      found = found.concat(round.found);
      yield { jobs: [], read: 0, gap: round.gap };
    }
  }
  const sorted = found
    .map((stats) => ({ stats, key: sortKeys[state](stats), id: jobId(stats) }))
    .sort((a, b) => a.key - b.key || a.id - b.id);
  const pager = new Pager<Buffer | null>(bulk, (body) => body?.length ?? 0, 2000, 16);
  const peek = (first: number, last: number): Promise<(Buffer | null)[]> =>
    client.bodies(sorted.slice(first, last + 1).map(({ id }) => id));
  let at = 0;
  for await (const bodies of pager.range(sorted.length, peek)) {
    const jobs = sorted.slice(at, at + bodies.length).flatMap(({ stats }, offset) => {
      const body = bodies[offset];
      return body ? [describe(request, stats, body, readAt)] : [];
    });
    at += bodies.length;
    yield { jobs, read: bodies.length };
  }
}

export async function readDetail(client: Client, { ref }: StoredJob<TubeJob>): Promise<StoredDetail | null> {
  const ids = [jobId(ref.stats)];
  const [[job], [body]] = await Promise.all([client.jobStats(ids), client.bodies(ids)]);
  if (!job || !body || stampOf(job) !== stampOf(ref.stats)) return null;
  const text = body.toString();
  const timeLeft = formatDuration(figure(job, 'time-left') * 1000);
  return {
    arguments: argumentsOf(text),
    backtrace: [],
    logs: [],
    facts: {
      ...parsePayload(text)?.facts,
      Size: formatBytes(body.length),
      Priority: formatCount(figure(job, 'pri')),
      'Time to run': formatDuration(figure(job, 'ttr') * 1000),
      ...(job.get('state') === 'delayed' && { 'Ready in': timeLeft }),
      ...(job.get('state') === 'reserved' && { 'Times out in': timeLeft }),
      Releases: formatCount(figure(job, 'releases')),
      Timeouts: formatCount(figure(job, 'timeouts')),
      Burials: formatCount(figure(job, 'buries')),
      Kicks: formatCount(figure(job, 'kicks')),
    },
  };
}
