import { getOrAdd } from '../collections.ts';
import { type Past, type PastSample, type PastSubject, pastMs } from '../model/past.ts';
import type { TrendName } from './series.ts';
import type { MergedFleet, Origin, QueueRow, Scope, ServiceRow } from './snapshot.ts';

/** The fleet is keyed by '', a service by its name, and a shared counter (`system`), a worker or a queue by its id. */
export type Subject = 'fleet' | 'system' | 'service' | 'worker' | 'queue';

/** Stands for the key of a system where the figures are from logs, which count only if no system has them. */
export const fromLogs = '';

const pastNames = ['jobsPerSec', 'errorsPerSec', 'waiting'] as const;
const slotMs = 5000;

/** One figure from the slot `first` on. NaN marks a gap, and a 1 in `partial` a lower bound. */
type Grid = { readonly first: number; readonly values: Float32Array; readonly partial: Uint8Array };

export type PastSummary = { readonly mean: number; readonly peak: number; readonly isPartial: boolean };

function emptyGrid(first: number, end: number): Grid {
  const length = Math.max(0, end - first);
  return { first, values: new Float32Array(length).fill(Number.NaN), partial: new Uint8Array(length) };
}

/** A slot takes the last sample that holds its middle. */
function gridOf(samples: readonly PastSample[], name: (typeof pastNames)[number], now: number): Grid | undefined {
  const known = samples.filter((sample) => sample[name] !== undefined && sample.to > now - pastMs && sample.from < now);
  if (known.length === 0) return undefined;
  const slotOf = (time: number): number => Math.round(Math.min(now, Math.max(now - pastMs, time)) / slotMs);
  const grid = emptyGrid(slotOf(known.reduce((time, { from }) => Math.min(time, from), now)), slotOf(now));
  for (const sample of known) {
    const [from, to] = [slotOf(sample.from) - grid.first, slotOf(sample.to) - grid.first];
    grid.values.fill(sample[name] as number, from, to);
    grid.partial.fill(sample.isPartial && name !== 'waiting' ? 1 : 0, from, to);
  }
  return grid;
}

/** Where some part is unknown, the sum of the others is a lower bound. */
function addUp(parts: readonly (Grid | undefined)[]): Grid | undefined {
  const known = parts.filter((part) => part !== undefined);
  if (known.length === 0 || parts.length === 1) return known[0];
  const sum = emptyGrid(
    known.reduce((slot, { first }) => Math.min(slot, first), Number.POSITIVE_INFINITY),
    known.reduce((slot, { first, values }) => Math.max(slot, first + values.length), 0),
  );
  const whole = new Uint32Array(sum.values.length);
  for (const { first, values, partial } of known) {
    for (let at = 0, to = first - sum.first; at < values.length; at++, to++) {
      if (Number.isNaN(values[at])) continue;
      sum.values[to] = (sum.values[to] || 0) + (values[at] as number);
      if (!partial[at]) whole[to] = (whole[to] as number) + 1;
    }
  }
  for (let at = 0; at < whole.length; at++) sum.partial[at] = whole[at] === parts.length ? 0 : 1;
  return sum;
}

function keyOf(originKey: string, { queue, service }: PastSubject, name: TrendName): string {
  return JSON.stringify([originKey, queue, service, name]);
}

/** The figures that servers held of the time before we came, added up to the rows that the fleet has now. */
export class PastTrends {
  /** Goes up whenever there may be more to tell. */
  revision = 0;
  /** The earliest time at which some work is known to have been done, or waiting. */
  from = Number.POSITIVE_INFINITY;
  #to = Number.NEGATIVE_INFINITY;
  #fleet: MergedFleet | undefined;
  readonly #given = new Map<string, Grid>();
  readonly #sums = new Map<string, Grid | null>();
  #rows: { services: Map<string, ServiceRow>; queues: Map<string, QueueRow> } | undefined;

  constructor(private readonly scope: Scope) {}

  add(originKey: string, { series = [] }: Past, now: number): void {
    // No server keeps its past by host or pool.
    if (this.scope.host !== undefined || this.scope.pool !== undefined) return;
    for (const { samples, ...subject } of series) {
      for (const name of pastNames) {
        const grid = gridOf(samples, name, now);
        if (!grid) continue;
        this.#given.set(keyOf(originKey, subject, name), grid);
        const busy = grid.values.findIndex((value) => value > 0);
        if (busy >= 0) this.from = Math.min(this.from, (grid.first + busy) * slotMs);
        this.#to = now;
      }
    }
    this.#startOver();
  }

  /** A source that answers late may give the services other names. */
  follow(fleet: MergedFleet, now: number): void {
    const before = this.#fleet;
    this.#fleet = fleet;
    if (this.#given.size === 0) return;
    if (now - this.#to > pastMs) this.#given.clear();
    const isSame = (['origins', 'services', 'queues'] as const).every(
      (rows) => before?.[rows].length === fleet[rows].length,
    );
    if (!isSame || this.#given.size === 0) this.#startOver();
  }

  /** Of the slots that end between two times, or else of the one that holds `from`. */
  summary(subject: Subject, key: string, name: TrendName, from: number, to: number): PastSummary | null {
    if (from > this.#to || this.#given.size === 0 || subject === 'worker') return null;
    const grid = getOrAdd(this.#sums, `${subject} ${name} ${key}`, () => this.#sum(subject, key, name) ?? null);
    if (!grid) return null;
    const first = Math.floor(from / slotMs) - grid.first;
    const last = Math.min(grid.values.length - 1, Math.max(first, Math.floor(to / slotMs) - 1 - grid.first));
    let [total, count, peak, isPartial] = [0, 0, 0, false];
    for (let at = Math.max(0, first); at <= last; at++) {
      const value = grid.values[at] as number;
      if (Number.isNaN(value)) continue;
      total += value;
      count++;
      peak = Math.max(peak, value);
      isPartial ||= grid.partial[at] === 1;
    }
    return count > 0 ? { mean: total / count, peak, isPartial } : null;
  }

  #startOver(): void {
    this.#sums.clear();
    this.#rows = undefined;
    this.revision++;
  }

  #sum(subject: Subject, key: string, name: TrendName): Grid | undefined {
    const fleet = this.#fleet as MergedFleet;
    this.#rows ??= {
      services: new Map(fleet.services.map((row) => [row.name, row])),
      queues: new Map(fleet.queues.map((row) => [row.id, row])),
    };
    if (subject === 'fleet') return this.#ofFleet(fleet, name);
    const [service, queue] = [this.#rows.services.get(key), this.#rows.queues.get(key)];
    if (subject === 'service') return service && this.#ofService(service, fleet, name);
    if (subject === 'queue') return queue && this.#ofQueue(queue, name);
    const counter = fleet.sharedCounters.find(({ id }) => id === key);
    return counter && this.#ofSystem(counter.origin, name);
  }

  #ofQueue({ origin, observation }: QueueRow, name: TrendName): Grid | undefined {
    return this.#given.get(keyOf(origin.key, { queue: observation.id }, name));
  }

  #ofSystem(origin: Origin, name: TrendName): Grid | undefined {
    return this.#given.get(keyOf(origin.key, {}, name));
  }

  #ofService(service: ServiceRow, { services }: MergedFleet, name: TrendName): Grid | undefined {
    const others = (): ServiceRow[] => services.filter((other) => other.name !== service.name);
    const own = (originKey: string): Grid | undefined =>
      service.names.map((called) => this.#given.get(keyOf(originKey, { service: called }, name))).find(Boolean);
    for (const origin of service.origins) {
      const whole = this.#ofSystem(origin, name);
      const isAlone = (): boolean =>
        origin.workersInTotals <= service.workers.length &&
        !others().some(({ origins }) => origins.some(({ key }) => key === origin.key));
      if (whole && isAlone()) return whole;
      if (own(origin.key)) return own(origin.key);
    }
    const parts = service.queues.map((queue) => this.#ofQueue(queue, name));
    if (name === 'waiting') return addUp(parts);
    if (!parts.some(Boolean)) return own(fromLogs);
    // The work on a queue that several services serve may have been any one's.
    const shared = new Set(others().flatMap(({ queues }) => queues.map(({ id }) => id)));
    return addUp(service.queues.map(({ id }, at) => (shared.has(id) ? undefined : parts[at])));
  }

  /** Each system's own total, else its queues; and then the services that no such system covers. */
  #ofFleet(fleet: MergedFleet, name: TrendName): Grid | undefined {
    if (name === 'waiting') return addUp(fleet.queues.map((queue) => this.#ofQueue(queue, name)));
    const parts: (Grid | undefined)[] = [];
    const covered = new Set<string>();
    for (const origin of this.scope.service === undefined ? fleet.origins : []) {
      const whole = this.#ofSystem(origin, name);
      const queues = fleet.queues.filter((queue) => queue.origin.key === origin.key);
      const own = whole ? [whole] : queues.map((queue) => this.#ofQueue(queue, name));
      if (!own.some(Boolean)) continue;
      parts.push(addUp(own));
      covered.add(origin.key);
    }
    for (const service of fleet.services) {
      if (service.auxiliary || service.origins.some(({ key }) => covered.has(key))) continue;
      const own = this.#ofService(service, fleet, name);
      if (own || service.metrics[name] !== null || service.origins.some(({ hasQueues }) => hasQueues)) parts.push(own);
    }
    return addUp(parts);
  }
}
