import type { Counters } from '../model/metrics.ts';
import type { Observation } from '../model/observation.ts';
import { RateMeter } from '../rate-meter.ts';

const rateNames = {
  jobs: 'jobsPerSec',
  errors: 'errorsPerSec',
  notifications: 'notificationsPerSec',
  arrivals: 'arrivalsPerSec',
} as const;

type CounterName = keyof typeof rateNames;
type Rates = Partial<Record<(typeof rateNames)[CounterName], number | null>>;
type Meters = Partial<Record<CounterName, RateMeter>>;

const counterNames = Object.keys(rateNames) as CounterName[];

function hasCounters(observation: Observation): boolean {
  const { workers, services, queues } = observation;
  return [[observation], workers, services, queues].some((rows) => rows?.some((row) => row.counters));
}

/** Turns the counters in one source's observations into rates. A rate that the adapter gives itself is kept. */
export class CounterRates {
  #meters = new Map<string, Meters>();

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
    const fill = <T extends Rates>(row: string, counters: Counters, given: T | undefined): T => {
      const key = `${observation.system.id}\n${row}`;
      const meters: Meters = {};
      const rates: Rates = { ...given };
      for (const name of counterNames) {
        const total = counters[name];
        if (total === undefined) continue;
        meters[name] = earlier.get(key)?.[name] ?? new RateMeter();
        const rate = meters[name].add(total, counters.at);
        rates[rateNames[name]] ??= rate;
        needsReading ||= rates[rateNames[name]] === null;
      }
      this.#meters.set(key, meters);
      return rates as T;
    };
    const { workers, services, queues, totals, counters, pending = [] } = observation;
    return {
      ...observation,
      workers: workers.map((row) =>
        row.counters ? { ...row, metrics: fill(`worker ${row.id}`, row.counters, row.metrics) } : row,
      ),
      services: services?.map((row) =>
        row.counters ? { ...row, metrics: fill(`service ${row.name}`, row.counters, row.metrics) } : row,
      ),
      queues: queues?.map((row) => (row.counters ? fill(`queue ${row.id}`, row.counters, row) : row)),
      totals: counters ? fill('totals', counters, totals) : totals,
      pending: needsReading ? [...pending, { kind: 'rates' }] : pending,
    };
  }
}
