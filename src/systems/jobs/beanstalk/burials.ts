import { setTimeout as sleep } from 'node:timers/promises';
import { type LogEntry, levels } from '../../../model/log-entry.ts';
import type { LogRequest } from '../../../model/source.ts';
import { plural } from '../../../text/format.ts';
import type { Client } from './client.ts';
import { describeJobs, jobId, searchJobs } from './jobs.ts';
import { figure, type Stats } from './replies.ts';

const checkMs = 1000;
const maxIdsPerCheck = 5000;
const maxRemembered = 100_000;

/** A job that is retried and buried again is a new entry. */
function burialKey(job: Stats): string {
  return `${jobId(job)}:${job.get('buries')}`;
}

/** Beanstalkd has no log, so buried jobs stand in for one. Lives across connections, so that none shows twice. */
export class BurialLog {
  readonly #seen = new Set<string>();
  #serverId: string | undefined;
  #newestId: number | null = null;

  async read(client: Client, request: LogRequest): Promise<LogEntry[]> {
    const server = await client.serverStats();
    // Without a binlog, a restarted server gives out the same ids again.
    if (server.get('id') !== this.#serverId && figure(server, 'binlog-current-index') === 0) this.#seen.clear();
    this.#serverId = server.get('id');
    const buried = figure(server, 'current-jobs-buried');
    const found = await this.#search(client, buried, () => true);
    if (found.length < Math.min(buried, request.history)) {
      request.notice(`${plural(buried - found.length, 'buried job')} could not be found: Beanstalkd cannot list jobs.`);
    }
    const fresh = found.filter((job) => !this.#seen.has(burialKey(job)));
    // The time of a burial is not kept, so stored entries carry the time of the put.
    const history = await this.#toEntries(client, fresh.slice(Math.max(0, fresh.length - request.history)), null);
    this.#remember(fresh);
    if (request.live) {
      this.#follow(client, figure(server, 'cmd-bury'), request).catch((error) => client.close(error));
    }
    return history;
  }

  async #follow(client: Client, burialsAtStart: number, { live, notice }: LogRequest): Promise<void> {
    let accounted = burialsAtStart;
    for (;;) {
      await sleep(checkMs, undefined, { ref: false });
      const burials = figure(await client.serverStats(), 'cmd-bury');
      if (burials <= accounted) continue;
      const wanted = burials - accounted;
      const fresh = await this.#search(client, wanted, (job) => !this.#seen.has(burialKey(job)), maxIdsPerCheck);
      const entries = await this.#toEntries(client, fresh, Date.now());
      this.#remember(fresh);
      for (const entry of entries) live?.(entry);
      if (entries.length < wanted) {
        notice(`${plural(wanted - entries.length, 'buried job')} not shown: gone again, or not found by id.`);
      }
      // The search also finds jobs that were buried while it ran.
      const burialsNow = figure(await client.serverStats(), 'cmd-bury');
      accounted = Math.min(burialsNow, Math.max(burials, accounted + fresh.length));
    }
  }

  /** Buried jobs of all tubes, oldest first. */
  async #search(client: Client, wanted: number, accepts: (job: Stats) => boolean, maxIds?: number): Promise<Stats[]> {
    if (wanted === 0) return [];
    const firstJobs = (await client.tubes()).map(async (tube) => {
      const stats = await client.stats('tube', tube);
      if (!stats || figure(stats, 'current-jobs-buried') === 0) return [];
      return Promise.all([client.firstJob(tube, 'buried'), client.firstJob(tube, 'ready')]);
    });
    const near = [this.#newestId, ...(await Promise.all(firstJobs)).flat()];
    const matches = (job: Stats): boolean => job.get('state') === 'buried' && accepts(job);
    return (await searchJobs(client, { near, wanted, matches, maxIds })).sort((a, b) => jobId(a) - jobId(b));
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

  async #toEntries(client: Client, jobs: readonly Stats[], buriedAt: number | null): Promise<LogEntry[]> {
    const entries = await describeJobs(client, jobs, ({ id, name, queue, time }, job) => ({
      time: buriedAt ?? time ?? Date.now(),
      level: levels.error,
      service: queue,
      host: null,
      pool: null,
      pid: null,
      message: `${name} buried as job ${id} after ${plural(figure(job, 'reserves'), 'attempt')}`,
    }));
    return entries.sort((a, b) => a.time - b.time);
  }
}
