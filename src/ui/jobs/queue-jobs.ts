import { groupBy } from '../../collections.ts';
import { countColumn, nameColumn } from '../../columns/column.ts';
import { formatBoundCount } from '../../columns/common.ts';
import type { QueueRow } from '../../fleet/snapshot.ts';
import type { AnyJobSet } from '../../model/job-controls.ts';
import type { FoundJob } from '../../operations/jobs/found-job.ts';
import { type JobGroup, JobGroups } from '../../operations/jobs/groups.ts';
import { jobSetsFor } from '../../operations/jobs/offers.ts';
import type { JobQuery } from '../../operations/jobs/query.ts';
import { searchJobs } from '../../operations/jobs/search.ts';
import { plural } from '../../text/format.ts';
import { styled } from '../../text/styled.ts';
import { queueDetails } from '../details/rows.ts';
import { queueLogScope } from '../logs/scopes.ts';
import type { Table } from '../tables/table.ts';
import { TablePage } from '../tables/table-page.ts';
import { joinLines, type Line } from '../text/line.ts';
import type { Page, Screen } from '../view.ts';
import { jobHandlers, offeredBy } from './actions.ts';
import { errorColumn, timeColumn } from './columns.ts';
import { JobReader } from './job-reader.ts';
import { jobTable } from './list.ts';
import { askToSaveJobs } from './save.ts';

/* The jobs of one queue, a set at a time: grouped over the whole set, or listed. */

type Grouping = 'error' | 'class' | 'none';

/** One group, or all the groups of one class. */
type GroupRow = Pick<JobGroup, 'key' | 'name' | 'template' | 'count' | 'firstAt' | 'latestAt'> & {
  readonly groups: readonly JobGroup[];
};

const setOrder: readonly AnyJobSet[] = ['failed', 'waiting', 'delayed', 'active', 'waiting-children', 'completed'];
const groupingHints: Readonly<Record<Grouping, string>> = { error: 'by error', class: 'by class', none: 'list' };

function groupRows(all: readonly JobGroup[], grouping: Grouping): GroupRow[] {
  return [...groupBy(all, (group) => (grouping === 'error' ? group.key : group.name))].map(([key, groups]) => {
    const times = groups
      .flatMap(({ firstAt, latestAt }) => [firstAt ?? [], latestAt ?? []].flat())
      .sort((a, b) => a - b);
    const { name, template, error, count } = groups[0] as JobGroup;
    return {
      key,
      name,
      template:
        groups.length > 1 ? plural(groups.length, 'kind of error', 'kinds of error') : count === 1 ? error : template,
      count: groups.reduce((sum, group) => sum + group.count, 0),
      firstAt: times[0] ?? null,
      latestAt: times.at(-1) ?? null,
      groups,
    };
  });
}

function groupTable(
  screen: Screen,
  title: string,
  queue: QueueRow,
  set: AnyJobSet,
  grouping: Grouping,
): Table<GroupRow> {
  const query = { queues: [queue], states: [set] };
  const queryOf = (rows: readonly GroupRow[]): JobQuery => ({ ...query, groups: rows.flatMap((row) => row.groups) });
  const reader = new JobReader<GroupRow>(screen, (options) => {
    const groups = new JobGroups();
    const onJobs = (jobs: readonly FoundJob[]): void => groups.add(jobs);
    return {
      done: searchJobs(screen.session, query, { ...options, onJobs, withoutArguments: true, inAnyOrder: true }),
      rows: () => groupRows(groups.list(), grouping),
    };
  });
  return {
    ...reader.tableParts(`No ${set} jobs.`),
    title,
    columns: [
      nameColumn('Class', (row) => row.name),
      countColumn('Jobs', (row) => row.count, {
        cell: ({ count }) => formatBoundCount(count, reader.isComplete ? undefined : 'atLeast'),
      }),
      timeColumn('First', (row) => row.firstAt, 4),
      timeColumn('Latest', (row) => row.latestAt, 3),
      errorColumn((row) => row.template),
    ],
    sortedBy: 'Jobs',
    id: (row) => row.key,
    texts: (row) => [row.name, ...row.groups.flatMap((group) => [group.template, group.error])],
    isStale: (_row, fleet) => reader.isStale(fleet, queue.origin),
    open: {
      hint: 'jobs',
      page: (row) => new TablePage(screen, jobTable(screen, `${title} › ${row.name}`, queryOf([row]))),
    },
    logScope: (_row, fleet) => queueLogScope(queue, fleet),
    handlers: () => ({
      ...reader.handlers(),
      secrets: { refusal: 'Groups show no arguments. Press enter for the jobs.' },
    }),
    actions(chosen, { hasMarks, filtered }) {
      const rows = filtered && !hasMarks ? filtered : chosen;
      const hintOf = (verb: string): string => `${verb} ${rows.length > 1 ? `${rows.length} groups` : 'group'}`;
      const isNarrowed = hasMarks || filtered !== null;
      return {
        ...jobHandlers(screen, queryOf(rows), offeredBy(screen, [queue]), hintOf),
        save: {
          hint: isNarrowed ? hintOf('save') : 'save all',
          run: () => askToSaveJobs(screen, `${queue.name}-${set}`, isNarrowed ? queryOf(rows) : query, false),
        },
      };
    },
  };
}

export function queueJobsPage(screen: Screen, queue: QueueRow, wanted: AnyJobSet, given?: Grouping): Page {
  const sets = setOrder.filter((set) => jobSetsFor(screen.session, queue).includes(set));
  const set = sets.includes(wanted) ? wanted : sets[0];
  if (!set) return queueDetails(screen, queue);
  const groupings: Grouping[] = set === 'failed' ? ['error', 'class', 'none'] : ['none', 'class'];
  const grouping = given ?? (groupings[0] as Grouping);
  const after = <T>(all: readonly T[], one: T, by: number): T => all.at((all.indexOf(one) + by) % all.length) as T;
  const nextGrouping = after(groupings, grouping, 1);
  const turn = (by: number) => (): void => screen.replace(queueJobsPage(screen, queue, after(sets, set, by)));
  const pageOf = <Row>(table: Table<Row>): Page =>
    new TablePage(screen, {
      ...table,
      handlers: (fleet, row) => ({
        ...table.handlers?.(fleet, row),
        previous: turn(-1),
        next: turn(1),
        group: {
          hint: groupingHints[nextGrouping],
          run: () => screen.replace(queueJobsPage(screen, queue, set, nextGrouping)),
        },
        details: () => screen.open(queueDetails(screen, queue)),
      }),
      corner({ snapshot }, width) {
        const row = snapshot.queues.find(({ id }) => id === queue.id) ?? queue;
        const tab = (name: AnyJobSet): Line => {
          const style = name === set ? 'title' : 'muted';
          if (name === 'completed' || name === 'waiting-children') return width >= 110 ? [styled(style, name)] : [];
          return [styled(style, `${name} ${formatBoundCount(row[name], row.bounds?.[name])}`)];
        };
        return joinLines(sets.map(tab), '  ');
      },
    });
  const title = `${queue.name} › ${set}`;
  return grouping === 'none'
    ? pageOf(jobTable(screen, title, { queues: [queue], states: [set] }))
    : pageOf(groupTable(screen, title, queue, set, grouping));
}
