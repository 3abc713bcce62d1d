import { compareText, unique } from '../../collections.ts';
import type { QueueRow } from '../../fleet/snapshot.ts';
import { formatDuration, formatList, formatRate, unknown } from '../../text/format.ts';
import { queueHandlers } from '../actions.ts';
import type { Controller } from '../controller.ts';
import { queueDetails } from '../details/rows.ts';
import { lastResult, type ViewSnapshot } from '../moment.ts';
import type { LogScope } from '../panes/pane.ts';
import { muted, type Span, styled } from '../text/line.ts';
import { type State, stateCell, stateRank } from '../text/states.ts';
import type { Column } from './column.ts';
import { whyEmpty } from './empty.ts';
import { jobsPage } from './jobs.ts';
import { countColumn, metricColumn, nameColumn, textColumn, trendColumn } from './shared-columns.ts';
import type { Table } from './table.ts';

/** By a queue's name: its worst finding, else that it has errors and its service has too many. */
const troubles = lastResult(({ snapshot: { services, findings } }: ViewSnapshot) => {
  const states = new Map<string, State>();
  for (const { queues } of services.filter(({ state }) => state === 'errors')) {
    for (const { name, errorsPerSec } of queues) if (errorsPerSec) states.set(name, 'errors');
  }
  for (const { scope, subject, kind } of findings.toReversed()) if (scope === 'queue') states.set(subject, kind);
  return states;
});

function stateOf(row: QueueRow, moment: ViewSnapshot): State {
  return row.origin.stale ? 'stale' : row.paused ? 'paused' : (troubles(moment).get(row.name) ?? 'ok');
}

export function formatSeconds(seconds: number | null): string {
  return formatDuration(seconds === null ? null : seconds * 1000);
}

export function drainCell({ waiting, drainSec, growthPerSec }: QueueRow): Span {
  if (waiting === 0) return muted('empty');
  if (drainSec !== null) return formatSeconds(drainSec);
  if (growthPerSec === null) return unknown;
  return growthPerSec > 0 ? styled('warning', 'growing') : 'steady';
}

const columns: readonly Column<QueueRow>[] = [
  nameColumn('Queue', (row) => row.name),
  textColumn('System', (row) => row.origin.observation.system.name, { minWidth: undefined, drop: 11 }),
  textColumn('State', (row, moment) => stateRank(stateOf(row, moment)), {
    minWidth: undefined,
    drop: 2,
    cell: (row, moment) => stateCell(stateOf(row, moment), moment.now - row.origin.seenAt),
  }),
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

/** The logs of the services that work on it, and failures logged under its own name. */
export function queueLogScope({ snapshot }: ViewSnapshot, { id, name }: QueueRow): LogScope {
  const serving = snapshot.services.filter((service) => service.queues.some((queue) => queue.id === id));
  const label =
    formatList(
      serving.map((service) => service.label),
      3,
    ) || `queue ${name}`;
  return { label, only: { services: unique([name, ...serving.flatMap((service) => service.names)]) } };
}

export function queueTable(ui: Controller): Table<QueueRow> {
  return {
    title: 'Queues',
    columns,
    sortedBy: 'State',
    rows: ({ snapshot }) => snapshot.queues,
    id: (row) => row.id,
    tieBreak: (a, b) => compareText(a.name, b.name),
    texts: (row) => [row.name, row.origin.observation.system.name, stateOf(row, ui.moment)],
    empty: (moment) => whyEmpty(moment, 'These sources show no queues.'),
    isStale: (row) => row.origin.stale,
    open: {
      hint: 'jobs',
      page: (row) =>
        ui.session.controls(row.origin).queues
          ? jobsPage(ui, row, row.failed === 0 ? 'waiting' : 'failed')
          : queueDetails(ui, row),
    },
    details: (row) => queueDetails(ui, row),
    logScope: (row) => queueLogScope(ui.moment, row),
    hasNoMarks: true,
    actions: ([row]) => (row ? queueHandlers(ui, row, 'all') : {}),
  };
}
