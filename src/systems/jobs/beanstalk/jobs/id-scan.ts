import { formatCount } from '../../../../text/format.ts';
import type { BulkReads } from '../../../kit/bulk-reads.ts';
import { Pager } from '../../../kit/pager.ts';
import type { Client } from '../client.ts';
import { figure, type Stats } from '../replies.ts';

export const maxScannedIds = 1_000_000;
/** What one `stats-job` costs the link, question and answer. */
const statsBytes = 180;
const largestRound = 16_000;

export function jobId(job: Stats): number {
  return figure(job, 'id');
}

export type IdScan = {
  /** Ids near which the jobs are likely to be. Ids near the newest are tried in any case. */
  readonly near: readonly (number | null)[];
  readonly wanted: number;
  readonly matches: (job: Stats) => boolean;
  readonly maxIds?: number;
  /** How many jobs match now. With it, a scan of a moving tube ends once it has all that are left. */
  readonly recount?: () => Promise<number>;
};

/** `gap` says why the scan ended before it had every job. */
export type ScanRound = { readonly found: readonly Stats[]; readonly gap?: string };

/** Beanstalkd cannot list jobs, but their ids count up, so this asks about ever wider rings of ids. */
export async function* scanIds(client: Client, bulk: BulkReads, scan: IdScan): AsyncGenerator<ScanRound> {
  const { wanted, matches, recount, maxIds = maxScannedIds } = scan;
  const server = await client.serverStats();
  const puts = figure(server, 'total-jobs');
  // With a binlog, ids go on from the jobs of an earlier run, and nothing tells the newest.
  const lastId = figure(server, 'binlog-current-index') > 0 ? Number.POSITIVE_INFINITY : puts;
  const centres = [...scan.near.filter((id) => id !== null), puts];
  const pager = new Pager<Stats | null>(bulk, () => statsBytes, 2000, 2000);
  const matching = async (ids: readonly number[]): Promise<Stats[]> => {
    const jobs: Stats[] = [];
    const ask = (first: number, last: number): Promise<(Stats | null)[]> => client.jobStats(ids.slice(first, last + 1));
    for await (const page of pager.range(ids.length, ask))
      for (const job of page) if (job && matches(job)) jobs.push(job);
    return jobs;
  };
  const asked = new Set<number>();
  const foundIds: number[] = [];
  let radius = 0;
  for (let size = Math.max(16, wanted), recountAt = 0; asked.size < Math.min(maxIds, lastId); size *= 2) {
    const ids: number[] = [];
    for (; ids.length < Math.min(size, largestRound) && asked.size < Math.min(maxIds, lastId); radius++) {
      for (const id of centres.flatMap((centre) => [centre + radius, centre - radius])) {
        if (id < 1 || id > lastId || asked.has(id)) continue;
        asked.add(id);
        ids.push(id);
      }
    }
    const found = await matching(ids);
    for (const job of found) foundIds.push(jobId(job));
    yield { found };
    if (!recount) {
      if (foundIds.length >= wanted) return;
    } else if (foundIds.length >= wanted || (found.length === 0 && asked.size >= recountAt)) {
      // A count that has moved, or jobs that have come into the state since, must not pass for the ones not yet found.
      recountAt = 2 * asked.size;
      const [count, now] = await Promise.all([recount(), client.serverStats()]);
      const isStill = ['total-jobs', 'cmd-delete', 'cmd-bury', 'cmd-release'].every(
        (name) => now.get(name) === server.get(name),
      );
      if (isStill && foundIds.length >= count) return;
      const newer = Array.from(
        { length: Math.min(largestRound, figure(now, 'total-jobs') - puts) },
        (_, at) => puts + at + 1,
      );
      const present = await matching([...foundIds, ...newer.filter((id) => !asked.has(id))]);
      if (present.length >= Math.min(count, await recount())) return;
    }
  }
  if (asked.size >= lastId) return;
  const found = `found ${formatCount(foundIds.length)} of ${formatCount(wanted)}`;
  yield { found: [], gap: `Beanstalkd cannot list jobs, and a search of ${formatCount(maxIds)} ids ${found}` };
}
