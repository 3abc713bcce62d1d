import type { Facts } from '../../../model/observation.ts';
import { type Pending, pendingOf } from '../../../model/pending.ts';
import { formatCount } from '../../../text/format.ts';
import { JobSet, type OnJob, type SetState } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';

/** How long a poll waits for a set to catch up: longer where it may be the only poll, or is the first. */
const waitMs = { first: 600, usual: 100 };
/** How long a command waits for large sets to be read through. */
const longestReadMs = 20_000;

/** The retry, dead and scheduled sets of one installation. */
export class StoredSets {
  readonly failed: readonly JobSet[];
  readonly delayed: readonly JobSet[];
  readonly all: readonly JobSet[];
  readonly #awaitedUntil = performance.now() + longestReadMs;

  constructor(
    private readonly space: Keyspace,
    onFailure: OnJob,
  ) {
    // go-workers2 keeps its retries under a name of its own.
    this.failed = (['retry', 'goretry', 'dead'] as const).map(
      (name) => new JobSet(space, name, name === 'dead' ? name : 'retry', onFailure),
    );
    this.delayed = [new JobSet(space, 'schedule', 'scheduled', () => {})];
    this.all = [...this.failed, ...this.delayed];
  }

  async catchUp(workerNow: () => number): Promise<void> {
    const { once, bulk } = this.space.link;
    // On a far server the wait would mostly be in vain.
    const msFor = ({ hasRecent }: JobSet): number =>
      (once || !hasRecent ? waitMs.first : waitMs.usual) - 4 * bulk.roundTripMs;
    await Promise.all(this.all.map((set) => set.catchUp(msFor(set), workerNow)));
  }

  async rereadFailures(workerNow: () => number): Promise<void> {
    const { once, bulk } = this.space.link;
    // Finding a change takes a few round trips, which a command has to wait for.
    const ms = once ? waitMs.first + 4 * bulk.roundTripMs : waitMs.usual;
    await Promise.all(this.failed.map((set) => set.reread(ms, workerNow)));
  }

  /** A queue may be named only by jobs that are yet to be read, so a read counts as a search. */
  get pending(): Pending[] {
    const set = this.all.find((one) => one.size && (one.isWanted ? !one.isIndexed : !one.hasRecent));
    if (!set || performance.now() > this.#awaitedUntil || this.space.problem(`the jobs in ${set.subject}`)) return [];
    const done = set.isWanted ? Math.min(0.99, set.jobsRead / (set.size ?? 1)) : undefined;
    return pendingOf({ kind: 'search', done, activity: `reading ${set.subject}` });
  }

  get notices(): string[] {
    if (this.space.link.needs !== 'everything' || this.pending.length > 0) return [];
    return (['failed', 'delayed'] as const).flatMap((kind) => {
      const gap = this[kind].every(({ size }) => size !== null) && this[kind].find(({ gap }) => gap)?.gap;
      return gap ? [`${kind} jobs are not counted by queue: ${gap}`] : [];
    });
  }

  get facts(): Facts {
    const size = (state: SetState): string => {
      const sizes = this.all.filter((set) => set.state === state).map((set) => set.size);
      return formatCount(sizes.reduce((sum, one) => (sum === null || one === null ? null : sum + one), 0));
    };
    return { Scheduled: size('scheduled'), Retries: size('retry'), Dead: size('dead') };
  }
}
