import type { Facts, QueueObservation } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount } from '../../../text/format.ts';
import type { Listing } from '../../../transports/redis/collections.ts';
import type { Backlog } from './backlogs.ts';
import type { JobSet } from './job-set.ts';
import { noQueue } from './payload.ts';
import type { Process } from './roster.ts';
import type { Counts } from './throughput.ts';

export const maxQueues = 20_000;

/** A queue, with all that is known of it but its backlog. */
type Row = {
  readonly id: string;
  readonly name: string;
  /** In the set of queues, or named by a process or a stored job. */
  exists: boolean;
  consumers: number;
  /** Null when a process that serves it does not list its jobs. */
  active: number | null;
  last?: { readonly report: QueueObservation; readonly backlog: Backlog | undefined; readonly dead: number | null };
};

type Readings = {
  readonly backlogs: ReadonlyMap<string, Backlog>;
  readonly paused: ReadonlySet<string> | null;
  readonly rates: Counts | null;
};

/** Gives how many jobs of a queue the sets hold, or null while that is not known. */
function counter(sets: readonly JobSet[]): (queue: string) => number | null {
  if (!sets.every(({ isIndexed }) => isIndexed)) return () => null;
  const filled = sets.filter(({ counts }) => counts.size > 0);
  return (queue) => filled.reduce((sum, { counts }) => sum + (counts.get(queue) ?? 0), 0);
}

function factsOf(failed: number | null, dead: number | null, nextJob: string | undefined): Facts {
  const facts: Record<string, string> = {};
  if (failed && dead !== null)
    facts.Failed = `${formatCount(failed - dead)} awaiting a retry, ${formatCount(dead)} dead`;
  if (nextJob) facts['Next job'] = nextJob;
  return facts;
}

/** The queues of one installation. */
export class QueueReports {
  /** The real queues. */
  names: readonly string[] = [];
  /** There are more than `maxQueues`. */
  cut = false;
  readonly #rows = new Map<string, Row>();
  #from: { listed?: unknown; live?: readonly Process[] | null; revision?: number } = {};

  constructor(private readonly sets: { readonly failed: readonly JobSet[]; readonly delayed: readonly JobSet[] }) {}

  /** Works out which queues there are, and who serves them. */
  survey(listed: Listing<ReadonlySet<string>> | null, live: readonly Process[] | null): void {
    const sets = [...this.sets.failed, ...this.sets.delayed];
    const revision = sets.reduce((sum, set) => sum + set.revision, 0);
    const from = this.#from;
    if (from.listed === listed && from.live === live && from.revision === revision) return;
    this.#from = { listed, live, revision };
    this.cut = listed?.cut ?? false;
    for (const row of this.#rows.values()) {
      row.exists = false;
      row.consumers = 0;
      row.active = 0;
    }
    for (const name of listed?.items ?? []) this.#meet(name);
    // A queue joins the list only with its first push, and Lumpik keeps no list at all.
    for (const { beat, activeQueues } of live ?? []) {
      for (const name of beat.queues) {
        const row = this.#meet(name);
        if (row && !beat.quiet) row.consumers++;
        if (row && !activeQueues) row.active = null;
      }
    }
    for (const { counts } of sets) for (const name of counts.keys()) this.#meet(name);
    for (const { activeQueues } of live ?? []) {
      for (const name of activeQueues ?? []) {
        const row = name === null ? undefined : this.#rows.get(name);
        if (row && row.active !== null) row.active++;
      }
    }
    for (const { id, exists } of this.#rows.values()) if (!exists) this.#rows.delete(id);
    this.names = [...this.#rows.keys()].filter((name) => name !== noQueue.id);
  }

  #meet(id: string): Row | undefined {
    let row = this.#rows.get(id);
    if (row) row.exists = true;
    else if (this.#rows.size >= maxQueues) {
      this.cut = true;
      // Room may come free as this survey ends.
      this.#from.revision = undefined;
    } else {
      row = { id, name: id === noQueue.id ? noQueue.name : cleanName(id), exists: true, consumers: 0, active: 0 };
      this.#rows.set(id, row);
    }
    return row;
  }

  reports({ backlogs, paused: pausedNames, rates }: Readings): QueueObservation[] {
    const { failed: failedSets, delayed: delayedSets } = this.sets;
    const [failedIn, delayedIn] = [counter(failedSets), counter(delayedSets)];
    const deadIn = counter(failedSets.filter(({ state }) => state === 'dead'));
    const hasRoster = Boolean(this.#from.live);
    // The counters cover every queue, so they are a queue's own only when there is no other.
    const ownRates = backlogs.size === 1 ? rates : null;

    return Array.from(this.#rows.values(), (row): QueueObservation => {
      const { id, last } = row;
      const backlog = backlogs.get(id);
      const failed = failedIn(id);
      const dead = deadIn(id);
      const hasSameFacts =
        last && last.report.failed === failed && last.dead === dead && last.backlog?.nextJob === backlog?.nextJob;
      const report = {
        id,
        name: row.name,
        waiting: backlog ? backlog.waiting : 0,
        active: hasRoster ? row.active : null,
        delayed: delayedIn(id),
        failed,
        oldestWaitSec: backlog?.oldestWaitSec ?? null,
        paused: pausedNames?.has(id) ?? null,
        jobsPerSec: (backlog && ownRates?.jobs) ?? null,
        errorsPerSec: (backlog && ownRates?.errors) ?? null,
        consumers: hasRoster && backlog ? row.consumers : null,
        problem: backlog?.problem,
        facts: hasSameFacts ? last.report.facts : factsOf(failed, dead, backlog?.nextJob),
      };
      row.last = { report, backlog, dead };
      return report;
    });
  }
}
