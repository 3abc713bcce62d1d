import { compareText } from '../../collections.ts';
import type { ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import { workerLabel } from '../../fleet/workers.ts';
import { formatBytes, unknown } from '../../text/format.ts';
import { scaleHandlers, workerHandlers } from '../actions.ts';
import type { Controller } from '../controller.ts';
import { workerDetails } from '../details/rows.ts';
import { lastResult, type ViewSnapshot } from '../moment.ts';
import type { LogScope } from '../panes/pane.ts';
import { formatAge } from '../text/figures.ts';
import { known } from '../text/graph.ts';
import { muted, type Span, styled } from '../text/line.ts';
import { stateCell, stateRank } from '../text/states.ts';
import type { Column } from './column.ts';
import { whyEmpty } from './empty.ts';
import { countColumn, metricColumn, nameColumn, seenColumn, textColumn, trendColumn } from './shared-columns.ts';
import type { Table } from './table.ts';

/** The service, host or pool whose workers are listed. */
export type Parent = { readonly by: 'service' | 'host' | 'pool'; readonly name: string | null; readonly label: string };

const idOf = (row: WorkerRow): string => row.id;
const stateOf = (row: WorkerRow): WorkerRow['state'] | 'stale' => (row.stale ? 'stale' : row.state);

/** Over the span of the trends. */
function memoryGrowth(row: WorkerRow, moment: ViewSnapshot): number | null {
  const [first, ...later] = known(moment.trend('worker', row.id, 'memoryBytes', 12));
  const { memoryBytes } = row.metrics;
  return first === undefined || later.length === 0 || memoryBytes === null ? null : memoryBytes - first;
}

function growthCell(row: WorkerRow, moment: ViewSnapshot): Span {
  const growth = memoryGrowth(row, moment);
  if (growth === null) return unknown;
  // The history keeps seven digits, so less than this is noise.
  if (Math.abs(growth) < 1024) return muted('0');
  const text = `${growth < 0 ? '-' : '+'}${formatBytes(Math.abs(growth))}`;
  return growth > (row.metrics.memoryBytes ?? 0) / 5 ? styled('warning', text) : text;
}

/** Why it is not simply running, or else what it is working on. */
function activity({ reason, jobs }: WorkerRow): string | null {
  return reason ?? (jobs.length > 0 ? jobs.map((job) => job.name).join(', ') : null);
}

const columns: readonly Column<WorkerRow>[] = [
  nameColumn('Service', (row, moment) => moment.serviceLabel(row.service), { sortKey: 'S' }),
  nameColumn('Host', (row) => row.host, { sortKey: 'H', minWidth: 10, drop: 4 }),
  textColumn('Pool', (row) => row.pool, { sortKey: 'P', minWidth: 8, optional: true, drop: 12 }),
  textColumn('Pid', (row) => row.pid, {
    sortKey: 'I',
    minWidth: 8,
    cell: (row) => String(row.pid ?? workerLabel(row)),
  }),
  textColumn('State', (row) => stateRank(stateOf(row)), {
    minWidth: undefined,
    drop: 1,
    cell: (row, { now }) => stateCell(stateOf(row), now - row.seenAt),
  }),
  countColumn('Busy', (row) => row.busy, { optional: true, drop: 14 }),
  metricColumn('jobsPerSec', { drop: 2 }),
  trendColumn('worker', idOf, 'jobsPerSec', 13),
  metricColumn('notificationsPerSec', { optional: true, drop: 15 }),
  metricColumn('errorsPerSec', { drop: 3 }),
  metricColumn('loadPercent', { drop: 6 }),
  metricColumn('cpuPercent', { drop: 7 }),
  trendColumn('worker', idOf, 'cpuPercent', 19),
  metricColumn('memoryBytes', { drop: 5 }),
  trendColumn('worker', idOf, 'memoryBytes', 10),
  { kind: 'number', name: 'Memory growth', title: 'GROWTH', drop: 8, value: memoryGrowth, cell: growthCell },
  {
    kind: 'number',
    name: 'Uptime',
    title: 'UP',
    drop: 9,
    value: ({ startedAt }) => startedAt && -startedAt,
    cell: ({ startedAt }, { now }) => (startedAt === null ? unknown : formatAge(now - startedAt)),
  },
  seenColumn(17),
  textColumn('Activity', activity, { optional: true, drop: 11, cell: (row) => activity(row) ?? '' }),
];

/** The column that would say the same in every row is left out. */
function columnsUnder(parent: Parent | undefined): readonly Column<WorkerRow>[] {
  return columns.filter((column) => column.kind === 'trend' || column.name.toLowerCase() !== parent?.by);
}

function logScope(row: WorkerRow): LogScope {
  const workers = row.parts.flatMap(({ worker: { host, pid } }) => (pid === null ? [] : [{ host, pid }]));
  if (workers.length > 0) return { label: workerLabel(row), only: { workers } };
  return { label: row.service, only: { services: [row.service] } };
}

function whyNone(service: ServiceRow | undefined): string {
  const reasons = service?.origins.flatMap(({ observation }) => observation.unknown?.workers ?? []) ?? [];
  return ['No worker is listed.', ...reasons].join('\n');
}

export function workerTable(ui: Controller, parent?: Parent): Table<WorkerRow> {
  const within = lastResult((workers: readonly WorkerRow[]) =>
    parent ? workers.filter((row) => row[parent.by] === parent.name) : workers,
  );
  const parentService = (): ServiceRow | undefined =>
    parent?.by === 'service' ? ui.moment.service(parent.name ?? '') : undefined;
  return {
    title: parent ? `${parent.label} › Workers` : 'Workers',
    columns: columnsUnder(parent),
    sortedBy: 'State',
    rows: ({ snapshot }) => within(snapshot.workers),
    id: idOf,
    tieBreak: (a, b) =>
      compareText(a.service, b.service) || compareText(a.host ?? '', b.host ?? '') || (a.pid ?? 0) - (b.pid ?? 0),
    texts: (row) => [
      row.service,
      row.host,
      row.pool,
      workerLabel(row),
      String(row.pid ?? ''),
      stateOf(row),
      activity(row),
    ],
    empty: (moment) => whyEmpty(moment, whyNone(parentService())),
    isStale: (row) => row.stale,
    open: { hint: 'details', page: (row) => workerDetails(ui, row) },
    details: (row) => workerDetails(ui, row),
    logScope,
    handlers: () => scaleHandlers(ui, parentService()),
    actions: (rows) => workerHandlers(ui, rows),
  };
}
