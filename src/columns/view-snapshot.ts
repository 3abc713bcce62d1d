import { getOrAdd } from '../collections.ts';
import type { History, Subject, TrendName } from '../fleet/history.ts';
import type { FleetEvent, ServiceRow, Snapshot } from '../fleet/snapshot.ts';
import { findUnjudged, type Unjudged } from '../fleet/unjudged.ts';
import { defaultThresholds, type Thresholds } from '../model/thresholds.ts';
import { formatDuration, formatTime } from '../text/format.ts';

/** Oldest first. Null is a gap. */
export type Trend = readonly (number | null)[];

/** Where the trends come from: what the screen has seen, what servers held of the time before, or a recording. */
export type TrendSource = Pick<History, 'startedAt' | 'trend' | 'peak'> & Partial<Pick<History, 'partialCells'>>;

/** What only a screen that has been watching knows. */
type Context = {
  readonly history?: TrendSource;
  /** How far back the trends go. */
  readonly periodMs?: number;
  /** When the watching or the recording began. */
  readonly openedAt?: number;
  /** Set where an earlier time is shown: which. */
  readonly pastTime?: number;
  readonly events?: readonly FleetEvent[];
  /** The services that this process is restarting. */
  readonly rolling?: readonly string[];
  readonly thresholds?: Thresholds;
};

/** A snapshot with the lookups and trends that columns need. A frozen screen keeps showing the same one. */
export class ViewSnapshot {
  /** How far back the trends go: "30s". */
  readonly periodLabel: string;
  readonly periodMs: number;
  readonly openedAt: number;
  /** It shows an earlier time, and not the present. */
  readonly isPast: boolean;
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
    const { history, events = [], rolling = [], periodMs = 30_000, openedAt, pastTime } = context;
    [this.events, this.rolling, this.periodMs] = [events, rolling, periodMs];
    this.periodLabel = formatDuration(periodMs);
    this.openedAt = openedAt ?? history?.startedAt ?? snapshot.time;
    this.isPast = pastTime !== undefined;
  }

  get now(): number {
    return this.context.pastTime ?? this.snapshot.time;
  }

  /** With its date, where that is not the one shown. */
  formatTime(time: number): string {
    return formatTime(time, this.now);
  }

  /** In milliseconds. A row with no `seenAt` is live. */
  ageOf(seenAt: number | null): number {
    return this.now - (seenAt ?? this.now);
  }

  /** Where having no finding proves nothing. */
  get unjudged(): readonly Unjudged[] {
    this.#unjudged ??= findUnjudged(this.snapshot, this.context.thresholds ?? defaultThresholds, { isWatching: true });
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
    return getOrAdd(this.#peaks, name, () => this.context.history?.peak(name, this.now, this.periodMs) ?? null);
  }

  /** Which cells of the fleet's trend are only lower bounds. */
  partialCells(name: TrendName, cells: number): readonly boolean[] {
    return this.context.history?.partialCells?.(name, this.now, this.periodMs, cells) ?? [];
  }

  /** Cached, because the history moves on under a frozen screen. */
  trend(subject: Subject, key: string, name: TrendName, cells: number): Trend {
    return getOrAdd(
      this.#trends,
      `${subject} ${name} ${cells} ${key}`,
      () => this.context.history?.trend(subject, key, name, this.now, this.periodMs, cells) ?? [],
    );
  }
}
