import { unique } from '../../collections.ts';
import { type Column, countColumn, nameColumn } from '../../columns/column.ts';
import { metricColumn } from '../../columns/common.ts';
import type { JobClassObservation } from '../../model/observation.ts';
import { formatDuration, formatList, formatRate, unknown } from '../../text/format.ts';
import { muted } from '../../text/styled.ts';
import { jobTable } from '../jobs/list.ts';
import type { Screen } from '../view.ts';
import { whyEmpty } from './empty.ts';
import type { Table } from './table.ts';
import { TablePage } from './table-page.ts';

type JobClass = JobClassObservation;

function formatMs(ms: number | null): string {
  if (ms === null) return unknown;
  if (ms >= 100_000) return formatDuration(ms);
  return ms < 1000 ? `${formatRate(ms)} ms` : `${formatRate(ms / 1000)} s`;
}

function timeColumn(name: string, msOf: (row: JobClass) => number | null | undefined, drop: number): Column<JobClass> {
  const value = (row: JobClass): number | null => msOf(row) ?? null;
  return countColumn(name, value, { drop, optional: true, cell: (row) => formatMs(value(row)) });
}

export function classTable(screen: Screen): Table<JobClass> {
  return {
    title: 'Job classes',
    columns: [
      nameColumn('Class', (row) => row.name),
      nameColumn('Queue', (row) => row.queue ?? null, { optional: true, minWidth: 10, drop: 5 }),
      metricColumn('jobsPerSec', { optional: false, drop: 1 }),
      metricColumn('errorsPerSec', { drop: 2 }),
      timeColumn('Mean run', (row) => row.meanMs, 8),
      timeColumn('Run p50', (row) => row.duration?.p50Ms, 6),
      timeColumn('Run p95', (row) => row.duration?.p95Ms, 3),
      timeColumn('Run p99', (row) => row.duration?.p99Ms, 9),
      timeColumn('Wait p50', (row) => row.wait?.p50Ms, 7),
      timeColumn('Wait p95', (row) => row.wait?.p95Ms, 4),
    ],
    sortedBy: 'Jobs/s',
    rows: ({ snapshot }) => snapshot.jobClasses,
    id: (row) => `${row.name}\n${row.queue}`,
    texts: (row) => [row.name, row.queue ?? null],
    empty: (fleet) => whyEmpty(fleet, 'These sources keep no figures by job class, or no job has ended lately.'),
    note({ snapshot }) {
      const systems = snapshot.origins.flatMap(({ observation, hasQueues, hasJobClasses }) =>
        hasQueues && !hasJobClasses ? observation.system.name : [],
      );
      return systems.length > 0 ? [muted(`no figures by class from ${formatList(unique(systems))}`)] : [];
    },
    open: {
      hint: 'jobs',
      page: ({ name, queue }) =>
        new TablePage(
          screen,
          jobTable(
            screen,
            `Jobs of ${name}`,
            { groups: [{ has: (job) => job.name === name }], queueName: queue },
            true,
          ),
        ),
    },
  };
}
