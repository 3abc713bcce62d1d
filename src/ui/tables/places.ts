import { groupBy, unique } from '../../collections.ts';
import { countColumn, nameColumn, textColumn } from '../../columns/column.ts';
import { errorRatioColumn, metricColumn, seenColumn, stateColumn } from '../../columns/common.ts';
import { memoizeLast } from '../../columns/memoize.ts';
import { type State, stateRank } from '../../columns/states.ts';
import { type Figures, groupFigures } from '../../fleet/aggregate.ts';
import type { WorkerRow } from '../../fleet/snapshot.ts';
import { hasProcess } from '../../fleet/workers.ts';
import { formatList } from '../../text/format.ts';
import { workerHandlers } from '../actions.ts';
import type { Screen } from '../view.ts';
import { whyEmpty } from './empty.ts';
import type { Table } from './table.ts';
import { TablePage } from './table-page.ts';
import { workerTable } from './workers.ts';

/** The workers of one host or pool. */
type Place = Figures & {
  readonly name: string | null;
  readonly label: string;
  readonly workers: readonly WorkerRow[];
  readonly count: number;
  readonly services: readonly string[];
  /** That of its worst worker. */
  readonly state: State;
  readonly seenAt: number | null;
};

function toPlace(name: string | null, workers: readonly WorkerRow[]): Place {
  const fresh = workers.filter((row) => !row.stale);
  const counted = fresh.length > 0 ? fresh : workers;
  const states = unique(
    workers.map((row): State => (row.stale ? 'stale' : row.state === 'running' ? 'ok' : row.state)),
  );
  return {
    ...groupFigures(counted),
    name,
    label: name ?? '(unknown)',
    workers,
    count: counted.filter(hasProcess).length,
    services: unique(workers.map((row) => row.service)),
    state: states.sort((a, b) => stateRank(a) - stateRank(b))[0] ?? 'ok',
    seenAt: workers.some((row) => row.seenAt === null)
      ? null
      : workers.reduce((latest, row) => Math.max(latest, row.seenAt ?? 0), 0),
  };
}

export function placeTable(screen: Screen, by: 'host' | 'pool'): Table<Place> {
  const noun = by === 'host' ? 'Host' : 'Pool';
  const places = memoizeLast((workers: readonly WorkerRow[]) =>
    Array.from(
      groupBy(workers, (row) => row[by]),
      ([name, rows]) => toPlace(name, rows),
    ),
  );
  return {
    title: `${noun}s`,
    columns: [
      nameColumn(noun, (row) => row.label, { sortKey: noun.charAt(0) }),
      stateColumn(
        (row) => row.state,
        (row) => row.seenAt,
      ),
      countColumn('Workers', (row) => row.count, { sortKey: 'W', drop: 2 }),
      metricColumn('jobsPerSec', { drop: 3 }),
      metricColumn('notificationsPerSec', { drop: 9 }),
      metricColumn('errorsPerSec', { drop: 4 }),
      errorRatioColumn(8),
      metricColumn('loadPercent', { drop: 5 }),
      metricColumn('cpuPercent', { drop: 6 }),
      metricColumn('memoryBytes', { drop: 7 }),
      seenColumn(10),
      textColumn('Services', (row, fleet) => formatList(row.services.map((name) => fleet.serviceLabel(name))), {
        drop: 11,
      }),
    ],
    sortedBy: 'State',
    rows: ({ snapshot }) => places(snapshot.workers),
    id: (row) => row.label,
    texts: (row) => [row.label, row.state],
    empty: (fleet) => whyEmpty(fleet, 'No worker is listed.'),
    isStale: (row) => row.workers.every((worker) => worker.stale),
    open: {
      hint: 'workers',
      page: ({ name, label }) => new TablePage(screen, workerTable(screen, { by, name, label })),
    },
    logScope: ({ name }) => (name === null ? null : { label: `${by} ${name}`, only: { [`${by}s`]: [name] } }),
    actions(rows) {
      const name = rows.length === 1 ? rows[0]?.name : null;
      return workerHandlers(
        screen,
        rows.flatMap((row) => row.workers),
        name ? { [by]: name } : undefined,
      );
    },
  };
}
