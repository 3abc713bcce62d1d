import type { Bound } from '../../model/metrics.ts';

/** A job from further in the future than this was stamped by a wrong clock. */
const clockSlackMs = 3000;
/** A job is fetched whole for its age. One of this size is fetched once a second, and larger ones less often. */
const bytesPerSecond = 250_000;
const longestRestMs = 60_000;

/** What is known of the job that a queue will hand out next. */
export type NextJob = {
  /** Since when it has been ready to run. Null where nothing says. */
  readonly readySince: number | null;
  /** Set where the wait that follows from `readySince` is not exact, as for a job that came back at an unknown time. */
  readonly bound?: Bound;
  /** How much had to be fetched to learn this. */
  readonly bytes?: number;
};

export type Wait = { readonly sec: number | null; readonly bound?: Bound };

/** How long a queue's next job has waited. All times are on one clock, the server's where it has one. */
export class OldestWait<Job extends NextJob = NextJob> {
  /** As last fetched. Null while the queue is empty or the job cannot be read. */
  next: Job | null = null;
  #waiting: number | null = null;
  #emptyAt = Number.NEGATIVE_INFINITY;
  #restUntil = 0;
  /** The fetch was skipped, so a later job may be the next by now. */
  #isResting = false;

  /** Whether `update` is likely to fetch the next job, which can then be asked for in the count's round trip. */
  get expectsJob(): boolean {
    return Boolean(this.#waiting) && performance.now() >= this.#restUntil;
  }

  /** Takes the number of waiting jobs, which was asked for at `askedAt`, and fetches the next job if that is due. */
  async update(waiting: number | null, askedAt: number, fetchNext: () => Promise<Job | null>): Promise<void> {
    // Once the queue has shrunk, a large job has been taken.
    this.#isResting = waiting !== null && waiting >= (this.#waiting || Infinity) && performance.now() < this.#restUntil;
    if (waiting === 0) this.#emptyAt = askedAt;
    if (!this.#isResting) {
      this.next = waiting ? await fetchNext() : null;
      const restMs = ((this.next?.bytes ?? 0) * 1000) / bytesPerSecond;
      this.#restUntil = restMs < 1000 ? 0 : performance.now() + Math.min(longestRestMs, restMs);
    }
    this.#waiting = waiting;
  }

  at(now: number): Wait {
    if (this.#waiting === 0) return { sec: 0 };
    const readySince = this.next?.readySince ?? null;
    if (readySince === null || readySince > now + clockSlackMs) return { sec: null };
    // Whatever clock stamped it, no job has waited since before its queue was empty.
    const sec = Math.max(0, now - Math.max(readySince, this.#emptyAt)) / 1000;
    const bound = this.next?.bound ?? (this.#isResting ? 'atMost' : undefined);
    return bound ? { sec, bound } : { sec };
  }
}
