import type { WorkerRow } from '../fleet/snapshot.ts';
import { workerLabel } from '../fleet/workers.ts';
import { formatAge, formatBytes, unknown } from '../text/format.ts';
import { muted, type StyledText, styled } from '../text/styled.ts';
import { type Column, countColumn, nameColumn, textColumn, trendColumn } from './column.ts';
import { metricColumn, seenColumn, stateColumn } from './common.ts';
import type { ViewSnapshot } from './view-snapshot.ts';

const idOf = (row: WorkerRow): string => row.id;
export const workerState = (row: WorkerRow): WorkerRow['state'] | 'stale' => (row.stale ? 'stale' : row.state);

/** Over the period of the trends. */
function memoryGrowth(row: WorkerRow, fleet: ViewSnapshot): number | null {
  const [first, ...later] = fleet.trend('worker', row.id, 'memoryBytes', 12).filter((bytes) => bytes !== null);
  const { memoryBytes } = row.metrics;
  return first === undefined || later.length === 0 || memoryBytes === null ? null : memoryBytes - first;
}

function growthCell(row: WorkerRow, fleet: ViewSnapshot): StyledText {
  const growth = memoryGrowth(row, fleet);
  if (growth === null) return unknown;
  // The history stores 32-bit floats, so a smaller change is rounding error.
  if (Math.abs(growth) < 1024) return muted('0');
  const text = `${growth < 0 ? '-' : '+'}${formatBytes(Math.abs(growth))}`;
  return growth > (row.metrics.memoryBytes ?? 0) / 5 ? styled('warning', text) : text;
}

/** Why it is not simply running, or else what it is working on. */
export function activity({ reason, jobs }: WorkerRow): string | null {
  return reason ?? (jobs.length > 0 ? jobs.map((job) => job.name).join(', ') : null);
}

export const workerColumns: readonly Column<WorkerRow>[] = [
  nameColumn('Service', (row, fleet) => fleet.serviceLabel(row.service), { sortKey: 'S', plain: (row) => row.service }),
  nameColumn('Host', (row) => row.host, { sortKey: 'H', minWidth: 10, optional: true, drop: 4 }),
  textColumn('Pool', (row) => row.pool, { sortKey: 'P', minWidth: 8, optional: true, drop: 12 }),
  textColumn('Pid', (row) => row.pid, { sortKey: 'I', minWidth: 8, optional: true }),
  // A worker with no pid is told from the others by what its system calls it: a container, or a connection.
  nameColumn('Name', (row) => (row.pid === null ? workerLabel(row) : null), { minWidth: 16, optional: true, drop: 1 }),
  stateColumn(workerState, (row) => row.seenAt, { plain: workerState }),
  countColumn('Busy', (row) => row.busy, { optional: true, drop: 14 }),
  metricColumn('jobsPerSec', { drop: 2 }),
  trendColumn('worker', idOf, 'jobsPerSec', 13),
  metricColumn('notificationsPerSec', { drop: 15 }),
  metricColumn('errorsPerSec', { drop: 3 }),
  metricColumn('loadPercent', { drop: 6 }),
  metricColumn('cpuPercent', { drop: 7 }),
  trendColumn('worker', idOf, 'cpuPercent', 19),
  metricColumn('memoryBytes', { drop: 5 }),
  trendColumn('worker', idOf, 'memoryBytes', 10),
  {
    kind: 'number',
    name: 'Memory growth',
    title: 'MEM GROWTH',
    follows: 'Memory',
    drop: 8,
    value: memoryGrowth,
    cell: growthCell,
  },
  {
    kind: 'number',
    name: 'Uptime',
    title: 'UPTIME',
    optional: true,
    drop: 9,
    value: ({ startedAt }) => startedAt && -startedAt,
    cell: ({ startedAt }, { now }) => (startedAt === null ? unknown : formatAge(now - startedAt)),
  },
  seenColumn(17),
  textColumn('Activity', activity, { optional: true, drop: 11, cell: (row) => activity(row) ?? '' }),
];
