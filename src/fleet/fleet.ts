import type { LogEntry } from '../model/log-entry.ts';
import type { Thresholds } from '../model/thresholds.ts';
import { type ErrorPatternOf, withErrorPatterns } from './error-patterns.ts';
import type { EventLog } from './events.ts';
import { FleetFold, type SourceReading } from './fold.ts';
import type { History } from './history.ts';
import type { MergedFleet, Scope, Snapshot, SourceStatus } from './snapshot.ts';

/** Polls drive the updates, about one a second. The timer stands in when no source answers. */
const shortestGapMs = 900;
const longestGapMs = 1250;
/** With thousands of workers, an update that no answer brought costs too much to make each second. */
const largeFleet = { workers: 2500, longestGapMs: 2750 };

/** Everything that is known, whatever the scope, as of the last answers. Actions are planned on it. */
export type WholeFleet = MergedFleet & { readonly sources: readonly SourceStatus[] };

/** Feeds the fold from live sources on the real clock, and tells listeners of each snapshot. */
export class Fleet {
  readonly history: History;
  readonly events: EventLog;
  /** The last one published. */
  snapshot: Snapshot;

  readonly #fold: FleetFold;
  readonly #listeners = new Set<() => void>();
  readonly #wholeScope: Scope;
  #publishedAt = performance.now();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly sources: readonly SourceReading[],
    readonly scope: Scope,
    thresholds: Thresholds,
    private readonly errorPatternOf: ErrorPatternOf,
  ) {
    this.#wholeScope = Object.values(scope).every((value) => value === undefined) ? scope : {};
    this.#fold = new FleetFold(scope, thresholds);
    this.history = this.#fold.history;
    this.events = this.#fold.events;
    this.snapshot = this.#fold.step(sources, Date.now());
  }

  /** Calls `listener` after each new snapshot. Gives the way to stop. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  whole(): WholeFleet {
    const readings = this.readings();
    return {
      ...this.#fold.merge(readings, this.#wholeScope, Date.now()),
      sources: readings.map(({ status }) => status),
    };
  }

  /** Takes every log entry, stored or live, to learn of new errors and of the jobs before we came. */
  log(entry: LogEntry): void {
    this.#fold.log(entry);
  }

  /** A source has answered. */
  update(): void {
    const earlyMs = shortestGapMs - (performance.now() - this.#publishedAt);
    if (earlyMs <= 0) this.publish();
    else if (this.#isLarge) this.#publishIn(earlyMs);
  }

  publish(): Snapshot {
    this.snapshot = withErrorPatterns(this.#fold.step(this.readings(), Date.now()), this.errorPatternOf);
    this.#publishedAt = performance.now();
    this.#publishIn(this.#isLarge ? largeFleet.longestGapMs : longestGapMs);
    for (const listener of this.#listeners) listener();
    return this.snapshot;
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#listeners.clear();
  }

  /** A live source's status changes with time, so it is read once. */
  readings(): SourceReading[] {
    return this.sources.map(({ status, observations }) => ({ status, observations }));
  }

  get #isLarge(): boolean {
    return this.snapshot.workers.length >= largeFleet.workers;
  }

  #publishIn(ms: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.publish(), ms).unref();
  }
}
