import { isDeepStrictEqual } from 'node:util';
import { getOrAdd, isSameList } from '../collections.ts';
import type { LogEntry } from '../model/log-entry.ts';
import type { Observation } from '../model/observation.ts';
import type { Past } from '../model/past.ts';
import type { Thresholds } from '../model/thresholds.ts';
import { EarlierEvents } from './earlier-events.ts';
import { EventLog } from './events.ts';
import { Health, isIncomplete } from './health.ts';
import { History } from './history.ts';
import { LogRates } from './log-rates.ts';
import { FleetMerger } from './merge.ts';
import { NewErrors } from './new-errors.ts';
import { fromLogs } from './past-trends.ts';
import type { GrowthOf } from './queue-rows.ts';
import type { MergedFleet, ObservedSystem, Origin, Scope, Snapshot, SourceStatus } from './snapshot.ts';

/** What one source last said, as plain JSON. */
export type SourceReading = { readonly status: SourceStatus; readonly observations: readonly Observation[] };

/** A backlog's growth changes with time alone, so queues are merged again after this long. */
const growthMs = 900;

type Merge = {
  readonly systems: readonly ObservedSystem[];
  readonly isPartial: boolean;
  readonly at: number;
  readonly fleet: MergedFleet;
};

type ScopedMerger = { readonly merger: FleetMerger; last?: Merge };

/**
 * Folds readings into snapshots, trends and events. It has no clock, timer or connection of its own, so the same
 * readings at the same times give the same snapshots.
 */
export class FleetFold {
  readonly history: History;
  readonly events: EventLog = new EventLog();

  readonly #health: Health;
  readonly #earlier = new EarlierEvents();
  readonly #newErrors = new NewErrors();
  readonly #logRates = new LogRates();
  readonly #takenPasts = new WeakSet<Past>();
  readonly #scopes = new Map<Scope, ScopedMerger>();
  #systems: readonly ObservedSystem[] = [];
  #snapshot: Snapshot | undefined;

  constructor(
    readonly scope: Scope,
    thresholds: Thresholds,
  ) {
    this.history = new History(scope);
    this.#health = new Health(thresholds, this.history);
  }

  step(readings: readonly SourceReading[], time: number): Snapshot {
    const fleet = this.merge(readings, this.scope, time);
    const sources = readings.map(({ status }) => status);
    const pasts = this.#newPasts();
    for (const [origin, past] of pasts) this.history.past.add(origin.key, past, time);
    const series = this.#logRates.take(fleet.services, time, this.history.startedAt);
    if (series.length > 0) this.history.past.add(fromLogs, { series }, time);
    this.history.record(fleet, time);
    const snapshot = { ...fleet, ...this.#health.assess(fleet, sources, time), time, sources };
    this.events.add(
      ...this.#earlier.find(snapshot, pasts),
      ...this.#newErrors.take(fleet.services, time, this.history.startedAt ?? time),
    );
    if (this.#snapshot) this.events.compare(this.#snapshot, snapshot);
    this.#snapshot = snapshot;
    return snapshot;
  }

  /** Takes every log entry, stored or live. The next steps tell of the errors that are new, and of the jobs before we came. */
  log(entry: LogEntry): void {
    this.#newErrors.add(entry);
    this.#logRates.add(entry);
  }

  /** The rows alone, through any scope. It adds nothing to trends, findings or events. A replay gives `growthOf`. */
  merge(readings: readonly SourceReading[], scope: Scope, now: number, growthOf?: GrowthOf): MergedFleet {
    const systems = readings.flatMap(({ status, observations }) =>
      observations.map((one) => this.#system(status, one)),
    );
    this.#systems = systems;
    const isPartial = readings.some(({ status }) => isIncomplete(status));
    const view = getOrAdd(this.#scopes, scope, (): ScopedMerger => ({ merger: new FleetMerger(scope) }));
    const { last } = view;
    const isCurrent = last?.isPartial === isPartial && (last.fleet.queues.length === 0 || now - last.at < growthMs);
    if (isCurrent && !growthOf && isSameList(last.systems, systems)) return last.fleet;
    const fleet = view.merger.merge(systems, isPartial, growthOf ?? ((id) => this.history.growth(id, now)));
    view.last = { systems, isPartial, at: now, fleet };
    return fleet;
  }

  #newPasts(): [Origin, Past][] {
    return this.#systems.flatMap(({ origin, observation: { past } }): [Origin, Past][] =>
      past && !this.#takenPasts.has(past) && this.#takenPasts.add(past) ? [[origin, past]] : [],
    );
  }

  /** Rows point to their origin, so they can be kept only for as long as that is the same object. */
  #system({ name, state, seenAt }: SourceStatus, observation: Observation): ObservedSystem {
    const { workers, services, queues, jobClasses, counters, past, ...summary } = observation;
    const stale = state !== 'connected';
    const origin = {
      key: `${name} ${summary.system.id}`,
      source: name,
      observation: summary,
      isEmpty: !workers.length && !services?.length && !queues?.length,
      hasQueues: queues !== undefined,
      hasJobClasses: Boolean(jobClasses?.length),
      workersInTotals: summary.totals ? workers.length : 0,
      stale,
      seenAt: stale ? seenAt : null,
    };
    const earlier = this.#systems.find((system) => system.origin.key === origin.key);
    if (!earlier || !isDeepStrictEqual(earlier.origin, origin)) return { origin, observation };
    return earlier.observation === observation ? earlier : { origin: earlier.origin, observation };
  }
}
