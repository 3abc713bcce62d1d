import type { Scope, Snapshot } from '../fleet/snapshot.ts';
import type { Part } from '../protocols/recording-format/parts.ts';
import {
  type Chain,
  noFile,
  RecordIndex,
  type StoredRecord,
  type TimeRange,
} from '../protocols/recording-format/records.ts';
import { isSamePlace, narrow } from './frame.ts';
import type { FramePlace, FrameReader } from './frame-reader.ts';
import { Recent } from './recent.ts';
import { type Rows, rowsOf, type Sample, type StoredMeans } from './samples.ts';

/** Spans up to these are drawn from the frames, and from each minute's means. Longer ones take each quarter hour's. */
const framesUpToMs = 900_000;
const minutesUpToMs = 12 * 3_600_000;
/** To keep to this many merged rows, some frames of a large fleet are passed over. */
const maxRows = 12_000;

/** Gives the samples of any range, as coarse as its length allows. */
export class TrendReader {
  readonly #indexes = new Recent<Part, RecordIndex>(400);
  readonly #means = new Recent<Chain, Rows | null>(2000);
  readonly #frameRows = new Recent<StoredRecord, Rows | undefined>(1000);

  constructor(
    private readonly frames: FrameReader,
    private readonly scope: Scope,
  ) {}

  index(part: Part): RecordIndex {
    return this.#indexes.get(part, () => new RecordIndex(part.files.trends ?? noFile));
  }

  /** `last` is the snapshot at the range's end, which holds until `holdsUntil`. */
  samples(range: TimeRange, last: FramePlace, snapshot: Snapshot, holdsUntil: number): Sample[] {
    const rowCount = snapshot.workers.length + snapshot.services.length + snapshot.queues.length;
    const samples = this.frames.partsNear(range).flatMap((part) => {
      const means = range.to - range.from > framesUpToMs ? this.#meansIn(part, range) : [];
      if (range.to - range.from <= framesUpToMs) return this.#framesIn(part, range, rowCount);
      if (part !== last.part) return means;
      const from = means.reduce((time, { to }) => Math.max(time, to), range.to - framesUpToMs);
      return [...means, ...this.#framesIn(part, { from, to: range.to }, rowCount)];
    });
    return [...samples, { from: Math.min(last.time, range.to - 1), to: holdsUntil, rows: rowsOf(snapshot, true) }];
  }

  #framesIn(part: Part, range: TimeRange, rowCount: number): Sample[] {
    const places = this.frames.placesIn(part, { from: range.from - 60_000, to: range.to });
    // A power of two, so that the same frames are chosen after a step.
    const stride = 2 ** Math.max(0, Math.ceil(Math.log2((places.length * rowCount) / maxRows)));
    const samples: (Sample & { to: number })[] = [];
    for (const [at, place] of places.entries()) {
      const next = places[at + 1];
      const to = next?.from === place.time ? next.time : place.time;
      const previous = samples.at(-1);
      if (place.at % stride > 0 && previous?.to === place.time) previous.to = to;
      else if (to > range.from) {
        const rows = this.#rowsAt(place);
        if (rows) samples.push({ from: place.time, to, rows });
      }
    }
    return samples;
  }

  #rowsAt(place: FramePlace): Rows | undefined {
    return this.#frameRows.get(place.chain.records[place.at] as StoredRecord, () => {
      const snapshot = this.frames.snapshot(place);
      return snapshot && rowsOf(snapshot, true);
    });
  }

  #meansIn(part: Part, { from, to }: TimeRange): Sample[] {
    const index = this.index(part);
    const chains = index.chains().filter((chain) => chain.to > from && chain.to <= to);
    const quarters = to - from > minutesUpToMs ? chains.filter(({ kind }) => kind === 'Q') : [];
    const minutes = chains.filter(
      (chain) =>
        chain.kind === 'M' && !quarters.some((quarter) => quarter.from <= chain.from && chain.to <= quarter.to),
    );
    return [...quarters, ...minutes].flatMap((chain) => {
      const rows = this.#means.get(chain, () => this.#decode(index, chain));
      return rows ? [{ from: chain.from, to: chain.to, rows }] : [];
    });
  }

  /** Means of whole services say nothing of one host or pool. */
  #decode(index: RecordIndex, chain: Chain): Rows | null {
    const [rows = null] = index.values(chain, (value) => {
      const { scope, rows } = value as StoredMeans;
      return isSamePlace(scope, narrow(scope, this.scope)) ? new Map(rows) : null;
    });
    return rows;
  }
}
