import type { History } from '../fleet/history.ts';
import type { FleetEvent, Snapshot } from '../fleet/snapshot.ts';
import type { LogEntry } from '../model/log-entry.ts';
import type { Thresholds } from '../model/thresholds.ts';
import type { TimeRange } from '../protocols/recording-format/records.ts';

export type { TimeRange };

/** What charts need. The live `History` is one, too. */
export type Trends = Pick<History, 'startedAt' | 'trend' | 'peak'>;

/** The fleet at some earlier time. */
export type PastFleet = {
  /** The time that was asked for. */
  readonly time: number;
  /** The last one stored at or before that time, with the findings that it had then. */
  readonly snapshot: Snapshot;
  /** Set where nothing was recorded at that time. The snapshot is then the last one before the gap. */
  readonly gap: TimeRange | null;
  /** For the span that was asked for, up to `time`. Workers have trends for spans of up to five minutes. */
  readonly trends: Trends;
  /** The latest ones up to `time`, oldest first. */
  readonly events: readonly FleetEvent[];
  /** What the findings were judged by. */
  readonly thresholds: Thresholds;
};

export type ExportFormat = 'recording' | 'markdown';

/** All of the past that a dashboard can show: a recording, what it has seen itself, or both. It reads files, so drawing must not call it. */
export type Timeline = {
  /** False where the source is a recording, so that there is no present to return to. */
  readonly isLive: boolean;
  /** Where the screen starts: the time of --at, or the end of a recording. Null for the present. */
  readonly openAt: number | null;
  /** Why the recording that the context names cannot be read. */
  readonly problem: string | null;
  /** From the first stored snapshot to the last. It grows. Null while there is none. */
  range(): TimeRange | null;
  /** With trends for the `spanMs` before it, up to weeks. A time before the start gives the start. Null while nothing is stored. */
  at(time: number, spanMs: number): PastFleet | null;
  /** The time of the stored snapshot before or after `time`, across any gap. They are a second or more apart. */
  step(time: number, direction: -1 | 1): number | null;
  /** The nearest finding that was raised before or after `time`. The snapshot at the event's time has it. */
  finding(time: number, direction: -1 | 1): FleetEvent | null;
  /** The last `limit` entries up to `time`, oldest first. */
  logs(time: number, limit: number): readonly LogEntry[];
  /** Saves a new, private file. Throws a HivetopError that names the cause, as when the file exists. */
  export(range: TimeRange, file: string, format: ExportFormat): Promise<void>;
  close(): void;
};
