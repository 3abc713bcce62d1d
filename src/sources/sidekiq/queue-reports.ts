import { cleanName } from '../../text/clean.ts';
import { formatCount } from '../../text/format.ts';
import type { QueueReport } from '../report.ts';
import type { Backlog } from './backlogs.ts';
import type { JobSet } from './job-set.ts';
import { noQueue } from './payload.ts';
import type { Process } from './roster.ts';
import type { Counts } from './throughput.ts';

type QueueInputs = {
  readonly names: readonly string[];
  readonly backlogs: ReadonlyMap<string, Backlog>;
  readonly live: readonly Process[] | null;
  readonly failed: readonly JobSet[];
  readonly delayed: readonly JobSet[];
  readonly paused: ReadonlySet<string> | null;
  readonly rates: Counts | null;
};

function tally(names: Iterable<string | null>): Map<string | null, number> {
  const counts = new Map<string | null, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return counts;
}

/** Gives how many jobs of a queue the sets hold, or null while that is not known. */
function counter(sets: readonly JobSet[]): (queue: string) => number | null {
  if (!sets.every(({ isIndexed }) => isIndexed)) return () => null;
  return (queue) => sets.reduce((sum, { byQueue }) => sum + (byQueue.get(queue)?.length ?? 0), 0);
}

export function queueReports({ names, backlogs, live, failed, delayed, paused, rates }: QueueInputs): QueueReport[] {
  const processes = live ?? [];
  const consumers = tally(processes.flatMap(({ beat }) => (beat.quiet ? [] : beat.queues)));
  const active = tally(processes.flatMap(({ activeQueues }) => activeQueues ?? []));
  const unlisted = new Set(processes.flatMap(({ beat, activeQueues }) => (activeQueues ? [] : beat.queues)));
  const [failedIn, delayedIn, deadIn] = [
    counter(failed),
    counter(delayed),
    counter(failed.filter(({ state }) => state === 'dead')),
  ];
  // The counters cover every queue, so they are a queue's own only when there is no other.
  const ownRates = backlogs.size === 1 ? rates : null;

  return names.map((id): QueueReport => {
    const backlog = backlogs.get(id);
    const [failures, dead] = [failedIn(id), deadIn(id)];
    return {
      id,
      name: id === noQueue.id ? noQueue.name : cleanName(id),
      waiting: backlog ? backlog.waiting : 0,
      active: live && !unlisted.has(id) ? (active.get(id) ?? 0) : null,
      delayed: delayedIn(id),
      failed: failures,
      oldestWaitSec: backlog?.oldestWaitSec ?? null,
      paused: paused?.has(id) ?? null,
      jobsPerSec: (backlog && ownRates?.jobs) ?? null,
      errorsPerSec: (backlog && ownRates?.errors) ?? null,
      consumers: live && backlog ? (consumers.get(id) ?? 0) : null,
      problem: backlog?.problem,
      facts: {
        ...(failures && dead !== null
          ? { Failed: `${formatCount(failures - dead)} awaiting a retry, ${formatCount(dead)} dead` }
          : {}),
        ...(backlog?.nextJob ? { 'Next job': backlog.nextJob } : {}),
      },
    };
  });
}
