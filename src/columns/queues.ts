import type { QueueRow } from '../fleet/snapshot.ts';
import { formatRate, formatSeconds, unknown } from '../text/format.ts';
import { muted, type StyledText, styled } from '../text/styled.ts';
import { type Column, countColumn, nameColumn, textColumn, trendColumn } from './column.ts';
import { metricColumn, stateColumn } from './common.ts';
import { memoizeLast } from './memoize.ts';
import type { State } from './states.ts';
import type { ViewSnapshot } from './view-snapshot.ts';

/** Its worst finding, else `errors` when it has errors and its service has too many. */
export function queueState(row: QueueRow, fleet: ViewSnapshot): State {
  return row.origin.stale ? 'stale' : row.paused ? 'paused' : (troubledQueues(fleet).get(row.name) ?? 'ok');
}

const troubledQueues = memoizeLast(({ snapshot: { services, findings } }: ViewSnapshot) => {
  const states = new Map<string, State>();
  for (const { queues } of services.filter(({ state }) => state === 'errors')) {
    for (const { name, errorsPerSec } of queues) if (errorsPerSec) states.set(name, 'errors');
  }
  for (const { scope, subject, kind } of findings.toReversed()) if (scope === 'queue') states.set(subject, kind);
  return states;
});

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
  countColumn('Waiting', (row) => row.waiting, { drop: 1 }),
  trendColumn('queue', (row) => row.id, 'waiting', 10),
  countColumn('Oldest wait', (row) => row.oldestWaitSec, {
    title: 'OLDEST',
    drop: 4,
    cell: (row) => formatSeconds(row.oldestWaitSec),
  }),
  countColumn('Time to drain', (row) => row.drainSec, { title: 'DRAIN', drop: 6, cell: drainCell }),
  countColumn('Arrivals/s', (row) => row.arrivalsPerSec ?? null, {
    title: 'IN/s',
    optional: true,
    drop: 13,
    cell: (row) => formatRate(row.arrivalsPerSec ?? null),
  }),
  metricColumn('jobsPerSec', { drop: 5 }),
  metricColumn('errorsPerSec', { drop: 7 }),
  countColumn('Active', (row) => row.active, { drop: 8 }),
  countColumn('Delayed', (row) => row.delayed, { drop: 9 }),
  countColumn('Failed', (row) => row.failed, { drop: 3 }),
  countColumn('Workers', (row) => row.consumers, { sortKey: 'W', drop: 12 }),
];
