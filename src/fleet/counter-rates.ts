import type { Bounds, Counters } from '../model/metrics.ts';
import type { Observation } from '../model/observation.ts';
import { RateMeter, usualWindowMs } from '../rate-meter.ts';
import { widen } from './aggregate.ts';

const rateNames = {
  jobs: 'jobsPerSec',
  errors: 'errorsPerSec',
  notifications: 'notificationsPerSec',
  arrivals: 'arrivalsPerSec',
} as const;

type CounterName = keyof typeof rateNames;
type Rates = Partial<Record<(typeof rateNames)[CounterName], number | null>>;
type Meters = Partial<Record<CounterName, RateMeter>> & { bounds?: Bounds };
type Row = { readonly counters?: Counters; readonly bounds?: Bounds };

const counterNames = Object.keys(rateNames) as CounterName[];

function hasCounters(observation: Observation): boolean {
  const { workers, services, queues } = observation;
  return [[observation], workers, services, queues].some((rows) => rows?.some((row) => row.counters));
}

/** Turns the counters in one source's observations into rates. A rate that the adapter gives itself is kept. */
export class CounterRates {
  #meters = new Map<string, Meters>();
  #windowMs = usualWindowMs;

  averageOver(ms: number): void {
    this.#windowMs = Math.max(this.#windowMs, ms);
  }

  /** After a gap, a rate across it would be shown as the present one. */
  reset(): void {
    this.#meters.clear();
  }

  add(observations: readonly Observation[]): readonly Observation[] {
    const earlier = this.#meters;
    this.#meters = new Map();
    return observations.map((observation) =>
      hasCounters(observation) ? this.#withRates(observation, earlier) : observation,
    );
  }

  #withRates(observation: Observation, earlier: ReadonlyMap<string, Meters>): Observation {
    let needsReading = false;
    const fill = <T extends Rates>(id: string, row: Row, given: T | undefined): { rates: T; bounds?: Bounds } => {
      const { counters } = row;
      const key = `${observation.system.id}\n${id}`;
      const before = earlier.get(key);
      const meters: Meters = { bounds: row.bounds };
      const rates: Rates = { ...given };
      for (const name of counterNames) {
        const [total, rateName] = [counters?.[name], rateNames[name]];
        if (total === undefined) continue;
        const meter = before?.[name] ?? new RateMeter();
        meters[name] = meter;
        meter.windowMs = this.#windowMs;
        const rate = meter.add(total, counters?.at);
        if (typeof rates[rateName] === 'number') continue;
        rates[rateName] = rate;
        needsReading ||= rate === null;
        // An adapter marks what it has missed for as long as the usual window.
        const past = this.#windowMs > usualWindowMs && before?.bounds?.[rateName];
        if (past) meters.bounds = { ...meters.bounds, [rateName]: widen(past, row.bounds?.[rateName]) };
      }
      this.#meters.set(key, meters);
      return { rates: rates as T, ...(meters.bounds && { bounds: meters.bounds }) };
    };
    const withMetrics = <T extends Row & { readonly metrics?: Rates }>(id: string, row: T): T => {
      if (!row.counters) return row;
      const { rates, ...marks } = fill(id, row, row.metrics);
      return { ...row, ...marks, metrics: rates };
    };
    const { workers, services, queues, pending = [] } = observation;
    const { rates: totals = observation.totals, ...totalMarks } = observation.counters
      ? fill('totals', observation, observation.totals)
      : {};
    return {
      ...observation,
      ...totalMarks,
      workers: workers.map((row) => withMetrics(`worker ${row.id}`, row)),
      services: services?.map((row) => withMetrics(`service ${row.name}`, row)),
      queues: queues?.map((row) => {
        if (!row.counters) return row;
        const { rates, ...marks } = fill(`queue ${row.id}`, row, row);
        return { ...rates, ...marks };
      }),
      totals,
      pending: needsReading ? [...pending, { kind: 'rates' }] : pending,
    };
  }
}
