import { countColumn, nameColumn, textColumn } from '../../columns/column.ts';
import type { ViewSnapshot } from '../../columns/view-snapshot.ts';
import { listRunningJobs, type RunningJobRow } from '../../operations/jobs/running.ts';
import { formatDuration } from '../../text/format.ts';
import { workerDetails } from '../details/rows.ts';
import { fixedPage } from '../details/text-page.ts';
import { LogView } from '../logs/log-view.ts';
import { jobLogScope, queueLogScope, workerLogScope } from '../logs/scopes.ts';
import type { Table } from '../tables/table.ts';
import type { LogScope, Page, Screen } from '../view.ts';
import { argumentsColumn } from './columns.ts';
import { jobDetails } from './details.ts';
import { JobReader } from './job-reader.ts';

const readEveryMs = 2000;

/** Every job that is running, in any queue or worker. */
export function runningTable(screen: Screen): Table<RunningJobRow> {
  const reader = new JobReader<RunningJobRow>(
    screen,
    (options) => {
      let rows: readonly RunningJobRow[] = [];
      const done = listRunningJobs(screen.session, undefined, options).then((result) => {
        rows = result.jobs;
        return result;
      });
      return { done, rows: () => rows };
    },
    readEveryMs,
  );
  /** Where the system does not say which worker has a job, the workers of its queue stand in. */
  const workerScope = ({ workerRow, queue, job }: RunningJobRow, fleet: ViewSnapshot): LogScope | null => {
    if (workerRow) return workerLogScope(workerRow);
    const row = fleet.snapshot.queues.find(({ name, origin }) => name === queue && origin.key === job?.origin.key);
    return row ? queueLogScope(row, fleet) : null;
  };
  const details = ({ job, workerRow, name }: RunningJobRow): Page => {
    if (job) return jobDetails(screen, job, reader.showSecrets);
    return workerRow ? workerDetails(screen, workerRow) : fixedPage(name, () => []);
  };
  return {
    ...reader.tableParts('No job is known to be running.'),
    title: 'Running jobs',
    columns: [
      nameColumn('Class', (row) => row.name, { minWidth: 14 }),
      nameColumn('Id', (row) => row.id, { optional: true, minWidth: 8, drop: 4 }),
      nameColumn('Queue', (row) => row.queue, { optional: true, minWidth: 8, drop: 3 }),
      nameColumn('Worker', (row) => row.worker, { optional: true, drop: 1, minWidth: 12 }),
      countColumn('Running for', ({ startedAt }) => startedAt && -startedAt, {
        title: 'AGE',
        cell: ({ startedAt }, { now }) => formatDuration(startedAt === null ? null : now - startedAt),
      }),
      textColumn('Progress', (row) => row.progress, { optional: true, minWidth: 9, drop: 2 }),
      argumentsColumn((row) => row.job?.arguments ?? null, { drop: 5 }),
    ],
    sortedBy: 'Running for',
    id: (row) => row.key,
    texts: (row) => [row.name, row.id, row.queue, row.worker, row.job?.arguments ?? null],
    isStale: (row, fleet) => reader.isStale(fleet, row.job?.origin),
    open: { hint: 'details', page: details },
    details,
    logScope: (row, fleet) =>
      row.id === null ? workerScope(row, fleet) : jobLogScope(row.id, row.queue, fleet.snapshot),
    handlers(fleet, row) {
      const scope = row && workerScope(row, fleet);
      return { ...reader.handlers(), workerLogs: scope ? () => screen.open(new LogView(screen, scope)) : false };
    },
  };
}
