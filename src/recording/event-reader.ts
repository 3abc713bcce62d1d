import { getOrAdd } from '../collections.ts';
import type { FleetEvent } from '../fleet/snapshot.ts';
import type { Part } from '../protocols/recording-format/parts.ts';
import { type Chain, noFile, RecordIndex, type TimeRange } from '../protocols/recording-format/records.ts';
import type { FrameReader } from './frame-reader.ts';
import { checkEvent } from './frame-shape.ts';
import { Recent } from './recent.ts';

/** A server may tell of an event this long afterwards. */
const lateMs = 3_700_000;

export type EventFilter = (event: FleetEvent) => boolean;

function asEvents(value: unknown): Omit<FleetEvent, 'id'>[] {
  return (value as FleetEvent[]).filter((event) => !checkEvent(event) && Number.isSafeInteger(event.time));
}

export class EventReader {
  readonly #indexes = new Recent<Part, RecordIndex>(400);
  readonly #events = new Recent<Chain, readonly FleetEvent[]>(3000);
  #nextId = 0;

  constructor(private readonly frames: FrameReader) {}

  index(part: Part): RecordIndex {
    return this.#indexes.get(part, () => new RecordIndex(part.files.events ?? noFile));
  }

  /** The last `limit` events of a range, oldest first. */
  within({ from, to }: TimeRange, limit: number, isWanted: EventFilter): FleetEvent[] {
    const found: FleetEvent[] = [];
    const earlier = new Map<string, { part: Part; time: number }[]>();
    // Each recorder that starts is told by the servers of the same past.
    const isRepeated = (part: Part, { time, kind, subject, text, finding }: FleetEvent): boolean => {
      if (time >= part.from) return false;
      const told = getOrAdd(earlier, `${kind} ${subject} ${finding?.id ?? text}`, () => []);
      told.push({ part, time });
      return told.some((other) => other.part !== part && Math.abs(other.time - time) < 2000);
    };
    for (const part of this.frames.partsNear({ from, to: to + lateMs }).reverse()) {
      for (const chain of this.index(part).chains().toReversed()) {
        if (chain.from > to || chain.to < from) continue;
        for (const event of this.read(part, chain).toReversed())
          if (event.time >= from && event.time <= to && isWanted(event) && !isRepeated(part, event)) found.push(event);
        if (found.length >= limit) return oldestFirst(found).slice(-limit);
      }
    }
    return oldestFirst(found);
  }

  /** Its time is that of the first frame that shows the finding. */
  raised(time: number, direction: -1 | 1, isWanted: EventFilter): FleetEvent | null {
    const inOrder = <T>(items: readonly T[]): readonly T[] => (direction > 0 ? items : items.toReversed());
    const range = direction > 0 ? { from: time, to: Infinity } : { from: -Infinity, to: time };
    let best: FleetEvent | null = null;
    for (const part of inOrder(this.frames.partsNear(range).sort((a, b) => a.from - b.from))) {
      if (best && !this.frames.partsNear({ from: best.time, to: best.time }).includes(part)) break;
      for (const chain of inOrder(this.index(part).chains())) {
        if (chain.kind !== 'F' || (chain.to - time) * direction <= 0) continue;
        if (best && (chain.to - best.time) * direction >= 0) break;
        const event = this.read(part, chain).find((event) => event.kind === 'raised' && isWanted(event));
        if (event) best = { ...event, time: chain.to };
      }
    }
    return best;
  }

  /** Without those that another part tells of: a later one for the same time, or the one that was there to see them. */
  read(part: Part, chain: Chain): readonly FleetEvent[] {
    return this.#events.get(chain, () => {
      const [stored = []] = this.index(part).values(chain, asEvents);
      const parts = this.frames.parts();
      const near = this.frames.partsNear(chain).filter((other) => other !== part);
      const isToldElsewhere = (time: number): boolean =>
        near.some(
          (other) =>
            other.from < time &&
            (time < part.from || parts.indexOf(other) > parts.indexOf(part)) &&
            this.frames.endOf(other) >= time,
        );
      return stored.filter(({ time }) => !isToldElsewhere(time)).map((event) => ({ ...event, id: this.#nextId++ }));
    });
  }
}

function oldestFirst(newestFirst: FleetEvent[]): FleetEvent[] {
  return newestFirst.reverse().sort((a, b) => a.time - b.time);
}
