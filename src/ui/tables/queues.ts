import { compareText } from '../../collections.ts';
import { queueColumns, queueState } from '../../columns/queues.ts';
import type { QueueRow } from '../../fleet/snapshot.ts';
import { describeQueue } from '../details/describe.ts';
import { queueDetails } from '../details/rows.ts';
import { queueHandlers } from '../jobs/actions.ts';
import { queueJobsPage } from '../jobs/queue-jobs.ts';
import { queueLogScope } from '../logs/scopes.ts';
import type { Screen } from '../view.ts';
import { whyEmpty } from './empty.ts';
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
      page: (row) => queueJobsPage(screen, row, row.failed ? 'failed' : 'waiting'),
    },
    details: (row) => queueDetails(screen, row),
    describe: describeQueue,
    logScope: queueLogScope,
    hasNoMarks: true,
    actions: ([row]) => (row ? queueHandlers(screen, row) : {}),
  };
}
