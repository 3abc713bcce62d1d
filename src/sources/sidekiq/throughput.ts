import { type Heartbeat, pulseOf } from './process.ts';

export type Counts = { readonly jobs: number; readonly errors: number };

/** Jobs that ran at some time between `from` and `to`. */
type Flush = Counts & { readonly from: number; readonly to: number };

/** Rates are averages over this many heartbeats. */
const windowBeats = 3;
/** With no process in sight, one that is about to register again gets this long before the rate is called zero. */
const longestBeatMs = 10_000;

/**
 * Turns counters that jump at each heartbeat into a smooth rate. A jump is spread over the time since the
 * previous heartbeat of the processes that made it, and the rate is taken over a stretch of time that every
 * process has accounted for. So it neither swings with the heartbeats nor depends on when it is asked.
 */
export class ThroughputMeter {
  #flushes: Flush[] = [];
  #beats = new Map<string, number>();
  /** The counters as far as they are in `#flushes`. */
  #counted: Counts | null = null;
  /** Every job since then is accounted for. */
  #since = 0;
  #readAt = 0;

  /** Gives rates a second, or null until each process has beaten once more. `counts` must be read after `beats`. */
  add(counts: Counts, beats: readonly Heartbeat[], now: number): Counts | null {
    const alive = beats.filter((beat) => pulseOf(beat, now) === 'alive');
    if (this.#mustStartOver(counts, alive, now)) {
      this.#flushes = [];
      this.#counted = counts;
      this.#since = alive.length > 0 ? Math.max(...alive.map(({ beatAt }) => beatAt)) : now;
    } else this.#spread(counts, beats, alive.length === 0, now);
    this.#beats = new Map(beats.map(({ identity, beatAt }) => [identity, beatAt]));
    this.#readAt = now;

    if (alive.length === 0) return now - this.#since < longestBeatMs ? null : this.#average(now, longestBeatMs);
    const accountedTo = Math.min(...alive.map(({ beatAt }) => beatAt));
    return this.#average(accountedTo, windowBeats * Math.max(...alive.map(({ dialect }) => dialect.beatMs)));
  }

  #mustStartOver(counts: Counts, alive: readonly Heartbeat[], now: number): boolean {
    const counted = this.#counted;
    if (!counted || counts.jobs < counted.jobs || counts.errors < counted.errors || now < this.#readAt - 1000)
      return true;
    // An old process that turns up, as after an outage, brings jobs from no one knows how far back.
    return alive.some(
      ({ identity, startedAt, dialect }) =>
        !this.#beats.has(identity) && (startedAt ?? 0) < this.#readAt - windowBeats * dialect.beatMs,
    );
  }

  #spread(counts: Counts, beats: readonly Heartbeat[], noneAlive: boolean, now: number): void {
    const present = new Set(beats.map(({ identity }) => identity));
    const spans = [
      ...beats.map(({ identity, beatAt, startedAt }) => ({
        from: this.#beats.get(identity) ?? startedAt ?? beatAt,
        to: beatAt,
      })),
      // A process that leaves hands in what it has left.
      ...[...this.#beats].filter(([identity]) => !present.has(identity)).map(([, from]) => ({ from, to: now })),
      ...(noneAlive ? [{ from: this.#readAt, to: now }] : []),
    ].filter(({ from, to }) => to - from > (noneAlive ? 0 : 1000));
    // The counters move a moment before the heartbeat does; such a jump waits for the next reading.
    if (spans.length === 0 || !this.#counted) return;
    const totalMs = spans.reduce((sum, { from, to }) => sum + to - from, 0);
    const jobsPerMs = (counts.jobs - this.#counted.jobs) / totalMs;
    const errorsPerMs = (counts.errors - this.#counted.errors) / totalMs;
    for (const { from, to } of spans)
      this.#flushes.push({ from, to, jobs: jobsPerMs * (to - from), errors: errorsPerMs * (to - from) });
    this.#counted = counts;
  }

  #average(end: number, windowMs: number): Counts | null {
    const start = Math.max(this.#since, end - windowMs);
    if (end <= start) return null;
    this.#flushes = this.#flushes.filter(({ to }) => to > start - 2 * windowBeats * longestBeatMs);
    let jobs = 0;
    let errors = 0;
    for (const flush of this.#flushes) {
      const share = Math.max(0, Math.min(end, flush.to) - Math.max(start, flush.from)) / (flush.to - flush.from);
      jobs += flush.jobs * share;
      errors += flush.errors * share;
    }
    return { jobs: (jobs * 1000) / (end - start), errors: (errors * 1000) / (end - start) };
  }
}
