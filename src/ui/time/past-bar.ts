import type { Snapshot } from '../../fleet/snapshot.ts';
import type { TimeRange } from '../../recording/timeline-types.ts';
import { formatAge, formatDuration, formatTime, plural } from '../../text/format.ts';
import { clip, type Line, restyle, spread } from '../text/line.ts';

export type PastBar = {
  readonly time: number;
  /** Set where nothing was recorded at that time. */
  readonly gap: TimeRange | null;
  readonly stepMs: number;
  /** Null for a recording, which has none. */
  readonly present: Snapshot | null;
};

const separator = '   ';

/** The first row of the screen while an earlier time is shown. `place` names the context and the scope. */
export function pastLine({ time, gap, stepMs, present }: PastBar, place: readonly string[], width: number): Line {
  const now = Date.now();
  const when = [
    ` ${present ? 'PAST' : 'RECORDING'}  ${formatTime(time, now)}, ${formatAge(now - time)} ago`,
    ...(gap ? [`NOT RECORDED; as of ${formatTime(gap.from, time)}`] : []),
  ];
  const back = present ? '0 back to now' : '0 to its end';
  const counted = back + (present?.findings.length ? ` (${plural(present.findings.length, 'finding')})` : '');
  const choices = [[`[ ] step ${formatDuration(stepMs)}`, counted], [counted], [back], [present ? '0 now' : '0 end']];
  const left = [...when, ...place].join(separator);
  const keys = choices.find((choice) => [left, ...choice].join(separator).length < width) ?? [];
  return restyle(clip(spread([left], [`${keys.join(separator)} `], width, 0), width), 'match');
}
