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
  const left = [
    ` ${present ? 'PAST' : 'RECORDING'}  ${formatTime(time, now)}, ${formatAge(now - time)} ago`,
    ...(gap ? [`NOT RECORDED; shown as of ${formatTime(gap.from, time)}`] : []),
    ...place,
  ].join(separator);
  const findings = present?.findings.length ? ` (${plural(present.findings.length, 'finding')})` : '';
  const keys = [`[ ] step ${formatDuration(stepMs)}`, present ? `0 back to now${findings} ` : '0 to its end '];
  while (keys.length > 0 && [left, ...keys].join(separator).length > width) keys.shift();
  return restyle(clip(spread([left], [keys.join(separator)], width, 0), width), 'match');
}
