import type { WorkerRow } from '../../fleet/snapshot.ts';
import type { Session } from '../../session.ts';
import type { FoundJob } from './found-job.ts';
import type { JobQuery } from './query.ts';
import { type SearchOptions, type SearchResult, searchJobs } from './search.ts';

export type RunningJobRow = {
  readonly key: string;
  readonly id: string | null;
  readonly name: string;
  readonly queue: string | null;
  readonly startedAt: number | null;
  readonly progress: string | null;
  /** For people, and its row where the fleet has one: that leads to its logs. */
  readonly worker: string | null;
  readonly workerRow: WorkerRow | null;
  /** Null where only its worker reports it. */
  readonly job: FoundJob | null;
};

function nameOf({ host, pid, service }: WorkerRow): string {
  return pid === null ? service : `${host ?? service}:${pid}`;
}

/**
 * The jobs that are running, longest first. With no query that is all of them, also those that only a worker
 * reports because its system lists no jobs.
 */
export async function listRunningJobs(
  session: Session,
  query?: JobQuery,
  options: Omit<SearchOptions, 'onJobs'> = {},
): Promise<SearchResult & { readonly jobs: readonly RunningJobRow[] }> {
  const found: FoundJob[] = [];
  const onJobs = (jobs: readonly FoundJob[]): number => found.push(...jobs);
  const result = await searchJobs(session, { ...query, states: query?.states ?? ['active'] }, { ...options, onJobs });
  const { workers } = session.fleet.whole();
  const byId = new Map(
    workers.flatMap((row) => row.parts.map(({ origin, worker }) => [`${origin.key} ${worker.id}`, row] as const)),
  );
  const listed = found.map((job): RunningJobRow => {
    const { key, id, name, queue, origin, run } = job;
    const { startedAt = null, progress = null, worker = null, workerId } = run ?? {};
    return {
      key,
      id,
      name,
      queue,
      startedAt,
      progress,
      worker,
      workerRow: byId.get(`${origin.key} ${workerId}`) ?? null,
      job,
    };
  });
  const queuesListed = new Set(found.map(({ queue }) => queue));
  const isListed = (row: WorkerRow): boolean =>
    row.parts.some(
      ({ origin, worker }) => session.controls(origin).jobs || worker.queues?.some((queue) => queuesListed.has(queue)),
    );
  const reported = (query ? [] : workers.filter((row) => row.jobs.length > 0 && !row.stale && !isListed(row))).flatMap(
    (row) =>
      row.jobs.map(({ id = null, name, queue, startedAt, progress = null }, at): RunningJobRow => {
        const key = `${row.id} ${id ?? `${startedAt} ${at}`}`;
        return { key, id, name, queue, startedAt, progress, worker: nameOf(row), workerRow: row, job: null };
      }),
  );
  const start = ({ startedAt }: RunningJobRow): number => startedAt ?? Number.MAX_SAFE_INTEGER;
  return { ...result, jobs: [...listed, ...reported].sort((a, b) => start(a) - start(b)) };
}
