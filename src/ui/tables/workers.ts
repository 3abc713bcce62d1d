import { compareText } from '../../collections.ts';
import type { Column } from '../../columns/column.ts';
import { memoizeLast } from '../../columns/memoize.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { activity, workerColumns, workerState } from '../../columns/workers.ts';
import type { ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import { workerLabel } from '../../fleet/workers.ts';
import { scaleHandlers, workerHandlers } from '../actions.ts';
import { describeWorker } from '../details/describe.ts';
import { workerDetails } from '../details/rows.ts';
import { workerLogScope } from '../logs/scopes.ts';
import type { Screen } from '../view.ts';
import { whyEmpty } from './empty.ts';
import type { Table } from './table.ts';

/** The service, host or pool whose workers are listed. */
export type Parent = { readonly by: 'service' | 'host' | 'pool'; readonly name: string | null; readonly label: string };

/** The column that would say the same in every row is left out. */
function columnsUnder(parent: Parent | undefined): readonly Column<WorkerRow>[] {
  return workerColumns.filter((column) => column.kind === 'trend' || column.name.toLowerCase() !== parent?.by);
}

function whyNone(service: ServiceRow | undefined): string {
  const reasons = service?.origins.flatMap(({ observation }) => observation.unknown?.workers ?? []) ?? [];
  return ['No worker is listed.', ...reasons].join('\n');
}

export function workerTable(screen: Screen, parent?: Parent): Table<WorkerRow> {
  const within = memoizeLast((workers: readonly WorkerRow[]) =>
    parent ? workers.filter((row) => row[parent.by] === parent.name) : workers,
  );
  const parentService = (fleet: ViewSnapshot): ServiceRow | undefined =>
    parent?.by === 'service' ? fleet.service(parent.name ?? '') : undefined;
  return {
    title: parent ? `${parent.label} › Workers` : 'Workers',
    columns: columnsUnder(parent),
    sortedBy: 'State',
    rows: ({ snapshot }) => within(snapshot.workers),
    id: (row) => row.id,
    tieBreak: (a, b) =>
      compareText(a.service, b.service) || compareText(a.host ?? '', b.host ?? '') || (a.pid ?? 0) - (b.pid ?? 0),
    texts: (row) => [row.service, row.host, row.pool, workerLabel(row), workerState(row), activity(row)],
    empty: (fleet) => whyEmpty(fleet, whyNone(parentService(fleet))),
    isStale: (row) => row.stale,
    open: { hint: 'details', page: (row) => workerDetails(screen, row) },
    details: (row) => workerDetails(screen, row),
    describe: describeWorker,
    logScope: workerLogScope,
    handlers: (fleet) => scaleHandlers(screen, parentService(fleet)),
    actions: (rows) => workerHandlers(screen, rows),
  };
}
