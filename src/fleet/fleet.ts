import type { Thresholds } from '../model/thresholds.ts';
import { EventLog } from './events.ts';
import { Health } from './health.ts';
import { History } from './history.ts';
import { mergeFleet } from './merge.ts';
import { rowIds } from './row-ids.ts';
import type { MergedFleet, Origin, Scope, Snapshot, SourceStatus } from './snapshot.ts';
import type { SourceWatcher } from './watcher.ts';

/** Polls drive the updates, about one a second. The timer stands in when no source answers. */
const shortestGapMs = 900;
const longestGapMs = 1250;

/** Everything that is known, whatever the scope, as of the last answers. Actions are planned on it. */
export type WholeFleet = MergedFleet & { readonly sources: readonly SourceStatus[] };

/** Folds the sources' reports into snapshots, trends and events. */
export class Fleet {
  readonly history: History = new History();
  readonly events: EventLog = new EventLog();
  /** The last one published. */
  snapshot: Snapshot;

  readonly #health: Health;
  readonly #listeners = new Set<() => void>();
  readonly #censuses = new Map<Scope, MergedFleet>();
  readonly #idOf = rowIds();
  readonly #wholeScope: Scope;
  #origins: readonly Origin[] = [];
  #mergedAt = 0;
  #publishedAt = performance.now();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly watchers: readonly SourceWatcher[],
    readonly scope: Scope,
    thresholds: Thresholds,
  ) {
    this.#wholeScope = Object.values(scope).every((value) => value === undefined) ? scope : {};
    this.#health = new Health(thresholds, this.history);
    this.snapshot = this.#assess();
  }

  /** Calls `listener` after each new snapshot. Gives the way to stop. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  whole(): WholeFleet {
    return { ...this.#census(this.#wholeScope), sources: this.watchers.map((watcher) => watcher.status) };
  }

  /** A source has answered. */
  update(): void {
    if (performance.now() - this.#publishedAt >= shortestGapMs) this.publish();
  }

  publish(): Snapshot {
    const before = this.snapshot;
    this.snapshot = this.#assess();
    this.events.compare(before, this.snapshot);
    this.#publishedAt = performance.now();
    this.#timer = this.#timer?.refresh() ?? setTimeout(() => this.publish(), longestGapMs).unref();
    for (const listener of this.#listeners) listener();
    return this.snapshot;
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#listeners.clear();
  }

  #assess(): Snapshot {
    const time = Date.now();
    const census = this.#census(this.scope);
    const sources = this.watchers.map((watcher) => watcher.status);
    this.history.record(census, time);
    return { ...census, ...this.#health.assess(census, sources, time), time, sources };
  }

  /** Merges again only when a report has changed, or has gone stale. */
  #census(scope: Scope): MergedFleet {
    const origins = this.watchers.flatMap(({ name, observations, observedAt, state }) =>
      observations.map(
        (observation): Origin => ({
          key: `${name} ${observation.system.id}`,
          source: name,
          observation,
          hasQueues: observation.queues !== undefined,
          workersInTotals: observation.totals ? observation.workers.length : 0,
          stale: state !== 'connected',
          seenAt: observedAt,
        }),
      ),
    );
    const isKnown = (origin: Origin, at: number): boolean =>
      origin.observation === this.#origins[at]?.observation && origin.stale === this.#origins[at].stale;
    // A backlog's growth changes with time alone.
    const isOutdated =
      performance.now() - this.#mergedAt > longestGapMs &&
      origins.some(({ observation }) => observation.queues?.length);
    if (isOutdated || origins.length !== this.#origins.length || !origins.every(isKnown)) {
      this.#mergedAt = performance.now();
      this.#origins = origins;
      this.#censuses.clear();
    }
    const census =
      this.#censuses.get(scope) ??
      mergeFleet(this.#origins, scope, this.#idOf, (id) => this.history.growth(id, Date.now()));
    this.#censuses.set(scope, census);
    return census;
  }
}
