import type { QueueObservation } from '../model/observation.ts';
import type { ObservedSystem, Origin, QueueRow } from './snapshot.ts';

/** The backlog's growth in jobs a second, where enough of it has been seen. */
export type GrowthOf = (queueId: string) => number | null;

function rowFor(observation: QueueObservation, origin: Origin, growthOf: GrowthOf, earlier?: QueueRow): QueueRow {
  // A new id of the same text would be hashed again by each map that it is looked up in.
  const id = earlier?.id ?? `${origin.key} ${observation.id}`;
  const growthPerSec = origin.stale ? null : growthOf(id);
  if (earlier?.observation === observation && earlier.origin === origin && earlier.growthPerSec === growthPerSec)
    return earlier;
  const { waiting } = observation;
  const drainSec = waiting && growthPerSec !== null && growthPerSec < 0 ? waiting / -growthPerSec : null;
  // Fields added after a spread take many times as long.
  const row = { origin, observation, growthPerSec, drainSec, ...observation };
  row.id = id;
  return row;
}

/** Makes one row for each queue. A row whose observation and growth have not changed stays the very same object. */
export class QueueRows {
  /** By the key of their system, and their id in it. */
  #rows = new Map<string, ReadonlyMap<string, QueueRow>>();

  merge(systems: readonly ObservedSystem[], growthOf: GrowthOf): QueueRow[] {
    const before = this.#rows;
    const rows: QueueRow[] = [];
    this.#rows = new Map();
    for (const { origin, observation } of systems) {
      const [earlier, own] = [before.get(origin.key), new Map<string, QueueRow>()];
      for (const queue of observation.queues ?? []) {
        const row = rowFor(queue, origin, growthOf, earlier?.get(queue.id));
        own.set(queue.id, row);
        rows.push(row);
      }
      this.#rows.set(origin.key, own);
    }
    return rows;
  }
}
