import { historyMs } from './history.ts';
import type { Finding, MergedFleet, Origin, SourceStatus } from './snapshot.ts';

/** The earliest time at which a trouble is known to have held. `isFirst`: it is known not to have held just before. */
export type Onset = { readonly at: number; readonly isFirst: boolean };

export const onsetStepMs = 5000;
/** Trouble before a calm or a gap of this length is another story. */
const calmMs = 90_000;

type Reading = (from: number, to: number) => number | null;

export function onsetAt(at: number | null | undefined, isFirst = true): Onset | null {
  return typeof at === 'number' ? { at, isFirst } : null;
}

/**
 * Walks back through a trend. `excess` is above zero for a stretch with the trouble, and below for one without. The
 * onset is where the sum from there to now is largest, so that neither a lull nor an earlier blip moves it.
 */
export function findOnset(now: number, excess: Reading): Onset {
  const end = Math.ceil(now / onsetStepMs) * onsetStepMs;
  let [at, sum, best, knownBefore] = [now, 0, 0, 0];
  for (let from = end - onsetStepMs; at - from <= calmMs && now - from <= historyMs; from -= onsetStepMs) {
    const value = excess(from, from + onsetStepMs);
    if (value === null) continue;
    sum += value;
    knownBefore++;
    if (sum > best) [at, best, knownBefore] = [from, sum, 0];
  }
  // A step is too coarse to date what has only just begun.
  return { at: now - at <= onsetStepMs ? now : at, isFirst: knownBefore > 0 };
}

/**
 * A server may count by the minute, so what it holds from `from` on is sure to have begun only by the end of that
 * first, level stretch.
 */
export function latestOnset(from: number, openedAt: number, level: Reading): Onset {
  const [first, end] = [level(from, from + onsetStepMs), Math.min(from + 60_000, openedAt - onsetStepMs)];
  let at = from;
  while (at < end && level(at, at + onsetStepMs) === first) at += onsetStepMs;
  return { at, isFirst: false };
}

/** Where a figure began to climb to its present height. */
export function findRise(now: number, level: Reading): Onset | null {
  let later: number | null = null;
  let isFlat = true;
  const onset = findOnset(now, (from, to) => {
    const value = level(from, to);
    if (value === null) return null;
    // The small cost keeps a figure that only wobbles from moving the onset back.
    const gain = (later ?? value) - value - value / 1000;
    isFlat &&= gain <= 0;
    later = value;
    return gain;
  });
  return isFlat ? null : onset;
}

/** What the last look at the fleet covered. A finding that is new within that has only just begun. */
export class LastLook {
  #rows: ReadonlyMap<string, unknown> | undefined;

  constructor(
    private readonly fleet: MergedFleet,
    private readonly sources: readonly SourceStatus[],
  ) {}

  /** `isUnknown` is the rule's: a row whose figures were missing was not seen to be well. */
  covers<Row>(
    { scope, rowId, origins }: Pick<Finding, 'scope' | 'rowId'> & { readonly origins: readonly Origin[] },
    isUnknown?: (row: Row) => boolean,
  ): boolean {
    const status = (name: string): SourceStatus | undefined => this.sources.find((source) => source.name === name);
    if (scope === 'source') return typeof status(rowId)?.seenAt === 'number' && !status(rowId)?.searching;
    if (origins.some(({ source }) => status(source)?.state !== 'connected')) return false;
    const { services, queues, sharedCounters } = this.fleet;
    this.#rows ??= new Map<string, unknown>([
      ...services.map((row) => [`service ${row.name}`, row] as const),
      ...queues.map((row) => [`queue ${row.id}`, row] as const),
      ...sharedCounters.map((row) => [`system ${row.id}`, row] as const),
    ]);
    const row = this.#rows.get(`${scope} ${rowId}`) as Row | undefined;
    // A search may find a row that has long been there.
    return row ? !isUnknown?.(row) : !origins.some(({ source }) => status(source)?.searching);
  }
}
