import { getOrAdd } from '../collections.ts';
import type { Origin } from './snapshot.ts';

/** Gives the id in the fleet of a worker or a queue, from its id in its own system. */
export type IdOf = (origin: Origin, ownId: string) => string;

/**
 * The same row gets the very same string each time. One that was joined anew would be copied and hashed anew
 * by each map that it is looked up in, which is a tenth of the cost of watching a large fleet.
 */
export function rowIds(): IdOf {
  const byOrigin = new Map<string, Map<string, string>>();
  const makeIds = (): Map<string, string> => new Map();
  return ({ key, observation }, ownId) => {
    const ids = getOrAdd(byOrigin, key, makeIds);
    const known = ids.get(ownId);
    if (known !== undefined) return known;
    // Most of these rows have gone.
    if (ids.size > 2 * (observation.workers.length + (observation.queues?.length ?? 0))) ids.clear();
    const id = `${key} ${ownId}`;
    ids.set(ownId, id);
    return id;
  };
}
