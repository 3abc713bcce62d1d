import { serviceColumns } from '../../columns/services.ts';
import type { ServiceRow } from '../../fleet/snapshot.ts';
import { serviceHandlers, workerHandlers } from '../actions.ts';
import { describeService } from '../details/describe.ts';
import { serviceDetails } from '../details/rows.ts';
import { serviceLogScope } from '../logs/scopes.ts';
import type { Screen } from '../view.ts';
import { whyEmpty } from './empty.ts';
import type { Table } from './table.ts';
import { TablePage } from './table-page.ts';
import { workerTable } from './workers.ts';

export function serviceTable(screen: Screen): Table<ServiceRow> {
  return {
    title: 'Services',
    columns: serviceColumns,
    sortedBy: 'State',
    rows: ({ snapshot }) => snapshot.services,
    id: (row) => row.name,
    tieBreak: (a, b) => Number(a.auxiliary) - Number(b.auxiliary),
    texts: (row) => [row.name, row.label, row.state],
    empty: (fleet) => whyEmpty(fleet, 'No service was found. Press 5 for the queues, or i for what was found.'),
    isStale: (row) => row.stale,
    open: {
      hint: 'workers',
      page: ({ name, label }) => new TablePage(screen, workerTable(screen, { by: 'service', name, label })),
    },
    details: (row) => serviceDetails(screen, row),
    describe: describeService,
    logScope: serviceLogScope,
    actions(rows) {
      const [only] = rows.length === 1 ? rows : [];
      return only
        ? serviceHandlers(screen, only)
        : workerHandlers(
            screen,
            rows.flatMap((row) => row.workers),
          );
    },
  };
}
