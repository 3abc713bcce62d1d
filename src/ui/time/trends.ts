import type { TrendSource } from '../../columns/view-snapshot.ts';
import type { History } from '../../fleet/history.ts';
import type { PastFleet } from '../../recording/timeline-types.ts';

/** The recorded trends up to their own time, with the gaps filled from what the servers held or the screen has seen. */
export function withHistory({ trends, time }: Pick<PastFleet, 'trends' | 'time'>, history: History): TrendSource {
  return {
    startedAt: trends.startedAt,
    trend(subject, key, name, _now, spanMs, cells) {
      const recorded = trends.trend(subject, key, name, time, spanMs, cells);
      const known = history.trend(subject, key, name, time, spanMs, cells);
      return known.map((value, cell) => recorded[cell] ?? value);
    },
    peak(name, _now, spanMs) {
      const peaks = [trends, history].flatMap((source) => source.peak(name, time, spanMs) ?? []);
      return peaks.length > 0 ? Math.max(...peaks) : null;
    },
    partialCells(name, _now, spanMs, cells) {
      const recorded = trends.trend('fleet', '', name, time, spanMs, cells);
      return history.partialCells(name, time, spanMs, cells).map((is, cell) => is && (recorded[cell] ?? null) === null);
    },
  };
}
