import { formatCount } from '../../../text/format.ts';
import { waitAtMost } from '../../kit/wait-at-most.ts';
import { type Budget, IndexUpdater } from './index-updater.ts';
import type { Keyspace } from './keyspace.ts';
import { allScores, type Entry, justAbove, type Range, ScoreIndex, splitRange } from './score-index.ts';

/** Past this many jobs a set is not split by queue. */
const maxIndexed = 200_000;
/** A set of this size is read whole even for a caller that needs only the latest failures. */
const smallSet = 300;
const mostRecentJobs = 2000;
/** A long read stops this often to take in the latest failures. */
const sliceMs = 3000;
/** A job can replace another without a count changing, so at every so many reads a few are read again. */
const audit = { everyReads: 10, jobs: 50, bytes: 100_000, countedTogether: 200 };
/** A first failure is tried again within this many seconds, unless its class says otherwise. */
const firstRetrySec = 30;
/** While an update runs, the counts by queue may trail the set by this share of its jobs, or by `smallSet`. */
const tolerance = 0.02;

export type SetState = 'retry' | 'dead' | 'scheduled';

/** `isNew` says that it cannot be an old job that is only now being read. */
export type OnJob = (job: { set: JobSet; entry: Entry; text: string; isNew: boolean }) => void;

/**
 * One of Sidekiq's sorted sets, which mix the jobs of all queues. Telling them apart means reading every payload.
 * That is done once, beside the polls, and after that only what changes is read.
 */
export class JobSet {
  /** Null when it cannot be read. */
  size: number | null = null;
  readonly index = new ScoreIndex();
  /** The latest failures have been read at least once. */
  hasRecent = false;
  readonly #updater: IndexUpdater;
  #running: Promise<unknown> | null = null;
  #isDue = true;
  /** The whole set has been read; and checked since, so that whatever turns up now is new. */
  #isWhole = false;
  #isChecked = false;
  #reads = 0;
  #audited = { reads: 0, revision: 0, place: 0 };

  constructor(
    private readonly space: Keyspace,
    readonly name: string,
    /** The word for a job in it. */
    readonly state: SetState,
    onJob: OnJob,
  ) {
    const announce = (entry: Entry, text: string): void => onJob({ set: this, entry, text, isNew: this.#isChecked });
    this.#updater = new IndexUpdater(space.link, this.key, this.index, announce, state === 'retry');
  }

  get key(): string {
    return this.space.key(this.name);
  }

  get subject(): string {
    return `the ${this.name} set`;
  }

  /** It is read whole. Of any other, only the latest failures are. */
  get isWanted(): boolean {
    const most = { everything: maxIndexed, logs: maxIndexed, health: smallSet, workers: smallSet, jobs: 0 }[
      this.space.link.needs
    ];
    return this.size !== null && this.size <= most;
  }

  /** The counts by queue are known. */
  get isIndexed(): boolean {
    const { size } = this;
    if (size === null || !this.#isWhole || !this.isWanted) return false;
    return Math.abs(this.index.entries.length - size) <= Math.max(smallSet, tolerance * size);
  }

  /** How many of its jobs have been read. */
  get jobsRead(): number {
    return this.index.entries.length + this.#updater.underWay;
  }

  /** Why its jobs are not all known, if they are not. */
  get gap(): string | undefined {
    if (this.isIndexed) return undefined;
    if (this.size === null) return `cannot read ${this.subject}: ${this.space.problem(this.subject)}`;
    const reason =
      this.size > maxIndexed
        ? `at most ${formatCount(maxIndexed)} are read`
        : `${formatCount(this.jobsRead)} have been read so far`;
    return `${this.subject} holds ${formatCount(this.size)} jobs, and ${reason}`;
  }

  /** Gives whether it has changed. */
  async readSize(): Promise<boolean> {
    const before = this.size;
    this.size = await this.space.read(this.subject, this.space.client.zcard(this.key));
    this.#reads++;
    this.#isDue ||= this.size !== before || (this.size !== 0 && this.#isAuditDue);
    return this.size !== before;
  }

  /** As `catchUp`, whatever its size says: a new job can take the place of one that leaves. */
  async reread(waitMs: number, now: () => number): Promise<void> {
    const until = performance.now() + waitMs;
    await Promise.all([this.readSize(), this.#running && waitAtMost(waitMs, this.#running)]);
    this.#isDue ||= this.size !== 0;
    await this.catchUp(until - performance.now(), now);
  }

  /** Starts an update if one is due, and waits for it for up to `waitMs`. `now` gives the time on the workers' clocks. */
  async catchUp(waitMs: number, now: () => number): Promise<void> {
    if (this.#isDue && !this.#running && this.size !== null) {
      this.#isDue = false;
      // A lost connection fails the next poll, and a refusal shows among the notices.
      this.#running = this.space
        .read(`the jobs in ${this.subject}`, this.#update(now))
        .catch(() => {})
        .finally(() => {
          this.#running = null;
          this.hasRecent = true;
        });
    }
    if (this.#running) await waitAtMost(waitMs, this.#running);
  }

  get #isAuditDue(): boolean {
    return this.#reads - this.#audited.reads >= audit.everyReads;
  }

  async #update(now: () => number): Promise<void> {
    const { index } = this;
    const { revision } = index;
    for (;;) {
      if (!this.isWanted) this.#isWhole = this.#isChecked = false;
      if (!this.isIndexed && (!this.isWanted || (this.size ?? 0) > smallSet)) await this.#updateRecent(now() / 1000);
      if (!this.isWanted) break;
      const budget: Budget = { until: performance.now() + sliceMs, jobs: Number.POSITIVE_INFINITY };
      if (this.size === 0) index.replace(allScores, []);
      else await this.#updateAll(now() / 1000, budget);
      if (budget.isSpent) continue;
      this.#isWhole = true;
      if (this.#isChecked || !budget.isRough) break;
      if (performance.now() > budget.until) continue;
      await this.#updateAll(now() / 1000, budget);
      break;
    }
    this.#isChecked = this.#isWhole;
    // While jobs come and go, the size may stay the same.
    this.#isDue ||= index.revision !== revision && this.size !== 0;
  }

  async #updateRecent(nowSec: number): Promise<void> {
    const recent: Range =
      this.state === 'dead'
        ? { ...allScores, min: nowSec - firstRetrySec }
        : { min: nowSec - firstRetrySec, max: nowSec + firstRetrySec };
    if (!this.isWanted) {
      for (const range of splitRange(allScores, [recent.min, recent.max]))
        if (range.min !== recent.min) this.index.replace(range, []);
      this.#audited.reads = this.#reads;
    }
    const isOfUse =
      this.state !== 'scheduled' && this.space.link.needs !== 'jobs' && this.index.entries.length < maxIndexed;
    if (isOfUse) await this.#updater.update(recent, { until: performance.now() + sliceMs, jobs: mostRecentJobs });
    this.hasRecent = true;
  }

  async #updateAll(nowSec: number, budget: Budget): Promise<void> {
    const { entries, revision } = this.index;
    // Jobs leave a set when they are due or oldest, and join it later or last. Counted together, they would cancel out.
    const cuts = entries.length > 0 ? [nowSec, justAbove(entries.at(-1)?.score ?? 0)] : [];
    const isAuditing = this.#isAuditDue && this.#isWhole;
    if (isAuditing && revision !== this.#audited.revision)
      for (let at = 0; at < entries.length; at += audit.countedTogether) cuts.push(entries[at]?.score ?? 0);
    await Promise.all(splitRange(allScores, cuts).map((range) => this.#updater.update(range, budget)));
    if (isAuditing) await this.#rereadSome(budget);
  }

  async #rereadSome(budget: Budget): Promise<void> {
    const { entries, revision } = this.index;
    const place = this.#audited.place < entries.length ? this.#audited.place : 0;
    this.#audited = { reads: this.#reads, revision, place: place + audit.jobs };
    const range = {
      min: place > 0 ? (entries[place]?.score ?? 0) : allScores.min,
      max: entries[place + audit.jobs]?.score ?? allScores.max,
    };
    const bytes = entries.slice(...this.index.span(range)).reduce((sum, { length }) => sum + length, 0);
    if (bytes > 0 && bytes <= audit.bytes) await this.#updater.update(range, budget, true);
  }
}
