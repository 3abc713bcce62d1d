import { countColumn, nameColumn, textColumn, type ValueColumn } from '../../columns/column.ts';
import { memoizeLast } from '../../columns/memoize.ts';
import type { QueueRow } from '../../fleet/snapshot.ts';
import { type JobSet, type JobSummary, jobSets } from '../../model/job-controls.ts';
import { groupJobs, type JobGroup } from '../../operations/queues.ts';
import { formatCount, formatWhen } from '../../text/format.ts';
import { styled } from '../../text/styled.ts';
import { queueHandlers } from '../actions.ts';
import { jobDetails } from '../details/job.ts';
import type { Handlers } from '../keys.ts';
import { queueLogScope } from '../logs/scopes.ts';
import { joinLines, type Line } from '../text/line.ts';
import type { Page, Screen } from '../view.ts';
import { JobReader } from './job-reader.ts';
import type { Table } from './table.ts';
import { TablePage } from './table-page.ts';

type JobRow = JobSummary & { readonly place: number };

const noJobs: readonly JobSummary[] = [];

function errorColumn<Row extends { readonly error: string | null }>(): ValueColumn<Row> {
  return textColumn('Error', (row) => row.error?.split('\n', 1)[0] ?? null, { optional: true, minWidth: 20, drop: 1 });
}

function timeColumn<Row>(name: string, timeOf: (row: Row) => number | null): ValueColumn<Row> {
  return countColumn(name, timeOf, { drop: 3, cell: (row, { now }) => formatWhen(timeOf(row), now) });
}

function latest({ jobs }: JobGroup): number | null {
  return jobs.reduce<number | null>((time, job) => (job.time === null ? time : Math.max(time ?? 0, job.time)), null);
}

function read(reader: JobReader): readonly JobSummary[] {
  return reader.page?.jobs ?? noJobs;
}

function shortfall({ page, problem }: JobReader): Line {
  if (page && problem) return [styled('bad', `not up to date: ${problem}`)];
  if (page?.note) return [styled('warning', page.note)];
  if (!page || page.total === null || page.total <= page.jobs.length) return [];
  return [
    styled('warning', `only the first ${formatCount(page.jobs.length)} of ${formatCount(page.total)} jobs are read`),
  ];
}

function jobActions(screen: Screen, reader: JobReader, jobs: readonly JobSummary[]): Handlers {
  return reader.set === 'failed'
    ? queueHandlers(
        screen,
        reader.queue,
        jobs.map((job) => job.id),
      )
    : {};
}

/** What the tables of jobs and of their groups have in common. */
function shared(reader: JobReader): Pick<Table<unknown>, 'empty' | 'note' | 'logScope' | 'isStale' | 'update'> {
  return {
    empty: () => reader.problem ?? (reader.page ? `No ${reader.set} jobs.` : 'Reading the jobs…'),
    update: (input) => reader.update(input),
    note: () => shortfall(reader),
    logScope: (_row, fleet) => queueLogScope(reader.queue, fleet),
    isStale: () => reader.problem !== null || reader.queue.origin.stale,
  };
}

function jobTable(
  screen: Screen,
  reader: JobReader,
  title: string,
  pick = (jobs: readonly JobSummary[]) => jobs,
): Table<JobRow> {
  const rows = memoizeLast((jobs: readonly JobSummary[]) => pick(jobs).map((job, at) => ({ ...job, place: at + 1 })));
  const details = (job: JobRow): Page => jobDetails(screen, reader.queue, job, () => jobActions(screen, reader, [job]));
  return {
    ...shared(reader),
    title,
    columns: [
      textColumn('Id', (row) => row.id, { minWidth: 8 }),
      textColumn('Position', (row) => row.place, { title: '#', minWidth: undefined, drop: 6 }),
      nameColumn('Class', (row) => row.name, { drop: 2 }),
      textColumn('State', (row) => row.state, { minWidth: undefined, drop: 5 }),
      countColumn('Attempts', (row) => row.attempts, { title: 'TRIES', optional: true, drop: 4 }),
      timeColumn('Time', (row) => row.time),
      errorColumn(),
    ],
    sortedBy: 'Position',
    rows: () => rows(read(reader)),
    id: (row) => `${row.state} ${row.id}`,
    texts: (row) => [row.id, row.name, row.error],
    open: { hint: 'details', page: details },
    details,
    hasNoMarks: reader.set !== 'failed',
    actions: (chosen) => jobActions(screen, reader, chosen),
  };
}

function failureTable(screen: Screen, reader: JobReader): Table<JobGroup> {
  const groups = memoizeLast(groupJobs);
  const { name: queue } = reader.queue;
  return {
    ...shared(reader),
    title: `${queue} › Failures`,
    columns: [
      nameColumn('Class', (row) => row.name),
      countColumn('Jobs', (row) => row.jobs.length),
      timeColumn('Latest', latest),
      errorColumn(),
    ],
    sortedBy: 'Jobs',
    rows: () => groups(read(reader)),
    id: (row) => row.key,
    texts: (row) => [row.name, ...row.jobs.map((job) => job.error)],
    open: {
      hint: 'jobs',
      page({ key, name }) {
        const pick = (jobs: readonly JobSummary[]): readonly JobSummary[] =>
          groups(jobs).find((group) => group.key === key)?.jobs ?? noJobs;
        return new TablePage(screen, jobTable(screen, reader, `${queue} › Failures › ${name}`, pick));
      },
    },
    actions: (chosen) =>
      jobActions(
        screen,
        reader,
        chosen.flatMap((group) => group.jobs),
      ),
  };
}

/** The jobs of a queue, one set at a time. Failed ones are grouped by class and error. */
export function jobsPage(screen: Screen, queue: QueueRow, set: JobSet): Page {
  const reader = new JobReader(screen, queue, set);
  const turn = (by: number): void =>
    screen.replace(jobsPage(screen, reader.queue, jobSets.at((jobSets.indexOf(set) + by) % jobSets.length) ?? set));
  const tabs = {
    handlers: (): Handlers => ({ previous: () => turn(-1), next: () => turn(1) }),
    corner: (): Line =>
      joinLines(
        jobSets.map((name) => [styled(name === set ? 'title' : 'muted', `${name} ${formatCount(reader.queue[name])}`)]),
        '   ',
      ),
  };
  if (set === 'failed') return new TablePage(screen, { ...failureTable(screen, reader), ...tabs });
  return new TablePage(screen, { ...jobTable(screen, reader, `${queue.name} › Jobs ${set}`), ...tabs });
}
