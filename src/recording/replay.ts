import { RefusedError, SourceError } from '../errors.ts';
import { Fleet, type WholeFleet } from '../fleet/fleet.ts';
import type { Scope, Snapshot } from '../fleet/snapshot.ts';
import { parseMoment } from '../logs/options.ts';
import type { Thresholds } from '../model/thresholds.ts';
import { openParts, recordingPath } from '../protocols/recording-format/parts.ts';
import { cleanName } from '../text/clean.ts';
import { formatDate } from '../text/format.ts';
import { RecordingReader } from './reader.ts';
import type { TimeRange } from './timeline-types.ts';

/** A recorder may be this far behind the clock, so a time this soon after the end is taken for the end. */
const lagMs = 7000;

/** A fleet that stays as it was at one time. */
class RecordedFleet extends Fleet {
  constructor(
    snapshot: Snapshot,
    private readonly unscoped: () => Snapshot,
    scope: Scope,
    thresholds: Thresholds,
  ) {
    super([], scope, thresholds, () => null);
    this.snapshot = snapshot;
  }

  override whole(): WholeFleet {
    return this.unscoped();
  }

  override publish(): Snapshot {
    return this.snapshot;
  }
}

export type Replay = {
  readonly url: string;
  readonly fleet: Fleet;
  readonly thresholds: Thresholds;
  /** The time that was asked for, or the end. */
  readonly time: number;
};

export type OpenRecording = { readonly path: string; readonly reader: RecordingReader; readonly range: TimeRange };

/** Takes a path or a URL. Throws a RefusedError where there is nothing to read. */
export function openRecording(recording: string, scope: Scope = {}): OpenRecording {
  const path = recordingPath(recording);
  const reader = new RecordingReader(openParts(path), scope);
  const range = reader.range();
  if (!range) throw new RefusedError(`${cleanName(path)} holds no recording; hivetop record --dir makes one`);
  return { path, reader, range };
}

/** A time of day in an old recording is one of its own last day. */
export function parseTimeIn({ to }: TimeRange, flag: string, typed: string): number {
  const time = parseMoment(flag, typed, Date.now());
  const isTimeOfDay = /^\d?\d:/.test(typed.trim());
  return isTimeOfDay && time - to > 12 * 3_600_000 ? parseMoment(flag, typed, to + 12 * 3_600_000) : time;
}

/** Opens a recording at the time of --at. A time in a gap is an error for a command that looks `once` at the fleet. */
export function openReplay(
  recording: string,
  at: string | undefined,
  { scope = {}, once, logsOnly }: { readonly scope?: Scope; readonly once?: boolean; readonly logsOnly?: boolean },
): Replay {
  const { path, reader, range } = openRecording(recording, scope);
  const asked = at === undefined ? range.to : parseTimeIn(range, '--at', at);
  // The times that people type and see are whole seconds.
  const time = asked < range.from && asked > range.from - 1000 ? range.from : asked;
  const stored = reader.snapshotAt(time);
  const isAfterEnd = stored?.gap && reader.step(time, 1) === null;
  if (!stored || stored.place.time > time || (isAfterEnd && time - stored.place.time > lagMs)) {
    const [when, from, to] = [time, range.from, range.to].map(formatDate);
    throw new SourceError(`nothing was recorded at ${when}; the recording goes from ${from} to ${to}`);
  }
  if (stored.gap && !isAfterEnd && once && !logsOnly) {
    const [when, from, to] = [time, stored.gap.from, stored.gap.to].map(formatDate);
    throw new SourceError(`nothing was recorded at ${when}; there is a gap from ${from} to ${to}`);
  }
  const { snapshot, frame } = stored;
  let unscoped = Object.values(scope).every((name) => name === undefined) ? snapshot : undefined;
  const whole = (): Snapshot => {
    unscoped ??= new RecordingReader(reader.parts, {}).snapshotAt(time)?.snapshot ?? snapshot;
    return unscoped;
  };
  return {
    url: `recording://${path.replace(/[%?&]/g, encodeURIComponent)}`,
    fleet: new RecordedFleet(snapshot, whole, scope, frame.thresholds),
    thresholds: frame.thresholds,
    time: isAfterEnd ? stored.place.time : time,
  };
}
