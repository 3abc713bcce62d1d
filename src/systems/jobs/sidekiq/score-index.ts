import { unique } from '../../../collections.ts';

/** All that is kept of a job in a sorted set: enough to count it, to know it again and to fetch it. */
export type Entry = {
  readonly score: number;
  readonly queue: string;
  readonly length: number;
  /** A hash of its id. */
  readonly mark: number;
  /** When it failed, or is due if it has not, on the clock of whoever wrote it. */
  readonly time: number;
  /** When it failed for the first time. */
  readonly firstTime: number;
};

/** The scores from `min` up to `max`, which is left out unless it is infinite. */
export type Range = { readonly min: number; readonly max: number };

export const allScores: Range = { min: Number.NEGATIVE_INFINITY, max: Number.POSITIVE_INFINITY };

export const fingerprint = ({ score, length, mark }: Entry): string => `${score} ${length} ${mark}`;

export const justAbove = (score: number): number => score + Math.max(Math.abs(score) * Number.EPSILON, 1e-300);

export function isWithin({ min, max }: Range, score: number): boolean {
  return score >= min && (score < max || max === allScores.max);
}

/** The ends of a range as Redis reads them. */
export function scoreArguments({ min, max }: Range): [string, string] {
  return [String(min).replace('Infinity', 'inf'), max === allScores.max ? '+inf' : `(${max}`];
}

/** Cuts a range at those of `scores` that lie inside it. */
export function splitRange({ min, max }: Range, scores: readonly number[]): Range[] {
  const cuts = unique(scores.filter((score) => score > min && score < max)).sort((a, b) => a - b);
  return [min, ...cuts].map((from, at) => ({ min: from, max: cuts[at] ?? max }));
}

/** Our copy of a sorted set, without the payloads. */
export class ScoreIndex {
  /** In order of score. */
  entries: Entry[] = [];
  /** How many jobs each queue has in it. */
  readonly counts = new Map<string, number>();
  /** Goes up whenever the counts may have changed. */
  revision = 0;

  /** The place of the first entry in `range`, and of the first past it. */
  span({ min, max }: Range): [number, number] {
    return [this.#firstFrom(min), max === allScores.max ? this.entries.length : this.#firstFrom(max)];
  }

  /** Puts `entries` in the place of all that `range` holds. */
  replace(range: Range, entries: readonly Entry[]): void {
    const [from, to] = this.span(range);
    if (from === to && entries.length === 0) return;
    this.#count(entries, 1);
    this.#count(this.entries.slice(from, to), -1);
    // A call takes only so many arguments.
    if (entries.length < 10_000) this.entries.splice(from, to - from, ...entries);
    else this.entries = this.entries.slice(0, from).concat(entries, this.entries.slice(to));
    this.revision++;
  }

  #firstFrom(score: number): number {
    let [low, high] = [0, this.entries.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.entries[middle]?.score ?? score) < score) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  #count(entries: readonly Entry[], step: 1 | -1): void {
    for (const { queue } of entries) {
      const count = (this.counts.get(queue) ?? 0) + step;
      if (count > 0) this.counts.set(queue, count);
      else this.counts.delete(queue);
    }
  }
}
