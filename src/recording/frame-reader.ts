import { HivetopError, RefusedError } from '../errors.ts';
import type { Scope, Snapshot } from '../fleet/snapshot.ts';
import { type ListParts, type Part, partsNear } from '../protocols/recording-format/parts.ts';
import { applyPatch, type Json, type Patch } from '../protocols/recording-format/patch.ts';
import {
  type Chain,
  noFile,
  parseRecord,
  RecordIndex,
  type StoredRecord,
  type TimeRange,
} from '../protocols/recording-format/records.ts';
import { formatDate } from '../text/format.ts';
import { type Frame, FrameMerger } from './frame.ts';
import { faultIn } from './frame-shape.ts';
import { Recent } from './recent.ts';

/** Where a frame is stored. `from` is the time of the frame before it in its part. */
export type FramePlace = {
  readonly part: Part;
  readonly chain: Chain;
  readonly at: number;
  readonly from: number;
  readonly time: number;
};

/** `texts` are those of the records that are whole, and `frames` as many of them as have been needed. */
type DecodedChain = { texts: readonly Buffer[]; readonly frames: Frame[]; readonly merger: FrameMerger };

/** Finds and decodes frames. Where parts overlap, as after a clock has stepped back, the one written later counts. */
export class FrameReader {
  readonly #indexes = new Recent<Part, RecordIndex>(8);
  readonly #decoded = new Recent<Chain, DecodedChain>(6);
  /** For a chain with a damaged record: how many of its frames can be read. */
  readonly #readable = new WeakMap<Chain, number>();
  readonly #checked = new WeakSet<Frame>();

  constructor(
    readonly parts: ListParts,
    private readonly scope: Scope,
  ) {}

  index(part: Part): RecordIndex {
    return this.#indexes.get(part, () => new RecordIndex(part.files.fleet ?? noFile));
  }

  /** The frames of a part within a range, oldest first. */
  placesIn(part: Part, { from, to }: TimeRange): FramePlace[] {
    const chains = this.index(part).chains();
    return chains
      .filter((chain) => chain.to >= from && chain.from <= to)
      .flatMap((chain) => this.#places(part, chain))
      .filter(({ time }) => time >= from && time <= to);
  }

  partsNear(range: TimeRange): Part[] {
    return partsNear(this.parts(), range);
  }

  endOf(part: Part): number {
    return this.index(part).chains().at(-1)?.to ?? Number.NEGATIVE_INFINITY;
  }

  /** The last frame that was written. */
  last(): FramePlace | null {
    for (const part of this.parts().toReversed()) {
      const place = this.#lastIn(part, Number.POSITIVE_INFINITY);
      if (place) return place;
    }
    return null;
  }

  /** The last frame at or before `time`. */
  before(time: number): FramePlace | null {
    let best: FramePlace | null = null;
    const near = this.partsNear({ from: time, to: time }).reverse();
    for (const part of near) {
      const place = this.#lastIn(part, time);
      if (place && this.endOf(part) >= time) return place;
      if (place && (!best || place.time > best.time)) best = place;
    }
    const earlier = this.parts().filter((part) => part.from <= time && !near.includes(part));
    for (const part of earlier.sort((a, b) => b.from - a.from)) best ??= this.#lastIn(part, time);
    return best;
  }

  /** The first frame after `time`. */
  after(time: number): FramePlace | null {
    const present = this.before(time)?.part;
    const later = this.parts().filter((part) => part.from > time);
    for (const part of [...(present ? [present] : []), ...later.sort((a, b) => a.from - b.from)]) {
      const chains = this.index(part).chains();
      for (const chain of chains.filter(({ to }) => to > time)) {
        const place = this.#places(part, chain).find((place) => place.time > time && this.isWhole(place));
        if (place) return place;
      }
    }
    return null;
  }

  /** False where it is damaged. */
  isWhole(place: FramePlace): boolean {
    return place.at < (this.#readable.get(place.chain) ?? Infinity) && place.at < this.#inflate(place).texts.length;
  }

  /** Undefined where it is damaged. Throws where it holds a value of the wrong type. */
  frame(place: FramePlace): Frame | undefined {
    const frame = this.#decode(place);
    if (frame === undefined || this.#checked.has(frame)) return frame;
    const fault = faultIn(frame);
    if (fault) throw refusal(place, fault);
    this.#checked.add(frame);
    return frame;
  }

  /** A chart takes only numbers from hundreds of these, so types are checked by `frame`, for the one that is shown. */
  snapshot(place: FramePlace): Snapshot | undefined {
    const frame = this.#decode(place);
    if (frame === undefined) return undefined;
    try {
      return this.#inflate(place).merger.snapshotOf(frame, place.time);
    } catch {
      throw refusal(place, faultIn(frame) ?? 'its rows do not fit together');
    }
  }

  #decode(place: FramePlace): Frame | undefined {
    if (!this.isWhole(place)) return undefined;
    const { texts, frames } = this.#inflate(place);
    try {
      for (const text of texts.slice(frames.length, place.at + 1)) {
        const value = parseRecord(text);
        frames.push(
          (frames.length > 0 ? applyPatch(frames.at(-1) as unknown as Json, value as Patch) : value) as Frame,
        );
      }
    } catch (error) {
      const cause = error instanceof HivetopError ? error.message : 'is not the JSON of a snapshot or of a patch';
      throw refusal(place, `a record that it is made from ${cause}`);
    }
    return frames[place.at];
  }

  #places(part: Part, chain: Chain): FramePlace[] {
    const place = ({ from, to }: StoredRecord, at: number): FramePlace => ({ part, chain, at, from, time: to });
    return chain.records.slice(0, this.#readable.get(chain)).map(place);
  }

  #lastIn(part: Part, time: number): FramePlace | null {
    const chains = this.index(part).chains();
    for (const chain of chains.filter(({ from }) => from <= time).reverse()) {
      const place = this.#places(part, chain).findLast((place) => place.time <= time && this.isWhole(place));
      if (place) return place;
    }
    return null;
  }

  #inflate({ part, chain, at }: FramePlace): DecodedChain {
    const decoded = this.#decoded.get(chain, () => ({ texts: [], frames: [], merger: new FrameMerger(this.scope) }));
    if (at < decoded.texts.length) return decoded;
    decoded.texts = [...this.index(part).texts(chain)];
    if (decoded.texts.length < chain.records.length) this.#readable.set(chain, decoded.texts.length);
    return decoded;
  }
}

/** Checksums find damage, but a record may also be whole and hold something else. */
function refusal({ time }: FramePlace, cause: string): RefusedError {
  return new RefusedError(`the recording's snapshot of ${formatDate(time)} is not in hivetop's format: ${cause}`);
}
