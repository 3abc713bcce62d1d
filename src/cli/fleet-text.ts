import { formatMetric, metricTitles } from '../fleet/figures.ts';
import type { QueueRow, ServiceRow, Snapshot, WorkerRow } from '../fleet/snapshot.ts';
import type { MetricName } from '../model/metrics.ts';
import { formatCount, formatDuration, formatRate, plural, unknown } from '../text/format.ts';
import { formatTable, type TextColumn } from './table.ts';

const metricColumns = (Object.entries(metricTitles) as [MetricName, string][]).map(
  ([name, title]): TextColumn<ServiceRow | WorkerRow> => ({
    title,
    cell: (row) => formatMetric(name, row.metrics, row.bounds),
  }),
);

const serviceColumns: readonly TextColumn<ServiceRow>[] = [
  { title: 'SERVICE', align: 'left', cell: (row) => row.name },
  { title: 'STATE', align: 'left', cell: (row) => row.state },
  {
    title: 'WORKERS',
    cell: (row) => formatCount(row.workerCount) + (row.expectedWorkers === null ? '' : `/${row.expectedWorkers}`),
  },
  ...metricColumns,
  { title: 'QUEUED', cell: (row) => formatCount(row.queued) },
];

const workerColumns: readonly TextColumn<WorkerRow>[] = [
  { title: 'SERVICE', align: 'left', cell: (row) => row.service },
  { title: 'HOST', align: 'left', cell: (row) => row.host ?? unknown },
  { title: 'POOL', align: 'left', cell: (row) => row.pool ?? unknown },
  { title: 'PID', cell: (row) => String(row.pid ?? unknown) },
  { title: 'STATE', align: 'left', cell: (row) => (row.stale ? 'stale' : row.state) },
  ...metricColumns,
];

const queueColumns: readonly TextColumn<QueueRow>[] = [
  { title: 'QUEUE', align: 'left', cell: (row) => row.name },
  { title: 'SYSTEM', align: 'left', cell: (row) => row.origin.observation.system.name },
  ...(['waiting', 'active', 'delayed', 'failed'] as const).map((name) => ({
    title: name.toUpperCase(),
    cell: (row: QueueRow) => formatCount(row[name]),
  })),
  { title: 'OLDEST', cell: (row) => formatDuration(row.oldestWaitSec === null ? null : row.oldestWaitSec * 1000) },
  ...(['jobsPerSec', 'errorsPerSec'] as const).map((name) => ({
    title: metricTitles[name],
    cell: (row: QueueRow) => formatMetric(name, row, row.bounds),
  })),
  { title: 'IN/s', cell: (row) => formatRate(row.arrivalsPerSec ?? null) },
  { title: 'NOTE', align: 'left', cell: (row) => row.problem ?? (row.paused ? 'paused' : '') },
];

export function formatQueues(queues: readonly QueueRow[]): Promise<string> {
  return formatTable(queueColumns, queues);
}

/** What `top -b` prints. */
export async function formatFleet(
  { services, workers, queues, totals, findings }: Snapshot,
  listWorkers: boolean,
): Promise<string> {
  const rate = (name: MetricName): string => formatMetric(name, totals.metrics, totals.bounds);
  const headline = [
    plural(services.length, 'service'),
    totals.workers === null ? 'workers unknown' : plural(totals.workers, 'worker'),
    `${rate('jobsPerSec')} jobs/s`,
    `${rate('errorsPerSec')} errors/s`,
    ...(totals.queued === null ? [] : [`${formatCount(totals.queued)} queued`]),
  ];
  const trouble = findings.filter((finding) => finding.scope !== 'source').map((finding) => `! ${finding.text}`);
  return [
    [headline.join('   '), ...trouble].join('\n'),
    ...(services.length > 0
      ? [await (listWorkers ? formatTable(workerColumns, workers) : formatTable(serviceColumns, services))]
      : []),
    ...(queues.length > 0 && !listWorkers ? [await formatQueues(queues)] : []),
  ].join('\n\n');
}
