import type { Observation } from '../../model/observation.ts';

/** For systems of which there are more than are shown: every total is a lower bound, and `notice` says why, once. */
export function cutShort(observations: readonly Observation[], notice: string): Observation[] {
  return observations.map((one, at) => ({
    ...one,
    ...(at === 0 && { notices: [notice, ...(one.notices ?? [])] }),
    bounds: { ...one.bounds, workers: 'atLeast', queued: 'atLeast' },
  }));
}
