import { unique } from '../../collections.ts';
import type { JobRead, StoredJob, StoredPage } from '../../model/job-controls.ts';
import type { Session } from '../../session.ts';
import { formatCount, plural } from '../../text/format.ts';
import { type FoundJob, type ShowOptions, toFoundJob } from './found-job.ts';
import { ahead, type Part, planParts, readAhead } from './parts.ts';
import { JobFilter, type JobQuery } from './query.ts';
import { noSuchQueue, queuesNamed } from './queue-names.ts';

export type SearchProgress = {
  /** How many jobs have been looked at, of about how many. */
  readonly read: number;
  readonly total: number;
  readonly found: number;
};

export type SearchResult = SearchProgress & {
  /** `limit`: there are more than were asked for, or may be. */
  readonly end: 'complete' | 'limit' | 'stopped';
  /** Why some jobs could not be read. */
  readonly gaps: readonly string[];
};

export type SearchOptions = ShowOptions & {
  /** Gets the jobs as they are found. The search waits for a promise that it gives. */
  onJobs(jobs: readonly FoundJob[]): unknown;
  onProgress?(progress: SearchProgress): void;
  /** Ends the search, which then resolves as `stopped`. */
  readonly signal?: AbortSignal;
  /** Saves reading them. */
  readonly withoutArguments?: boolean;
  /** Failed jobs are given as they are read, even where that is not newest first. */
  readonly inAnyOrder?: boolean;
  /** For a write, which must also reach a second job that has the same id. */
  readonly keepsRepeats?: boolean;
  /** Passes over a job that the query chooses, which then counts toward no limit. */
  skips?(job: StoredJob): boolean;
};

/** Bounds the memory for sorting failures, and for telling that a job has been met before. */
const mostHeld = 250_000;

export function describeProgress({ read, total, found }: SearchProgress): string {
  return `read ${formatCount(read)} of ${plural(Math.max(read, total), 'job')}, found ${formatCount(found)}`;
}

function newestFirst(jobs: StoredJob[]): StoredJob[] {
  return jobs.sort((a, b) => (b.time ?? 0) - (a.time ?? 0));
}

class Search {
  readonly #filter: JobFilter;
  readonly #gaps: string[] = [];
  readonly #parts: readonly Part[];
  readonly #progress = { read: 0, total: 0, found: 0 };
  readonly #perQueue = new Map<string, number>();
  /** In what state each job was met, by queue and id. */
  readonly #met = new Map<string, string>();
  #end: SearchResult['end'] = 'complete';

  constructor(
    private readonly session: Session,
    private readonly query: JobQuery,
    private readonly options: SearchOptions,
  ) {
    this.#filter = new JobFilter(query);
    this.#parts = planParts(session, query, this.#gaps);
    for (const { total } of this.#parts) this.#progress.total += total;
  }

  async run(): Promise<SearchResult> {
    const readers: (ReturnType<typeof readAhead> | null)[] = [];
    for (const [at, part] of this.#parts.entries()) {
      if (this.options.signal?.aborted) break;
      if (this.#room <= 0) {
        if (this.#parts.slice(at).some(({ total }) => total > 0)) this.#end = 'limit';
        break;
      }
      // A later set is not begun early, or a job that moves into it meanwhile would be missed.
      for (const next of this.#parts.slice(readers.length, at + ahead.parts)) {
        if (next.set === part.set) readers.push(readAhead(this.session, next, this.#requestFor(next)));
      }
      await this.#readPart(part, readers[at] as ReturnType<typeof readAhead>);
      readers[at] = null;
    }
    const end = this.options.signal?.aborted ? 'stopped' : this.#end;
    return { ...this.#progress, end, gaps: unique(this.#gaps) };
  }

  get #room(): number {
    return (this.query.limit ?? Number.POSITIVE_INFINITY) - this.#progress.found;
  }

  #needsSorting({ set, controls }: Part): boolean {
    return set === 'failed' && Boolean(controls.hasUnsortedFailures) && !this.options.inAnyOrder;
  }

  #requestFor(part: Part): JobRead {
    const { hint, keepsAll, searchesArguments } = this.#filter;
    const { ids, limit, limitPerQueue = limit } = this.query;
    const shown = this.options.withoutArguments ? 'none' : 'shown';
    const isBounded =
      keepsAll && !this.#needsSorting(part) && part.queueIds?.length === 1 && limitPerQueue !== undefined;
    return {
      queueIds: part.queueIds,
      set: part.set,
      ids,
      hint,
      arguments: searchesArguments ? 'searched' : shown,
      limit: isBounded ? Math.min(limitPerQueue, limit ?? limitPerQueue) : undefined,
    };
  }

  async #readPart(part: Part, next: () => Promise<StoredPage | null>): Promise<void> {
    const { query, options } = this;
    const progress = this.#progress;
    const [onlyId, other] = part.queueIds ?? [];
    const ownName = other === undefined ? part.rows.get(onlyId ?? '')?.name : undefined;
    let held: StoredJob[] = [];
    for (let read = 0, page = await next(); page && !options.signal?.aborted; page = await next()) {
      progress.total += (page.total ?? part.total) - part.total;
      part.total = page.total ?? part.total;
      progress.read += page.read;
      read += page.read;
      if (page.gap)
        this.#gaps.push(`${ownName ? `queue ${ownName}` : part.origin.observation.system.name}: ${page.gap}`);
      const jobs = this.#filter.apply(part.set, page.jobs).filter((job) => !options.skips?.(job));
      if (this.#needsSorting(part)) {
        for (const job of jobs) held.push(job);
        if (held.length > Math.max(2 * this.#room, 10_000)) held = newestFirst(held).slice(0, this.#room + 1);
        if (held.length >= mostHeld) await this.#give(part, newestFirst(held.splice(0)));
      } else await this.#give(part, jobs);
      options.onProgress?.({ ...progress });
      const isQueueFull =
        ownName !== undefined &&
        (this.#perQueue.get(`${part.origin.key} ${onlyId}`) ?? 0) >= (query.limitPerQueue ?? Number.POSITIVE_INFINITY);
      if (this.#room > 0 && !isQueueFull) continue;
      if (read < part.total) this.#end = 'limit';
      break;
    }
    await this.#give(part, newestFirst(held));
  }

  /** A job that moves on during the search is met twice. Where ids can repeat, two in the same state are two jobs. */
  #wasMet(queueKey: string, { id, state, attempts }: StoredJob, hasUniqueIds = false): boolean {
    const [key, place] = [`${queueKey} ${id}`, `${state} ${attempts}`];
    const before = this.#met.get(key);
    if (before === undefined && this.#met.size < mostHeld) this.#met.set(key, place);
    return before !== undefined && (hasUniqueIds || before !== place);
  }

  async #give({ origin, controls, set, rows }: Part, jobs: readonly StoredJob[]): Promise<void> {
    const { limitPerQueue = Number.POSITIVE_INFINITY } = this.query;
    const found: FoundJob[] = [];
    for (const job of jobs) {
      const queueKey = `${origin.key} ${job.queueId}`;
      const count = this.#perQueue.get(queueKey) ?? 0;
      if (this.#room <= 0 || count >= limitPerQueue) this.#end = 'limit';
      else if (this.options.keepsRepeats || !this.#wasMet(queueKey, job, controls.hasUniqueIds)) {
        this.#perQueue.set(queueKey, count + 1);
        this.#progress.found++;
        found.push(toFoundJob(origin, rows.get(job.queueId)?.name ?? job.queueName ?? '', set, job, this.options));
      }
    }
    if (found.length > 0) await this.options.onJobs(found);
  }
}

/** Reads whole sets in pages, and hands over the jobs that the query chooses. */
export async function searchJobs(session: Session, query: JobQuery, options: SearchOptions): Promise<SearchResult> {
  const result = await new Search(session, query, options).run();
  const { queueName } = query;
  const { queues } = session.fleet.whole();
  if (queueName !== undefined && result.found === 0 && queuesNamed(queues, queueName).length === 0)
    throw noSuchQueue(queues, queueName);
  return result;
}
