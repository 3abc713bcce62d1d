import { getOrAdd } from '../collections.ts';
import { type History, historyMs, type Subject, type TrendName } from '../fleet/history.ts';
import type { FleetEvent, ServiceRow, Snapshot } from '../fleet/snapshot.ts';
import { findUnjudged, type Unjudged } from '../fleet/unjudged.ts';
import { defaultThresholds, type Thresholds } from '../model/thresholds.ts';

/** Oldest first. Null is a gap. */
export type Trend = readonly (number | null)[];

/** Trends start on a short period, so that the first seconds already show a shape. */
const periodsMs = [30_000, 60_000, 120_000];

/** What only a screen that has been watching knows. */
type Context = {
  readonly history?: History;
  readonly events?: readonly FleetEvent[];
  /** The services that this process is restarting. */
  readonly rolling?: readonly string[];
  readonly thresholds?: Thresholds;
};

/** A snapshot with the lookups and trends that columns need. A frozen screen keeps showing the same one. */
export class ViewSnapshot {
  /** How far back the trends go: "30s". */
  readonly periodLabel: string;
  readonly #periodMs: number;
  readonly #trends = new Map<string, Trend>();
  readonly #peaks = new Map<TrendName, number | null>();
  #services: ReadonlyMap<string, ServiceRow> | undefined;
  #unjudged: readonly Unjudged[] | undefined;
  #unjudgedRows: ReadonlySet<string> | undefined;
  readonly events: readonly FleetEvent[];
  readonly rolling: readonly string[];

  constructor(
    readonly snapshot: Snapshot,
    private readonly context: Context = {},
  ) {
    const { history, events = [], rolling = [] } = context;
    [this.events, this.rolling] = [events, rolling];
    const watchedMs = snapshot.time - (history?.startedAt ?? snapshot.time);
    this.#periodMs = periodsMs.find((period) => period >= watchedMs) ?? historyMs;
    this.periodLabel = this.#periodMs < 60_000 ? `${this.#periodMs / 1000}s` : `${this.#periodMs / 60_000}m`;
  }

  get now(): number {
    return this.snapshot.time;
  }

  /** In milliseconds. A row with no `seenAt` is live. */
  ageOf(seenAt: number | null): number {
    return this.now - (seenAt ?? this.now);
  }

  /** Where having no finding proves nothing. */
  get unjudged(): readonly Unjudged[] {
    this.#unjudged ??= findUnjudged(this.snapshot, this.context.thresholds ?? defaultThresholds);
    return this.#unjudged;
  }

  /** `subject` is a service's label or a queue's name. */
  isUnjudged(scope: 'service' | 'queue', subject: string): boolean {
    this.#unjudgedRows ??= new Set(this.unjudged.flatMap((gap) => gap.subjects.map((name) => `${gap.scope} ${name}`)));
    return this.#unjudgedRows.has(`${scope} ${subject}`);
  }

  service(name: string): ServiceRow | undefined {
    this.#services ??= new Map(this.snapshot.services.map((service) => [service.name, service]));
    return this.#services.get(name);
  }

  /** The name for the screen. */
  serviceLabel(name: string): string {
    return this.service(name)?.label ?? name;
  }

  /** Of the fleet's total. Null if it has been unknown throughout. */
  peak(name: TrendName): number | null {
    return getOrAdd(this.#peaks, name, () => this.context.history?.peak(name, this.now, this.#periodMs) ?? null);
  }

  /** Cached, because the history moves on under a frozen screen. */
  trend(subject: Subject, key: string, name: TrendName, cells: number): Trend {
    return getOrAdd(
      this.#trends,
      `${subject} ${name} ${cells} ${key}`,
      () => this.context.history?.trend(subject, key, name, this.now, this.#periodMs, cells) ?? [],
    );
  }
}
