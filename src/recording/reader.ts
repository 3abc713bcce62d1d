import type { FleetEvent, Scope, Snapshot } from '../fleet/snapshot.ts';
import type { ListParts } from '../protocols/recording-format/parts.ts';
import { type EventFilter, EventReader } from './event-reader.ts';
import type { Frame } from './frame.ts';
import { type FramePlace, FrameReader } from './frame-reader.ts';
import { SampleTrends } from './samples.ts';
import type { PastFleet, TimeRange } from './timeline-types.ts';
import { TrendReader } from './trend-reader.ts';

/** The last frame before a gap still stands for this long, as a live snapshot does until the next. */
const holdMs = 2000;
const shownEvents = 500;

export type StoredSnapshot = Pick<PastFleet, 'snapshot' | 'gap'> & {
  readonly frame: Frame;
  readonly place: FramePlace;
};

/** Reads a recording through a scope. */
export class RecordingReader {
  readonly frames: FrameReader;
  readonly trends: TrendReader;
  readonly events: EventReader;

  /** `seenAt` gives the time up to which the last frame is known to have been followed by others, not stored yet. */
  constructor(
    readonly parts: ListParts,
    private readonly scope: Scope,
    private readonly seenAt: () => number | null = () => null,
  ) {
    this.frames = new FrameReader(parts, scope);
    this.trends = new TrendReader(this.frames, scope);
    this.events = new EventReader(this.frames);
  }

  /** Its end is the frame that was written last, even where the clock had been further on. */
  range(): TimeRange | null {
    const last = this.frames.last();
    const first = last && this.frames.after(Number.NEGATIVE_INFINITY);
    return last && first && { from: first.time, to: last.time };
  }

  snapshotAt(time: number): StoredSnapshot | null {
    const { frames } = this;
    const place = frames.before(time) ?? frames.after(time);
    const [frame, snapshot] = place ? [frames.frame(place), frames.snapshot(place)] : [];
    if (!place || !frame || !snapshot) return null;
    const next = time - place.time > holdMs ? frames.after(time) : undefined;
    const isCovered =
      next === undefined ||
      (next ? next.from <= place.time : time - (this.seenAt() ?? place.time) <= holdMs && this.#isLatest(place));
    return { place, frame, snapshot, gap: isCovered ? null : { from: place.time, to: next?.time ?? time } };
  }

  at(asked: number, spanMs: number): PastFleet | null {
    const stored = this.snapshotAt(asked);
    if (!stored) return null;
    const { place, frame, snapshot, gap } = stored;
    const time = Math.max(asked, place.time);
    const samples = this.trends.samples({ from: time - spanMs, to: time }, place, snapshot, gap ? place.time : time);
    const startedAt = this.parts().reduce((first, { from }) => Math.min(first, from), time);
    const only = this.scope.service === undefined ? undefined : snapshot.services[0]?.name;
    return {
      time,
      snapshot,
      gap,
      trends: new SampleTrends(startedAt, samples, only && `service ${only}`),
      events: this.events.within({ from: -Infinity, to: time }, shownEvents, this.#inScope(snapshot)),
      thresholds: frame.thresholds,
    };
  }

  step(time: number, direction: -1 | 1): number | null {
    if (direction > 0) return this.frames.after(time)?.time ?? null;
    const shown = this.snapshotAt(time);
    return this.frames.before(!shown || shown.gap ? time : shown.place.time - 1)?.time ?? null;
  }

  finding(time: number, direction: -1 | 1): FleetEvent | null {
    const snapshot = this.snapshotAt(time)?.snapshot;
    return snapshot ? this.events.raised(time, direction, this.#inScope(snapshot)) : null;
  }

  #isLatest({ part }: FramePlace): boolean {
    return part === this.parts().at(-1);
  }

  #inScope({ services, queues, sources }: Snapshot): EventFilter {
    if (Object.values(this.scope).every((name) => name === undefined)) return () => true;
    const names = new Set([...services, ...queues, ...sources].map(({ name }) => name));
    return ({ subject }) => names.has(subject) || subject === this.scope.service;
  }
}
