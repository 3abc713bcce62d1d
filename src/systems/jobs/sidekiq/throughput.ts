import { type Heartbeat, livenessOf } from './process.ts';

export type Counts = { readonly jobs: number; readonly errors: number };

/** On the server's clock. */
export type TimeSpan = { readonly from: number; readonly to: number };

/** Jobs that ran at some time between `from` and `to`. */
type Flush = Counts & TimeSpan;

/** From one heartbeat of a process to its next. */
type BeatSpan = TimeSpan & { readonly identity: string };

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
  /** The time that the latest rates cover. */
  span: TimeSpan | null = null;
  #flushes: Flush[] = [];
  #beats = new Map<string, number>();
  /** The jobs a millisecond that were put down to each process at its last heartbeat. */
  readonly #paces = new Map<string, number>();
  /** The counters as far as they are in `#flushes`. */
  #counted: Counts | null = null;
  /** Every job since then is accounted for. */
  #since = 0;
  #readAt = 0;
  #firstRates: Counts | null = null;

  /** Gives rates a second, or null until each process has beaten once more. `counts` must be read after `beats`. */
  add(counts: Counts, beats: readonly Heartbeat[], now: number): Counts | null {
    const alive = beats.filter((beat) => livenessOf(beat, now) === 'alive');
    if (this.#mustStartOver(counts, alive, now)) {
      this.#flushes = [];
      this.#paces.clear();
      this.#firstRates = null;
      this.#counted = counts;
      this.#since = alive.length > 0 ? Math.max(...alive.map(({ beatAt }) => beatAt)) : now;
    } else this.#spread(counts, beats, alive.length === 0, now);
    this.#beats = new Map(beats.map(({ identity, beatAt }) => [identity, beatAt]));
    this.#readAt = now;

    this.span = null;
    if (alive.length === 0) return now - this.#since < longestBeatMs ? null : this.#average(now, longestBeatMs);
    const accountedTo = Math.min(...alive.map(({ beatAt }) => beatAt));
    const beatMs = Math.max(...alive.map(({ dialect }) => dialect.beatMs));
    const rates = this.#average(accountedTo, windowBeats * beatMs);
    const from = Math.min(accountedTo - beatMs, Math.max(this.#since, accountedTo - windowBeats * beatMs));
    if (rates) this.span = { from, to: accountedTo };
    if (accountedTo - this.#since >= beatMs) return rates;
    // Where processes beat within one poll, a second's jobs may be put down to the wrong one. That would sway
    // a short stretch, though not the first, which lies within one heartbeat of each.
    this.#firstRates ??= rates;
    return this.#firstRates;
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
        identity,
        from: this.#beats.get(identity) ?? startedAt ?? beatAt,
        to: beatAt,
      })),
      // A process that leaves hands in what it has left.
      ...[...this.#beats]
        .filter(([identity]) => !present.has(identity))
        .map(([identity, from]) => ({ identity, from, to: now })),
      ...(noneAlive ? [{ identity: '', from: this.#readAt, to: now }] : []),
    ].filter(({ from, to }) => to - from > (noneAlive ? 0 : 1000));
    // The counters move a moment before the heartbeat does; such a jump waits for the next reading.
    if (spans.length === 0 || !this.#counted) return;
    const [jobs, errors] = [counts.jobs - this.#counted.jobs, counts.errors - this.#counted.errors];
    const shares = this.#sharesOf(spans, jobs);
    for (const [at, { identity, from, to }] of spans.entries()) {
      const share = shares[at] ?? 0;
      this.#flushes.push({ from, to, jobs: jobs * share, errors: errors * share });
      if (present.has(identity)) this.#paces.set(identity, (jobs * share) / (to - from));
      else this.#paces.delete(identity);
    }
    this.#counted = counts;
  }

  /** Several processes may have made one jump. Each is taken to have kept its pace, and the rest is the others'. */
  #sharesOf(spans: readonly BeatSpan[], jobs: number): number[] {
    let [rest, otherMs] = [jobs, 0];
    for (const { identity, from, to } of spans) {
      const pace = this.#paces.get(identity);
      if (pace === undefined) otherMs += to - from;
      else rest -= pace * (to - from);
    }
    // The least pace spreads a jump evenly where none had one.
    const weights = spans.map(
      ({ identity, from, to }) => Math.max(1e-9, this.#paces.get(identity) ?? rest / otherMs) * (to - from),
    );
    const total = weights.reduce((sum, weight) => sum + weight);
    return weights.map((weight) => weight / total);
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
