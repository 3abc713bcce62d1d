import { type Column, cellOf } from '../columns/column.ts';
import { formatBoundCount } from '../columns/common.ts';
import { queueColumns } from '../columns/queues.ts';
import { serviceColumns } from '../columns/services.ts';
import { ViewSnapshot } from '../columns/view-snapshot.ts';
import { workerColumns } from '../columns/workers.ts';
import { formatBound, formatMetric, metricTitles } from '../fleet/figures.ts';
import type { QueueRow, Snapshot } from '../fleet/snapshot.ts';
import type { MetricName } from '../model/metrics.ts';
import { plural } from '../text/format.ts';
import { textOf } from '../text/styled.ts';
import { formatTable, type TextColumn } from './table.ts';

const metricTitleList = Object.values(metricTitles);

/** The screen's columns of these titles, in this order. */
function textColumns<Row>(columns: readonly Column<Row>[], titles: string[], snapshot: Snapshot): TextColumn<Row>[] {
  const fleet = new ViewSnapshot(snapshot);
  return columns
    .filter((column) => column.kind !== 'trend')
    .filter(({ title }) => titles.includes(title))
    .sort((a, b) => titles.indexOf(a.title) - titles.indexOf(b.title))
    .map((column) => ({
      title: column.title,
      align: column.kind === 'text' ? 'left' : undefined,
      cell: (row) => column.plain?.(row) ?? textOf(cellOf(column, row, fleet)),
    }));
}

function formatServices(snapshot: Snapshot): Promise<string> {
  const titles = ['SERVICE', 'STATE', 'WORKERS', ...metricTitleList, 'QUEUED'];
  return formatTable(textColumns(serviceColumns, titles, snapshot), snapshot.services);
}

function formatWorkers(snapshot: Snapshot): Promise<string> {
  const titles = ['SERVICE', 'HOST', 'POOL', 'PID', 'STATE', ...metricTitleList];
  return formatTable(textColumns(workerColumns, titles, snapshot), snapshot.workers);
}

export function formatQueues(queues: readonly QueueRow[], snapshot: Snapshot): Promise<string> {
  const titles = ['QUEUE', 'SYSTEM', 'WAITING', 'ACTIVE', 'DELAYED', 'FAILED', 'OLDEST', ...metricTitleList, 'IN/s'];
  const note = (row: QueueRow): string => row.problem ?? (row.paused ? 'paused' : '');
  const columns = textColumns(queueColumns, titles, snapshot);
  return formatTable([...columns, { title: 'NOTE', align: 'left', cell: note }], queues);
}

/** What `top -b` prints. */
export async function formatFleet(snapshot: Snapshot, listWorkers: boolean): Promise<string> {
  const { services, queues, totals, findings } = snapshot;
  const rate = (name: MetricName): string => formatMetric(name, totals.metrics, totals.bounds);
  const headline = [
    plural(services.length, 'service'),
    totals.workers === null
      ? 'workers unknown'
      : formatBound(plural(totals.workers, 'worker'), totals.workers, totals.bounds.workers),
    `${rate('jobsPerSec')} jobs/s`,
    `${rate('errorsPerSec')} errors/s`,
    ...(totals.queued === null ? [] : [`${formatBoundCount(totals.queued, totals.bounds.queued)} queued`]),
  ];
  const trouble = findings.filter((finding) => finding.scope !== 'source').map((finding) => `! ${finding.text}`);
  return [
    [headline.join('   '), ...trouble].join('\n'),
    ...(services.length > 0 ? [await (listWorkers ? formatWorkers : formatServices)(snapshot)] : []),
    ...(queues.length > 0 && !listWorkers ? [await formatQueues(queues, snapshot)] : []),
  ].join('\n\n');
}
