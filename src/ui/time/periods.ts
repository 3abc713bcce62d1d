import { type History, historyMs } from '../../fleet/history.ts';
import type { Snapshot } from '../../fleet/snapshot.ts';

const [minute, hour] = [60_000, 3_600_000];

/** What the charts can be zoomed to. They start on the shortest, so that the first seconds already show a shape. */
export const periodsMs: readonly number[] = [
  ...[0.5, 1, 2, 5, 15, 30].map((minutes) => minutes * minute),
  ...[1, 3, 6, 12, 24, 72, 168].map((hours) => hours * hour),
];

/** How far one step in time goes. */
export function stepOf(periodMs: number): number {
  return periodMs / 30;
}

/** With nothing further back to see, a longer period would only make the charts slow to move. */
const usualMs = 15 * minute;

/**
 * The period until the user zooms: all that is known, up to a quarter of an hour; or up to an hour, to show where a
 * finding began or errors were far worse. `recordedSince` is the start of a recording behind the screen.
 */
export function naturalPeriod({ time, findings }: Snapshot, history: History, recordedSince: number = time): number {
  const knownMs = time - Math.min(history.startedAt ?? time, history.past.from, recordedSince);
  const troubleMs = findings.reduce(
    (most, { since, onset }) => Math.max(most, onset === 'known' ? 1.2 * (time - since) : historyMs),
    0,
  );
  const peak = (spanMs: number): number => history.peak('errorsPerSec', time, spanMs) ?? 0;
  const wasWorse = knownMs > usualMs && peak(historyMs) > 2 * peak(usualMs);
  const wantedMs = Math.min(knownMs, historyMs, wasWorse ? historyMs : Math.max(usualMs, troubleMs));
  return periodsMs.find((period) => period >= wantedMs) ?? historyMs;
}
