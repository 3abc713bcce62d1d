import type { JobSet } from './job-set.ts';

/** A job as large as this gets a segment to itself, so that its neighbours' changes do not fetch it again. */
const largePayload = 250_000;
/** A segment is longer only where scores are equal. */
const segmentSize = 200;

/** All that is kept of a job: enough to count it, to order it and to fetch it again. */
export type Entry = {
  readonly set: JobSet;
  readonly score: number;
  /** How many jobs of the same score came before it. */
  readonly place: number;
  readonly queue: string;
  readonly length: number;
  /** From `markOf` its id; 0 for a job with none. */
  readonly mark: number;
  /** When it failed, or is due if it has not. */
  readonly time: number;
};

/** The jobs with scores from `min` up to the next segment's. */
export type Segment = {
  readonly min: number;
  entries: Entry[];
  stale: boolean;
  /** Null until first read. */
  readAt: number | null;
  /** Pages read so far of a run of equal scores, which cannot be split. */
  ties: Entry[];
};

/** Cheap enough to read again on a mere suspicion. */
export function isLight({ entries }: Segment): boolean {
  return entries.length <= 2 * segmentSize && entries.every(({ length }) => length < largePayload);
}

export function intoSegments(min: number, nextMin: number | undefined, entries: readonly Entry[]): Segment[] {
  const readAt = performance.now();
  const fresh = (from: number): Segment => ({ min: from, entries: [], stale: false, readAt, ties: [] });
  let segment = fresh(min);
  const segments = [segment];
  for (const entry of entries) {
    const previous = segment.entries.at(-1);
    const isEnough =
      segment.entries.length >= segmentSize || Math.max(previous?.length ?? 0, entry.length) >= largePayload;
    if (isEnough && previous && previous.score < entry.score) {
      segment = fresh(entry.score);
      segments.push(segment);
    }
    segment.entries.push(entry);
  }
  const justAbove = (entries.at(-1)?.score ?? 0) * (1 + Number.EPSILON);
  const hasRoom = justAbove > (entries.at(-1)?.score ?? 0) && justAbove < (nextMin ?? Number.POSITIVE_INFINITY);
  return !isLight(segment) && hasRoom ? [...segments, fresh(justAbove)] : segments;
}
