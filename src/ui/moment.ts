import { getOrAdd } from '../collections.ts';
import { type History, historyMs, type Subject, type TrendName } from '../fleet/history.ts';
import type { FleetEvent, ServiceRow, Snapshot } from '../fleet/snapshot.ts';
import type { Trend } from './text/graph.ts';

/** Trends start on a short span, so that the first seconds already show a shape. */
const spansMs = [30_000, 60_000, 120_000];

/** The fleet as the screen shows it. Pausing is holding on to one of these. */
export class ViewSnapshot {
  readonly spanLabel: string;
  readonly #spanMs: number;
  readonly #trends = new Map<string, Trend>();
  readonly #peaks = new Map<TrendName, number | null>();
  #services: ReadonlyMap<string, ServiceRow> | undefined;

  constructor(
    readonly snapshot: Snapshot,
    readonly events: readonly FleetEvent[],
    private readonly history: History,
  ) {
    const watchedMs = snapshot.time - (history.startedAt ?? snapshot.time);
    this.#spanMs = spansMs.find((span) => span >= watchedMs) ?? historyMs;
    this.spanLabel = this.#spanMs < 60_000 ? `${this.#spanMs / 1000}s` : `${this.#spanMs / 60_000}m`;
  }

  get now(): number {
    return this.snapshot.time;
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
    return getOrAdd(this.#peaks, name, () => this.history.peak(name, this.now, this.#spanMs));
  }

  /** Kept once read, as the history moves on under a paused screen. */
  trend(subject: Subject, key: string, name: TrendName, cells: number): Trend {
    return getOrAdd(this.#trends, `${subject} ${name} ${cells} ${key}`, () =>
      this.history.trend(subject, key, name, this.now, this.#spanMs, cells),
    );
  }
}

/** Works `compute` out again only for a new input. */
export function lastResult<In, Out>(compute: (input: In) => Out): (input: In) => Out {
  let last: { readonly input: In; readonly output: Out } | undefined;
  return (input) => {
    if (!last || last.input !== input) last = { input, output: compute(input) };
    return last.output;
  };
}
