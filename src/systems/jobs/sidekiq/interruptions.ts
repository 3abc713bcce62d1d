import type { Heartbeat } from './process.ts';

/** Iterable jobs came with 7.3. */
function runsIterableJobs({ info }: Heartbeat): boolean {
  const [major = 0, minor = 0] = String(info.version).split('.').map(Number);
  return major > 7 || (major === 7 && minor >= 3);
}

/** The most jobs that a process can have put back since its heartbeat `before`. `after` is undefined once it has left. */
function mostInterrupted(before: Heartbeat, after: Heartbeat | undefined): number {
  if (!runsIterableJobs(before) || (after && (!after.quiet || after.beatAt === before.beatAt))) return 0;
  return Math.max(0, ((before.quiet ? before.busy : before.concurrency) ?? 0) - (after?.busy ?? 0));
}

/**
 * A process that is quieted or stopped puts its iterable jobs back on their queue, to go on elsewhere, and counts
 * each in `stat:failed`. Nothing in Redis tells them from failures. So what the counter gains as such a process
 * reports is left out, up to one for each of its threads.
 */
export class Interruptions {
  /** When some were last left out. */
  lastAt = Number.NEGATIVE_INFINITY;
  #count = 0;
  #failed: number | null = null;
  #beats: readonly Heartbeat[] = [];

  /** Takes each reading of `stat:failed`, with the heartbeats that were read just before it. */
  subtractFrom(failed: number, beats: readonly Heartbeat[], now: number): number {
    const gained = failed - (this.#failed ?? failed);
    const present = new Map(beats.map((beat) => [beat.identity, beat]));
    const possible = this.#beats.reduce((sum, beat) => sum + mostInterrupted(beat, present.get(beat.identity)), 0);
    this.#count = gained < 0 ? 0 : this.#count + Math.min(gained, possible);
    if (gained > 0 && possible > 0) this.lastAt = now;
    this.#failed = failed;
    this.#beats = beats;
    return failed - this.#count;
  }
}
