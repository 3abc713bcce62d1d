import type { ServiceRow, ServiceState } from '../../fleet/snapshot.ts';
import { formatCount } from '../../text/format.ts';
import { scaleHandlers, workerHandlers } from '../actions.ts';
import type { Controller } from '../controller.ts';
import { serviceDetails } from '../details/rows.ts';
import { stateCell, stateRank } from '../text/states.ts';
import type { Column } from './column.ts';
import { whyEmpty } from './empty.ts';
import {
  countColumn,
  errorRatioColumn,
  metricColumn,
  nameColumn,
  seenColumn,
  textColumn,
  trendColumn,
} from './shared-columns.ts';
import type { Table } from './table.ts';
import { TablePage } from './table-page.ts';
import { workerTable } from './workers.ts';

/** Any other state is news during a restart, and stays in sight. */
const explainedByRestart = new Set<ServiceState>(['ok', 'idle', 'short', 'busy', 'backlog']);

const nameOf = (row: ServiceRow): string => row.name;

export function formatWorkerCount({ workerCount, expectedWorkers }: ServiceRow): string {
  return formatCount(workerCount) + (expectedWorkers === null ? '' : `/${formatCount(expectedWorkers)}`);
}

function columns(ui: Controller): Column<ServiceRow>[] {
  return [
    nameColumn('Service', (row) => row.label, { sortKey: 'S' }),
    textColumn('State', (row) => stateRank(row.state), {
      minWidth: undefined,
      drop: 1,
      cell: (row, { now }) =>
        stateCell(
          explainedByRestart.has(row.state) && ui.changes.isRolling(row.name) ? 'rolling' : row.state,
          now - row.seenAt,
        ),
    }),
    countColumn('Workers', (row) => row.workerCount, { sortKey: 'W', cell: formatWorkerCount, drop: 4 }),
    metricColumn('jobsPerSec', { drop: 2 }),
    trendColumn('service', nameOf, 'jobsPerSec', 12),
    metricColumn('notificationsPerSec', { optional: true, drop: 11 }),
    metricColumn('errorsPerSec', { drop: 3 }),
    trendColumn('service', nameOf, 'errorsPerSec', 13),
    errorRatioColumn(9),
    metricColumn('loadPercent', { drop: 5 }),
    trendColumn('service', nameOf, 'loadPercent', 16),
    metricColumn('cpuPercent', { drop: 6 }),
    metricColumn('memoryBytes', { drop: 8 }),
    trendColumn('service', nameOf, 'memoryBytes', 15),
    countColumn('Queued', (row) => row.queued, { optional: true, drop: 7 }),
    seenColumn(14),
  ];
}

export function serviceTable(ui: Controller): Table<ServiceRow> {
  return {
    title: 'Services',
    columns: columns(ui),
    sortedBy: 'State',
    rows: ({ snapshot }) => snapshot.services,
    id: nameOf,
    tieBreak: (a, b) => Number(a.auxiliary) - Number(b.auxiliary),
    texts: (row) => [row.name, row.label, row.state],
    empty: (moment) => whyEmpty(moment, 'No service was found. Press 5 for the queues, or i for what was found.'),
    isStale: (row) => row.stale,
    open: {
      hint: 'workers',
      page: ({ name, label }) => new TablePage(ui, workerTable(ui, { by: 'service', name, label })),
    },
    details: (row) => serviceDetails(ui, row),
    logScope: (row) => ({ label: row.label, only: { services: row.names } }),
    actions(rows) {
      const [only] = rows.length === 1 ? rows : [];
      const workers = rows.flatMap((row) => row.workers);
      return {
        ...workerHandlers(ui, workers, only && { service: only.name }),
        ...scaleHandlers(ui, only),
      };
    },
  };
}
