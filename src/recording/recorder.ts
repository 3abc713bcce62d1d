import type { Fleet } from '../fleet/fleet.ts';
import type { FleetEvent, Scope, Snapshot, Totals } from '../fleet/snapshot.ts';
import type { LogEntry } from '../model/log-entry.ts';
import type { Thresholds } from '../model/thresholds.ts';
import { LogEncoder } from '../protocols/recording-format/logs.ts';
import { type FileKind, partMs } from '../protocols/recording-format/parts.ts';
import { type Json, makePatch } from '../protocols/recording-format/patch.ts';
import { ChainEncoder, type TimeRange } from '../protocols/recording-format/records.ts';
import { type FleetState, makeFrame, toStored } from './frame.ts';
import { Means, meansMs, type Rows, rowsOf, type Sample } from './samples.ts';

/** Where a recorder writes. */
export type PartStore = {
  /** False when the last part can take no more, as after a write that failed. */
  readonly isOpen: boolean;
  /** The last part is as large or as long as one should be. */
  isFull(now: number): boolean;
  /** Begins a new part, if it can. */
  begin(from: number): void;
  append(kind: FileKind, record: Buffer): void;
};

export type RecorderOptions = {
  /** A frame of a larger fleet lists only some of its workers. */
  readonly maxWorkers: number;
  /** The share of one core that making frames may take. A fleet that costs more is stored less often. */
  readonly cpuShare: number;
};

/** Frames are spaced so that they keep to this, which is about 40 MB a day, but are no further apart than `slowestMs`. */
const bytesPerMs = 0.46;
const slowestMs = 5000;
/** Snapshots come about each second, and never on the dot. */
const slackMs = 500;
/** With no snapshot for this long, the process or the machine was stopped. */
const pauseMs = 5000;
/** Opening at any time decodes one chain, so these bound its cost. `frames` is its JSON over that of its first frame. */
const chainLimits = { ms: 300_000, frames: 6, leastBytes: 150_000, mostBytes: 2_000_000 };
const logDelayMs = 1500;

/** Writes frames as a chain of patches, each to the frame before. */
export class FrameEncoder {
  #chain: { readonly encoder: ChainEncoder; readonly since: number; readonly maxBytes: number; last: Json } | undefined;

  /** `from` is the time of the frame before, or `to` again for the first of a part. */
  encode(range: TimeRange, frame: Json): Buffer {
    const chain = this.#chain;
    if (chain && range.to - chain.since < chainLimits.ms && chain.encoder.textBytes < chain.maxBytes) {
      const patch = makePatch(chain.last, frame);
      chain.last = frame;
      return chain.encoder.encode(range, patch);
    }
    const encoder = new ChainEncoder('S');
    const record = encoder.encode(range, frame);
    const { frames, leastBytes, mostBytes } = chainLimits;
    const maxBytes = Math.min(mostBytes, Math.max(leastBytes, frames * encoder.textBytes));
    this.#chain = { encoder, since: range.to, maxBytes, last: frame };
    return record;
  }
}

/** `time` is that of the first frame that shows what the events tell of. */
export function encodeEvents(events: readonly Omit<FleetEvent, 'id'>[], time: number): Buffer {
  const kind = events.some((event) => event.kind === 'raised') ? 'F' : 'E';
  const from = events.reduce((first, event) => Math.min(first, event.time), time);
  return new ChainEncoder(kind).encode(
    { from, to: time },
    toStored(events.map((event) => ({ ...event, id: undefined }))),
  );
}

/** A change in this is stored at once, so that no finding falls between two frames. */
function verdictOf({ findings, sources }: Snapshot): string {
  return [...findings.map(({ id, unknown }) => `${id} ${unknown}`), ...sources.map(({ state }) => state)].join('\n');
}

/** Turns snapshots, events and logs into the records of a recording. Its only clock is the snapshots' time. */
export class Recorder {
  #frames = new FrameEncoder();
  #logs = new LogEncoder();
  #means = { M: new Means(), Q: new Means() };
  #events: FleetEvent[] = [];
  #nextEventId = 0;
  #seen: FleetState | undefined;
  #rows: { readonly totals: Totals; readonly rows: Rows } | undefined;
  #stored = { time: 0, verdict: '' };
  #partFrom = 0;
  #dueAt = 0;
  #cpuFreeAt = 0;
  #logsAt = 0;

  constructor(
    private readonly store: PartStore,
    private readonly options: RecorderOptions,
  ) {}

  /** The time of the last snapshot, stored or not. */
  get seenAt(): number | null {
    return this.#seen?.snapshot.time ?? null;
  }

  /** `events` may repeat those of earlier calls. */
  add(state: FleetState, events: readonly FleetEvent[]): void {
    const { time } = state.snapshot;
    const { seenAt, store } = this;
    const isUnbroken = seenAt !== null && time >= seenAt && time - seenAt <= pauseMs;
    if (!isUnbroken) this.close();
    this.#seen = state;
    for (const event of events) if (event.id >= this.#nextEventId) this.#events.push(event);
    for (const { id } of this.#events) this.#nextEventId = Math.max(this.#nextEventId, id + 1);
    if (!isUnbroken || !store.isOpen) {
      this.#begin(state);
      return;
    }
    this.#addToMeans('M', { from: seenAt, to: time, rows: this.#rowsOf(state.snapshot) }, state.scope);
    if (time - this.#logsAt >= logDelayMs) this.#writeLogs();
    if (time - this.#partFrom >= partMs || store.isFull(time)) {
      // The frame is both the last of one part and the first of the next, which shows that there is no gap.
      this.close();
      this.#begin(state);
    } else if (time >= this.#cpuFreeAt && (time >= this.#dueAt || verdictOf(state.snapshot) !== this.#stored.verdict)) {
      this.#writeFrame(state);
    }
  }

  log(entry: LogEntry): void {
    if (!this.#logs.add(entry)) return;
    this.#writeLogs();
    // A flood may fill many parts between two snapshots.
    const state = this.#seen;
    if (!state || !this.store.isOpen || !this.store.isFull(state.snapshot.time)) return;
    this.close();
    this.#begin(state);
  }

  logNotice(text: string): void {
    this.#logs.addNotice(text);
  }

  /** Stores the last snapshot now. */
  flush(): void {
    if (this.#seen && this.store.isOpen) this.#writeFrame(this.#seen);
  }

  /** Stores all that is held back, as at the end of a part. */
  close(): void {
    if (!this.#seen || !this.store.isOpen) return;
    this.flush();
    this.#writeLogs();
    this.#writeMeans('M', this.#seen.scope);
    this.#writeMeans('Q', this.#seen.scope);
  }

  /** Snapshots with the same totals come from one merge. */
  #rowsOf(snapshot: Snapshot): Rows {
    if (this.#rows?.totals !== snapshot.totals) this.#rows = { totals: snapshot.totals, rows: rowsOf(snapshot, false) };
    return this.#rows.rows;
  }

  #begin(state: FleetState): void {
    const { time } = state.snapshot;
    this.store.begin(time);
    this.#frames = new FrameEncoder();
    this.#logs.beginFile();
    this.#means = { M: new Means(), Q: new Means() };
    this.#stored = { time: Number.NEGATIVE_INFINITY, verdict: '' };
    [this.#partFrom, this.#logsAt, this.#dueAt] = [time, time, time];
    if (this.store.isOpen) this.#writeFrame(state);
    else this.#events = [];
  }

  #writeFrame(state: FleetState): void {
    const { time } = state.snapshot;
    if (time <= this.#stored.time) return;
    const { maxWorkers, cpuShare } = this.options;
    const began = performance.now();
    const range = { from: Math.max(this.#partFrom, this.#stored.time), to: time };
    const record = this.#frames.encode(range, makeFrame(state, maxWorkers));
    const costMs = performance.now() - began;
    this.store.append('fleet', record);
    if (this.#events.length > 0) this.store.append('events', encodeEvents(this.#events.splice(0), time));
    this.#stored = { time, verdict: verdictOf(state.snapshot) };
    this.#dueAt = time + Math.min(slowestMs, record.length / bytesPerMs) - slackMs;
    // On a busy machine a small frame may seem costly, too.
    const { services, queues, workers } = state.snapshot;
    const isLarge = services.length + queues.length + workers.length > 500;
    this.#cpuFreeAt = isLarge ? time + Math.min(60_000, costMs / cpuShare) : time;
  }

  #writeLogs(): void {
    this.#logsAt = this.seenAt ?? 0;
    const record = this.#logs.take(this.#logsAt);
    if (record) this.store.append('logs', record);
  }

  #addToMeans(kind: keyof typeof meansMs, sample: Sample, scope: Scope): void {
    this.#means[kind].add(sample);
    const [first, last] = [sample.from, sample.to].map((time) => Math.floor(time / meansMs[kind]));
    if (first !== last) this.#writeMeans(kind, scope);
  }

  #writeMeans(kind: keyof typeof meansMs, scope: Scope): void {
    const means = this.#means[kind];
    if (!means.range) return;
    this.#means[kind] = new Means();
    const rows = means.rows();
    const stored = { scope, rows: [...rows].map(([key, figures]) => [key, toStored(figures)]) };
    this.store.append('trends', new ChainEncoder(kind).encode(means.range, stored));
    if (kind === 'M') this.#addToMeans('Q', { ...means.range, rows }, scope);
  }
}

/** Gives a recorder each snapshot, from the first that some source has answered for. Gives the way to stop. */
export function followFleet(fleet: Fleet, thresholds: Thresholds, recorder: Recorder): () => void {
  const add = (): void => {
    const { scope, snapshot, events } = fleet;
    if (snapshot.sources.every(({ state }) => state === 'connecting')) return;
    recorder.add({ scope, thresholds, snapshot, readings: fleet.readings() }, events.entries);
  };
  return fleet.subscribe(add);
}
