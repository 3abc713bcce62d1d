import { setTimeout as sleep } from 'node:timers/promises';
import { inBatches } from '../../../collections.ts';
import type { LogEntry } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { parsePayload } from '../../../protocols/laravel/payload.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount, plural } from '../../../text/format.ts';
import { BulkReads } from '../../kit/bulk-reads.ts';
import { type Failure, FailureLog } from '../../kit/failure-log.ts';
import type { Client } from './client.ts';
import { jobId, scanIds } from './jobs/id-scan.ts';
import { figure, type Stats } from './replies.ts';

const maxIdsAtStart = 50_000;
const maxIdsPerCheck = 5000;
const maxRemembered = 100_000;

/** A job that is retried and buried again is a new entry. */
function burialKey(job: Stats): string {
  return `${jobId(job)}:${job.get('buries')}`;
}

/** Jobs that have gone are left out. */
async function describeBurials(client: Client, jobs: readonly Stats[], buriedAt: number | null): Promise<Failure[]> {
  const failures: Failure[] = [];
  // Every peek carries a body.
  for (const batch of inBatches(jobs, 100)) {
    const names = await client.sendAll(
      batch.map((job) => `peek ${jobId(job)}`),
      // Any other body than Laravel's may hold secrets.
      ({ id, body, bytes }) => id && (parsePayload(body)?.name ?? `(${formatCount(bytes)}-byte job)`),
    );
    for (const [at, job] of batch.entries()) {
      if (!names[at]) continue;
      failures.push({
        time: buriedAt ?? Date.now() - figure(job, 'age') * 1000,
        service: cleanName(job.get('tube') ?? ''),
        message: `${names[at]} buried as job ${jobId(job)} after ${plural(figure(job, 'reserves'), 'attempt')}`,
      });
    }
  }
  return failures;
}

/** Beanstalkd has no log, so buried jobs stand in for one. Lives across connections, so that none shows twice. */
export class BurialLog {
  readonly #seen = new Set<string>();
  #serverId: string | undefined;
  #newestId: number | null = null;

  constructor(private readonly checkMs: number = 1000) {}

  async read(client: Client, request: LogRequest): Promise<LogEntry[]> {
    const server = await client.serverStats();
    // Without a binlog, a restarted server gives out the same ids again.
    if (server.get('id') !== this.#serverId && figure(server, 'binlog-current-index') === 0) this.#seen.clear();
    this.#serverId = server.get('id');
    const buried = figure(server, 'current-jobs-buried');
    const found = await this.#search(client, buried, () => true, maxIdsAtStart);
    const fresh = found.filter((job) => !this.#seen.has(burialKey(job)));
    const log = new FailureLog('Beanstalkd', maxRemembered);
    const history = await log.read(request, async (count) => ({
      // The time of a burial is not kept, so stored entries carry the time of the put.
      failures: await describeBurials(client, fresh.slice(-count), null),
      total: buried - (found.length - fresh.length),
    }));
    this.#remember(fresh);
    if (log.isFollowed) this.#follow(client, figure(server, 'cmd-bury'), log).catch((error) => client.close(error));
    return history;
  }

  async #follow(client: Client, burialsAtStart: number, log: FailureLog): Promise<void> {
    let accounted = burialsAtStart;
    for (;;) {
      await sleep(this.checkMs, undefined, { ref: false });
      const burials = figure(await client.serverStats(), 'cmd-bury');
      if (burials <= accounted) continue;
      const wanted = burials - accounted;
      const fresh = await this.#search(client, wanted, (job) => !this.#seen.has(burialKey(job)), maxIdsPerCheck);
      const failures = await describeBurials(client, fresh, Date.now());
      this.#remember(fresh);
      log.send(failures);
      if (failures.length < wanted) {
        log.notice(`${plural(wanted - failures.length, 'buried job')} not shown: gone again, or not found by id.`);
      }
      // The search also finds jobs that were buried while it ran.
      const burialsNow = figure(await client.serverStats(), 'cmd-bury');
      accounted = Math.min(burialsNow, Math.max(burials, accounted + fresh.length));
    }
  }

  /** Buried jobs of all tubes, oldest first. */
  async #search(client: Client, wanted: number, accepts: (job: Stats) => boolean, maxIds: number): Promise<Stats[]> {
    if (wanted === 0) return [];
    const firstJobs = (await client.tubes()).map(async (tube) => {
      const stats = await client.stats('tube', tube);
      if (!stats || figure(stats, 'current-jobs-buried') === 0) return [];
      return Promise.all([client.firstJob(tube, 'buried'), client.firstJob(tube, 'ready')]);
    });
    const near = [this.#newestId, ...(await Promise.all(firstJobs)).flat()];
    const matches = (job: Stats): boolean => job.get('state') === 'buried' && accepts(job);
    const rounds: (readonly Stats[])[] = [];
    for await (const { found } of scanIds(client, new BulkReads(), { near, wanted, matches, maxIds }))
      rounds.push(found);
    return rounds.flat().sort((a, b) => jobId(a) - jobId(b));
  }

  #remember(jobs: readonly Stats[]): void {
    for (const job of jobs) {
      this.#seen.add(burialKey(job));
      this.#newestId = jobId(job);
    }
    for (const key of this.#seen) {
      if (this.#seen.size <= maxRemembered) break;
      this.#seen.delete(key);
    }
  }
}
