import type { Bound } from '../../../model/metrics.ts';
import type { QueueEvent } from './stream.ts';

/** `failed` is the failure of a last attempt, and `retried` of one that another follows. */
export type Ending = 'completed' | 'failed' | 'retried' | 'stalled';

export type Attempt = {
  readonly ending: Ending;
  readonly event: QueueEvent;
  name: string | null;
  readonly durationMs: number | null;
  waitMs: number | null;
};

/** What is known of a job that has not finished. Times are on the server's clock. */
export type TrackedJob = {
  name: string | null;
  readyAt: number | null;
  startedAt: number | null;
  /** Set where the time since `readyAt` is only a bound of its wait. */
  bound?: Bound;
};

const mostTracked = 20_000;

/**
 * BullMQ has no event for a failed attempt that will be retried: the job only goes back to `waiting` or `delayed`.
 * So does one that postpones itself, which is `retried` here too.
 */
function endingOf(events: readonly QueueEvent[], at: number, isRunning: boolean): Ending | null {
  const { name, jobId, prev } = events[at] as QueueEvent;
  // One script writes both events of a pair, so they are neighbours.
  const isPaired = (other: QueueEvent | undefined, otherName: string): boolean =>
    other?.name === otherName && other.jobId === jobId;
  if (name === 'completed' || name === 'failed' || name === 'stalled') return name;
  if (name === 'delayed') return isPaired(events[at - 1], 'added') ? null : 'retried';
  // BullMQ 4 says `failed` of a retry, as all versions do of a job that somebody brings back.
  const leftActive = name === 'waiting' && (prev === 'active' || (prev === 'failed' && isRunning));
  return leftActive && !isPaired(events[at + 1], 'stalled') ? 'retried' : null;
}

/** Follows each job of a queue through its events, which gives its name and times even after it has been removed. */
export class JobTracker {
  readonly jobs = new Map<string, TrackedJob>();

  track(id: string, job: TrackedJob): TrackedJob {
    this.jobs.set(id, job);
    if (this.jobs.size > mostTracked) this.#forgetOldest();
    return job;
  }

  /** Events were missed, so any job may have moved since. */
  forgetTimes(): void {
    for (const job of this.jobs.values()) Object.assign(job, { readyAt: null, startedAt: null });
  }

  /** Takes events oldest first, and gives the attempts that ended in them. */
  follow(events: readonly QueueEvent[]): Attempt[] {
    const attempts: Attempt[] = [];
    for (const [index, event] of events.entries()) {
      const { name, jobId, at } = event;
      const job = this.jobs.get(jobId);
      const { readyAt = null, startedAt = null, name: jobName = null } = job ?? {};
      const ending = endingOf(events, index, startedAt !== null);
      if (ending) {
        const waitMs = readyAt === null || startedAt === null || job?.bound ? null : Math.max(0, startedAt - readyAt);
        attempts.push({ ending, event, name: jobName, durationMs: startedAt === null ? null : at - startedAt, waitMs });
      }
      if (name === 'completed' || name === 'failed' || name === 'removed') this.jobs.delete(jobId);
      else if (name === 'active') this.track(jobId, { ...job, name: jobName, readyAt, startedAt: at });
      else if (name === 'added' || name === 'waiting' || name === 'delayed') {
        this.track(jobId, { name: event.jobName ?? jobName, readyAt: name === 'waiting' ? at : null, startedAt: null });
      }
    }
    return attempts;
  }

  /** A tenth at once, since finding the first key of a map is slow after many deletions. */
  #forgetOldest(): void {
    for (const id of [...this.jobs.keys()].slice(0, mostTracked / 10)) this.jobs.delete(id);
  }
}
