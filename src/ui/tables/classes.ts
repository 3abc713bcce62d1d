import { countColumn, nameColumn } from '../../columns/column.ts';
import { metricColumn } from '../../columns/common.ts';
import type { JobClassObservation } from '../../model/observation.ts';
import { formatRate, unknown } from '../../text/format.ts';
import { whyEmpty } from './empty.ts';
import type { Table } from './table.ts';

export const classTable: Table<JobClassObservation> = {
  title: 'Job classes',
  columns: [
    nameColumn('Class', (row) => row.name),
    metricColumn('jobsPerSec', { drop: 1 }),
    metricColumn('errorsPerSec', { drop: 2 }),
    countColumn('Mean time', (row) => row.meanMs, {
      drop: 3,
      cell: ({ meanMs }) => (meanMs === null ? unknown : `${formatRate(meanMs)} ms`),
    }),
  ],
  sortedBy: 'Jobs/s',
  rows: ({ snapshot }) => snapshot.jobClasses,
  id: (row) => row.name,
  texts: (row) => [row.name],
  empty: (fleet) => whyEmpty(fleet, 'These sources keep no figures by job class.'),
};
