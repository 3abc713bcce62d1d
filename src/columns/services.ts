import type { ServiceRow, ServiceState } from '../fleet/snapshot.ts';
import { formatCount } from '../text/format.ts';
import { type Column, countColumn, nameColumn, trendColumn } from './column.ts';
import {
  boundCountColumn,
  errorRatioColumn,
  formatBoundCount,
  metricColumn,
  seenColumn,
  stateColumn,
} from './common.ts';
import { type State, stateRank } from './states.ts';
import type { ViewSnapshot } from './view-snapshot.ts';

/** A restart can cause these states, so `rolling` replaces them. Any other state is still shown. */
const explainedByRestart = new Set<ServiceState>(['ok', 'idle', 'short', 'busy', 'backlog']);

const nameOf = (row: ServiceRow): string => row.name;

export function formatWorkerCount({ workerCount, expectedWorkers, bounds }: ServiceRow): string {
  return (
    formatBoundCount(workerCount, bounds.workers) + (expectedWorkers === null ? '' : `/${formatCount(expectedWorkers)}`)
  );
}

export function serviceState({ name, label, state }: ServiceRow, fleet: ViewSnapshot): State {
  if (explainedByRestart.has(state) && fleet.rolling.includes(name)) return 'rolling';
  return state === 'ok' && fleet.isUnjudged('service', label) ? 'partly ok' : state;
}

export const serviceColumns: readonly Column<ServiceRow>[] = [
  nameColumn('Service', (row) => row.label, { sortKey: 'S', plain: nameOf }),
  stateColumn(serviceState, (row) => row.seenAt, { value: (row) => stateRank(row.state), plain: (row) => row.state }),
  countColumn('Workers', (row) => row.workerCount, { sortKey: 'W', cell: formatWorkerCount, drop: 4 }),
  metricColumn('jobsPerSec', { drop: 2 }),
  trendColumn('service', nameOf, 'jobsPerSec', 12),
  metricColumn('notificationsPerSec', { drop: 11 }),
  metricColumn('errorsPerSec', { drop: 3 }),
  trendColumn('service', nameOf, 'errorsPerSec', 13),
  errorRatioColumn(9),
  metricColumn('loadPercent', { drop: 5 }),
  trendColumn('service', nameOf, 'loadPercent', 16),
  metricColumn('cpuPercent', { drop: 6 }),
  metricColumn('memoryBytes', { drop: 8 }),
  trendColumn('service', nameOf, 'memoryBytes', 15),
  boundCountColumn('Queued', (row) => row.queued, 'queued', { drop: 7 }),
  seenColumn(14),
];
