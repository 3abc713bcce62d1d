import type { Bounds } from '../../../model/metrics.ts';
import type { Facts, QueueObservation } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatCount } from '../../../text/format.ts';
import type { Listing } from '../../../transports/redis/collections.ts';
import type { ReadSchedule } from '../../kit/read-schedule.ts';
import { Backlog } from './backlog.ts';
import type { JobSet } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';
import { noQueue } from './payload.ts';
import type { RateReading } from './rates.ts';
import type { Roster } from './roster.ts';
import type { StoredSets } from './stored-sets.ts';

export const maxQueues = 20_000;

type Queue = {
  readonly id: string;
  readonly name: string;
  /** Null for the jobs that name no queue. */
  readonly backlog: Backlog | null;
  /** In the set of queues, or named by a process or a stored job. */
  exists: boolean;
  consumers: number;
  /** Null when a process that serves it does not list its jobs. */
  active: number | null;
};

/** Gives how many jobs of a queue the sets hold, or null while that is not known. */
function counter(sets: readonly JobSet[]): (queue: string) => number | null {
  if (!sets.every(({ isIndexed }) => isIndexed)) return () => null;
  const filled = sets.map(({ index }) => index.counts).filter(({ size }) => size > 0);
  return (queue) => filled.reduce((sum, counts) => sum + (counts.get(queue) ?? 0), 0);
}

function factsOf(failed: number | null, dead: number | null, nextJob: string | undefined): Facts {
  const facts: Record<string, string> = {};
  if (failed && dead !== null)
    facts.Failed = `${formatCount(failed - dead)} awaiting a retry, ${formatCount(dead)} dead`;
  if (nextJob) facts['Next job'] = nextJob;
  return facts;
}

/** The queues of one installation. */
export class Queues {
  /** There are more than `maxQueues`. */
  cut = false;
  readonly #queues = new Map<string, Queue>();
  #listedFrom: readonly unknown[] = [];

  constructor(
    private readonly space: Keyspace,
    private readonly roster: Roster,
    private readonly sets: StoredSets,
    private readonly schedule: ReadSchedule<Backlog>,
  ) {}

  /** Reads those that are due. */
  async read(listed: Listing<ReadonlySet<string>> | null): Promise<void> {
    this.#list(listed);
    await this.schedule.run(this.#backlogs(), (backlog) => backlog.read());
  }

  /** Reads those that the sets have named since. */
  async readNew(listed: Listing<ReadonlySet<string>> | null): Promise<void> {
    this.#list(listed);
    await Promise.all(
      this.#backlogs()
        .filter(({ waiting }) => waiting === undefined)
        .map((backlog) => backlog.read()),
    );
  }

  #backlogs(): Backlog[] {
    return [...this.#queues.values()].map(({ backlog }) => backlog).filter((backlog) => backlog !== null);
  }

  /** Works out which queues there are, and who serves them. */
  #list(listed: Listing<ReadonlySet<string>> | null): void {
    const { live } = this.roster;
    const inputs = [listed, live, ...this.sets.all.map(({ index }) => index.revision)];
    // While the list is cut, room may have come free.
    if (!this.cut && inputs.every((input, at) => input === this.#listedFrom[at])) return;
    this.#listedFrom = inputs;
    this.cut = listed?.cut ?? false;
    for (const queue of this.#queues.values()) Object.assign(queue, { exists: false, consumers: 0, active: 0 });
    for (const name of listed?.items ?? []) this.#add(name);
    // A queue joins the list only with its first push, and Lumpik keeps no list at all.
    for (const { beat, activeQueues } of live ?? []) {
      for (const name of beat.queues) {
        const queue = this.#add(name);
        if (queue && !beat.quiet) queue.consumers++;
        if (queue && !activeQueues) queue.active = null;
      }
    }
    for (const { index } of this.sets.all) for (const name of index.counts.keys()) this.#add(name);
    for (const name of (live ?? []).flatMap(({ activeQueues }) => activeQueues ?? [])) {
      const queue = name === null ? undefined : this.#queues.get(name);
      if (queue && queue.active !== null) queue.active++;
    }
    for (const { id, exists } of this.#queues.values()) if (!exists) this.#queues.delete(id);
  }

  #add(id: string): Queue | undefined {
    let queue = this.#queues.get(id);
    if (queue) queue.exists = true;
    else if (this.#queues.size >= maxQueues) this.cut = true;
    else {
      const [name, backlog] = id === noQueue.id ? [noQueue.name, null] : [cleanName(id), new Backlog(this.space, id)];
      queue = { id, name, backlog, exists: true, consumers: 0, active: 0 };
      this.#queues.set(id, queue);
    }
    return queue;
  }

  observations(
    paused: ReadonlySet<string> | null,
    rates: RateReading,
    failuresPerSec: ReadonlyMap<string, number>,
  ): QueueObservation[] {
    const { roster, sets } = this;
    const [failedIn, delayedIn] = [counter(sets.failed), counter(sets.delayed)];
    const deadIn = counter(sets.failed.filter(({ state }) => state === 'dead'));
    const now = this.space.link.now();
    // The counters cover every queue, so they are a queue's own only when there is no other.
    const ownRates = this.#backlogs().length === 1 ? rates.perSec : null;

    return Array.from(this.#queues.values(), ({ id, name, backlog, consumers, active }): QueueObservation => {
      const [failed, wait] = [failedIn(id), backlog?.wait.at(now)];
      const leastErrors = ownRates ? undefined : failuresPerSec.get(name);
      const bounds: Bounds = {
        ...(wait?.bound && { oldestWaitSec: wait.bound }),
        ...((leastErrors || (ownRates && rates.omitsErrors)) && { errorsPerSec: 'atLeast' }),
        ...(roster.live && roster.isPartial && { consumers: 'atLeast', active: 'atLeast' }),
      };
      return {
        id,
        name,
        waiting: backlog ? (backlog.waiting ?? null) : 0,
        active: roster.live ? active : null,
        delayed: delayedIn(id),
        failed,
        oldestWaitSec: wait?.sec ?? null,
        seenAt: backlog ? this.schedule.seenAt(backlog) : undefined,
        paused: paused?.has(id) ?? null,
        jobsPerSec: (backlog && ownRates?.jobs) ?? null,
        errorsPerSec: (backlog && (ownRates?.errors ?? leastErrors)) ?? null,
        consumers: roster.live && backlog ? consumers : null,
        bounds,
        problem: backlog?.problem,
        facts: factsOf(failed, deadIn(id), backlog?.wait.next?.remark),
      };
    });
  }
}
