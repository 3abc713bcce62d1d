import { getOrAdd, groupBy } from '../../../collections.ts';
import type { ServiceObservation, WorkerObservation } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import type { Heartbeat } from './process.ts';
import type { TimeSpan } from './throughput.ts';

/** Longer than any window over which rates are measured. */
const keptMs = 90_000;
/** The counters move at heartbeats, so the two windows differ at their edges: this share of a total is all of it. */
export const explained = 0.88;

/**
 * Sidekiq counts failures for all its processes together, but each stored failure names its queue. Some are not
 * stored, or not read, so what these give is a lower bound.
 */
export class RecentFailures {
  readonly #failures = new Map<string, { readonly time: number; readonly queue: string }>();

  /** `time` is on the server's clock. One `id` counts once. */
  add(id: string, queue: string, time: number): void {
    this.#failures.set(id, { time, queue });
  }

  isRecent(time: number, now: number): boolean {
    return Math.abs(now - time) < keptMs;
  }

  /**
   * Failures a second, by the cleaned name of their queue. The counters hold a queue's failures up to the heartbeats
   * of its processes, so for each queue the span is moved on to end with those.
   */
  ratesByQueue({ from, to }: TimeSpan, beats: readonly Heartbeat[], now: number): Map<string, number> {
    const counts = new Map<string, number>();
    const shifts = new Map<string, number>();
    const shiftOf = (queue: string): number => {
      const serving = beats.filter(({ queues }) => queues.includes(queue));
      return serving.reduce((sum, { beatAt }) => sum + Math.max(0, beatAt - to) / serving.length, 0);
    };
    for (const [id, { time, queue }] of this.#failures) {
      if (!this.isRecent(time, now)) this.#failures.delete(id);
      const shifted = time - getOrAdd(shifts, queue, () => shiftOf(queue));
      if (shifted > from && shifted <= to) counts.set(queue, (counts.get(queue) ?? 0) + 1);
    }
    return new Map([...counts].map(([queue, count]) => [cleanName(queue), (count * 1000) / (to - from)]));
  }
}

/** For each queue, the service that serves it; null where several do. */
export function servicesByQueue(workers: readonly WorkerObservation[]): Map<string, string | null> {
  const services = new Map<string, string | null>();
  for (const { service, queues = [] } of workers)
    for (const queue of queues)
      services.set(queue, services.has(queue) && services.get(queue) !== service ? null : service);
  return services;
}

/**
 * Each service's part of `total` errors a second: at least the failures on queues that it alone serves, and if there
 * are none, at most what the other queues' failures leave. A service that is alone gets the totals from the core.
 */
export function errorShares(
  workers: readonly WorkerObservation[],
  total: number | null,
  byQueue: ReadonlyMap<string, number>,
): ServiceObservation[] {
  const services = groupBy(workers, ({ service }) => service);
  if (services.size < 2) return [];
  if (total === 0) return [...services.keys()].map((name) => ({ name, metrics: { errorsPerSec: 0 } }));
  const owners = servicesByQueue(workers);
  return [...services].flatMap(([name, members]): ServiceObservation[] => {
    const served = new Set(members.flatMap(({ queues = [] }) => queues));
    let [own, others] = [0, 0];
    for (const [queue, perSec] of byQueue) {
      if (owners.get(queue) === name) own += perSec;
      else if (!served.has(queue)) others += perSec;
    }
    if (own > 0)
      return [{ name, metrics: { errorsPerSec: Math.min(own, total ?? own) }, bounds: { errorsPerSec: 'atLeast' } }];
    return total === null
      ? []
      : [
          {
            name,
            metrics: { errorsPerSec: others >= explained * total ? 0 : total - others },
            bounds: { errorsPerSec: 'atMost' },
          },
        ];
  });
}
