import { formatBound } from '../fleet/figures.ts';
import type { QueueRow } from '../fleet/snapshot.ts';
import { formatRate, formatSeconds, unknown } from '../text/format.ts';
import { muted, type StyledText, styled } from '../text/styled.ts';
import { type Column, countColumn, nameColumn, textColumn, trendColumn } from './column.ts';
import { boundCountColumn, metricColumn, stateColumn } from './common.ts';
import { memoizeLast } from './memoize.ts';
import type { State } from './states.ts';
import type { ViewSnapshot } from './view-snapshot.ts';

/** Its worst finding, else `errors` when it has errors and its service has too many. */
export function queueState(row: QueueRow, fleet: ViewSnapshot): State {
  if (row.origin.stale) return 'stale';
  if (row.paused) return 'paused';
  return troubledQueues(fleet).get(row.id) ?? (fleet.isUnjudged('queue', row.name) ? 'partly ok' : 'ok');
}

const troubledQueues = memoizeLast(({ snapshot: { services, findings } }: ViewSnapshot) => {
  const states = new Map<string, State>();
  for (const { queues } of services.filter(({ state }) => state === 'errors')) {
    for (const { id, errorsPerSec } of queues) if (errorsPerSec) states.set(id, 'errors');
  }
  for (const { scope, rowId, kind, unknown: isUnknown } of findings.toReversed()) {
    if (scope === 'queue') states.set(rowId, isUnknown ? 'unknown' : kind);
  }
  return states;
});

export function formatOldestWait({ oldestWaitSec, bounds }: QueueRow): string {
  return formatBound(formatSeconds(oldestWaitSec), oldestWaitSec, bounds?.oldestWaitSec);
}

export function drainCell({ waiting, drainSec, growthPerSec }: QueueRow): StyledText {
  if (waiting === 0) return muted('empty');
  if (drainSec !== null) return formatSeconds(drainSec);
  if (growthPerSec === null) return unknown;
  return growthPerSec > 0 ? styled('warning', 'growing') : 'steady';
}

export const queueColumns: readonly Column<QueueRow>[] = [
  nameColumn('Queue', (row) => row.name),
  textColumn('System', (row) => row.origin.observation.system.name, { minWidth: undefined, drop: 11 }),
  stateColumn(queueState, (row) => row.origin.seenAt, { drop: 2 }),
  boundCountColumn('Waiting', (row) => row.waiting, 'waiting', { optional: false, drop: 1 }),
  trendColumn('queue', (row) => row.id, 'waiting', 10),
  countColumn('Oldest wait', (row) => row.oldestWaitSec, {
    title: 'OLDEST',
    optional: true,
    drop: 4,
    cell: formatOldestWait,
  }),
  countColumn('Empty in', (row) => row.drainSec, { title: 'EMPTY IN', drop: 6, cell: drainCell }),
  countColumn('Arrivals/s', (row) => row.arrivalsPerSec ?? null, {
    title: 'IN/s',
    optional: true,
    drop: 13,
    cell: ({ arrivalsPerSec = null, bounds }) =>
      formatBound(formatRate(arrivalsPerSec), arrivalsPerSec, bounds?.arrivalsPerSec),
  }),
  metricColumn('jobsPerSec', { drop: 5 }),
  metricColumn('errorsPerSec', { drop: 7 }),
  boundCountColumn('Active', (row) => row.active, 'active', { drop: 8 }),
  boundCountColumn('Delayed', (row) => row.delayed, 'delayed', { drop: 9 }),
  boundCountColumn('Failed', (row) => row.failed, 'failed', { drop: 3 }),
  boundCountColumn('Workers', (row) => row.consumers, 'consumers', { sortKey: 'W', drop: 12 }),
];
