import { compareText } from '../../collections.ts';
import { queueColumns, queueState } from '../../columns/queues.ts';
import type { QueueRow } from '../../fleet/snapshot.ts';
import { queueHandlers } from '../actions.ts';
import { queueDetails } from '../details/rows.ts';
import { queueLogScope } from '../logs/scopes.ts';
import type { Screen } from '../view.ts';
import { whyEmpty } from './empty.ts';
import { jobsPage } from './jobs.ts';
import type { Table } from './table.ts';

export function queueTable(screen: Screen): Table<QueueRow> {
  return {
    title: 'Queues',
    columns: queueColumns,
    sortedBy: 'State',
    rows: ({ snapshot }) => snapshot.queues,
    id: (row) => row.id,
    tieBreak: (a, b) => compareText(a.name, b.name),
    texts: (row, fleet) => [row.name, row.origin.observation.system.name, queueState(row, fleet)],
    empty: (fleet) => whyEmpty(fleet, 'These sources show no queues.'),
    isStale: (row) => row.origin.stale,
    open: {
      hint: 'jobs',
      page: (row) =>
        screen.session.controls(row.origin).queues
          ? jobsPage(screen, row, row.failed === 0 ? 'waiting' : 'failed')
          : queueDetails(screen, row),
    },
    details: (row) => queueDetails(screen, row),
    logScope: queueLogScope,
    hasNoMarks: true,
    actions: ([row]) => (row ? queueHandlers(screen, row, 'all') : {}),
  };
}
