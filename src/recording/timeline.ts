import { describeError } from '../errors.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { FleetEvent } from '../fleet/snapshot.ts';
import type { LogStore } from '../logs/store.ts';
import type { LogEntry } from '../model/log-entry.ts';
import type { Thresholds } from '../model/thresholds.ts';
import { LogCache, logsNewestFirst } from '../protocols/recording-format/logs.ts';
import { type ListParts, openParts, recordingPath } from '../protocols/recording-format/parts.ts';
import { excerptOf, type LiveLogs, saveExcerpt } from './export.ts';
import { MemoryStore } from './memory-store.ts';
import { RecordingReader } from './reader.ts';
import { followFleet, Recorder } from './recorder.ts';
import type { ExportFormat, PastFleet, Timeline, TimeRange } from './timeline-types.ts';

/** The parts of a session that a timeline needs. */
type Watched = {
  readonly fleet: Fleet;
  readonly settings: { readonly recording: string | null; readonly thresholds: Thresholds };
  readonly isReplay: boolean;
  readonly openAt: number | null;
};

/** Several hours of a fleet of a hundred workers. */
const memoryBytes = 16 * 1024 * 1024;
const memoryOptions = { maxWorkers: 1000, cpuShare: 0.003 };

function entriesIn(store: LogStore, { from, to }: TimeRange, limit: number): LogEntry[] {
  const entries: LogEntry[] = [];
  for (let end = store.end; end > store.first && entries.length < limit; ) {
    const chunk = store.chunkOf(end - 1);
    for (; end > Math.max(chunk.start, store.first) && entries.length < limit; end--) {
      const time = chunk.times[end - 1 - chunk.start] as number;
      if (time >= from && time <= to) entries.push(chunk.entry(end - 1 - chunk.start));
    }
  }
  return entries.reverse();
}

/** A recording, followed on a live dashboard by what that has seen itself. */
class SessionTimeline implements Timeline {
  readonly isLive: boolean;
  readonly openAt: number | null;
  problem: string | null = null;
  readonly #reader: RecordingReader;
  readonly #recorder: Recorder | undefined;
  readonly #stop: (() => void) | undefined;
  readonly #logCache = new LogCache();
  readonly #openedAt = Date.now();
  #recorded: ListParts | undefined;
  #logsFrom: number | undefined;

  constructor(
    private readonly session: Watched,
    private readonly store: LogStore,
  ) {
    const { fleet, settings, isReplay, openAt } = session;
    [this.isLive, this.openAt] = [!isReplay, openAt];
    const memory = new MemoryStore(memoryBytes);
    if (this.isLive) {
      this.#recorder = new Recorder(memory, memoryOptions);
      this.#stop = followFleet(fleet, settings.thresholds, this.#recorder);
    }
    const parts: ListParts = () => [...this.#recordedParts(), ...memory.parts];
    this.#reader = new RecordingReader(parts, fleet.scope, () => this.#recorder?.seenAt ?? null);
    this.#recordedParts();
  }

  range(): TimeRange | null {
    return this.#attempt(() => this.#reader.range());
  }

  at(time: number, spanMs: number): PastFleet | null {
    return this.#attempt(() => this.#reader.at(time, spanMs));
  }

  step(time: number, direction: -1 | 1): number | null {
    return this.#attempt(() => this.#reader.step(time, direction));
  }

  finding(time: number, direction: -1 | 1): FleetEvent | null {
    return this.#attempt(() => this.#reader.finding(time, direction));
  }

  logs(time: number, limit: number): readonly LogEntry[] {
    const live = this.#liveLogs();
    const batches: (readonly LogEntry[])[] = [live?.within({ from: live.from, to: time }, limit) ?? []];
    let count = batches[0]?.length ?? 0;
    const range = { from: -Infinity, to: Math.min(time, (live?.from ?? Infinity) - 1) };
    this.#attempt(() => {
      for (const { entries } of count < limit ? logsNewestFirst(this.#recordedParts(), range, this.#logCache) : []) {
        batches.push(entries);
        count += entries.length;
        if (count >= limit) break;
      }
    });
    return batches
      .reverse()
      .flat()
      .slice(Math.max(0, count - limit));
  }

  async export(range: TimeRange, file: string, format: ExportFormat): Promise<void> {
    this.#recorder?.flush();
    await saveExcerpt(excerptOf(this.#reader, range, this.#liveLogs()), file, format);
  }

  close(): void {
    this.#stop?.();
  }

  /** The dashboard's own logs take over where it opened, or where the recording ends if that is earlier. */
  #liveLogs(): LiveLogs | undefined {
    if (!this.isLive) return undefined;
    const end = (): number => new RecordingReader(() => this.#recordedParts(), {}).range()?.to ?? -Infinity;
    this.#logsFrom ??= Math.min(this.#openedAt, (this.#attempt(end) ?? -Infinity) + 1);
    return { from: this.#logsFrom, within: (range, limit) => entriesIn(this.store, range, limit) };
  }

  #recordedParts(): ReturnType<ListParts> {
    const { recording } = this.session.settings;
    if (recording === null || this.problem !== null) return [];
    this.#recorded ??= this.#attempt(() => openParts(recordingPath(recording))) ?? undefined;
    return this.#recorded?.() ?? [];
  }

  /** A recording that cannot be read must not take the live dashboard with it. */
  #attempt<T>(read: () => T): T | null {
    try {
      return read();
    } catch (error) {
      if (!this.isLive || this.session.settings.recording === null || this.problem !== null) throw error;
      this.problem = describeError(error);
      return null;
    }
  }
}

/** Call it as a dashboard opens: from then on it remembers what that sees. `logs` holds the session's log entries. */
export function openTimeline(session: Watched, logs: LogStore): Timeline {
  return new SessionTimeline(session, logs);
}
