import { countColumn, nameColumn, textColumn } from '../../columns/column.ts';
import { describeError } from '../../errors.ts';
import type { AnyJobSet, JobActionName } from '../../model/job-controls.ts';
import type { FoundJob } from '../../operations/jobs/found-job.ts';
import { JobFilter, type JobQuery, setsOf } from '../../operations/jobs/query.ts';
import { searchJobs } from '../../operations/jobs/search.ts';
import { jobLogScope } from '../logs/scopes.ts';
import type { Table } from '../tables/table.ts';
import { TablePage } from '../tables/table-page.ts';
import { Field } from '../text/field.ts';
import type { Page, Screen } from '../view.ts';
import { chosenJobHandlers, jobHandlers, offeredBy } from './actions.ts';
import { argumentsColumn, errorColumn, timeColumn } from './columns.ts';
import { describeJob, jobDetails } from './details.ts';
import { JobReader } from './job-reader.ts';
import { askToSaveJobs } from './save.ts';

/** A list holds this many jobs. Actions on a search or a group reach all the others too. */
const mostListed = 1000;

type JobRow = FoundJob & { readonly place: number };

const searchFields = {
  id: 'ids',
  class: 'name',
  error: 'error',
  args: 'args',
  state: 'states',
  queue: 'queueName',
} as const;

/** Reads a search as it is typed: `8812 class:Charge state:dead`. Text without a field is tried on every field. */
function parseSearch(text: string): JobQuery {
  const query: Record<string, string | string[]> = {};
  const match = text
    .replace(
      /(?<=^|\s)(id|class|error|args|state|queue):([^\s:]\S*)/g,
      (_term, name: keyof typeof searchFields, value: string) => {
        query[searchFields[name]] = name === 'id' || name === 'state' ? value.split(',') : value;
        return '';
      },
    )
    .trim();
  return { ...query, ...(match && { match }) };
}

/** Opens the jobs that match `text` among those that `within` chooses. */
export function openJobSearch(screen: Screen, title: string, text: string, within: JobQuery = {}): void {
  const problem = searchProblem(text, within);
  const query = { ...parseSearch(text), ...within };
  if (problem) screen.say(problem, 'bad');
  else if (text) screen.open(new TablePage(screen, jobTable(screen, `${title} /${text}/`, query, true)));
}

function searchProblem(text: string, within: JobQuery): string | null {
  try {
    const query = { ...parseSearch(text), ...within };
    new JobFilter(query);
    setsOf(query);
    return null;
  } catch (error) {
    return describeError(error);
  }
}

/** Asks what to look for among the jobs that `within` chooses, and opens the results. */
export function askJobSearch(screen: Screen, title: string, within: JobQuery = {}): void {
  let problem: string | null = null;
  const check = (text: string): void => {
    problem = searchProblem(text, within);
  };
  screen.ask({
    label: 'Find: ',
    field: new Field('', check),
    help: within.queues ? 'regex  id:  class:  error:  args:' : 'regex  id:  class:  error:  args:  state:  queue:',
    problem: () => problem,
    accept: (text) => openJobSearch(screen, title, text.trim(), within),
  });
}

/** The jobs that `query` chooses. Under a search, an action with no marks is for every job that matches. */
export function jobTable(screen: Screen, title: string, query: JobQuery, isSearch = false): Table<JobRow> {
  const reader = new JobReader<JobRow>(screen, (options) => {
    const found: JobRow[] = [];
    const onJobs = (jobs: readonly FoundJob[]): void => {
      for (const job of jobs) found.push({ ...job, place: found.length + 1 });
    };
    return {
      done: searchJobs(screen.session, { ...query, limit: mostListed }, { ...options, onJobs, inAnyOrder: isSearch }),
      rows: () => [...found],
    };
  });
  const details = (job: JobRow): Page => jobDetails(screen, job, reader.showSecrets);
  const isOffered = (action: JobActionName, set: AnyJobSet): boolean =>
    offeredBy(
      screen,
      reader.rows.filter((job) => job.set === set || !reader.isComplete),
    )(action, set);
  return {
    ...reader.tableParts(isSearch ? 'No job matches.' : 'No jobs.'),
    title,
    columns: [
      nameColumn('Id', (row) => row.id, { minWidth: 8 }),
      textColumn('Position', (row) => row.place, { title: '#', minWidth: undefined, drop: 8 }),
      ...(query.queues ? [] : [nameColumn<JobRow>('Queue', (row) => row.queue, { minWidth: 8, drop: 1 })]),
      nameColumn('Class', (row) => row.name, { minWidth: 12, drop: 1 }),
      textColumn('Job state', (row) => row.state, { title: 'STATE', minWidth: undefined, drop: query.queues ? 6 : 1 }),
      countColumn('Attempts', (row) => row.attempts, { title: 'TRIES', optional: true, drop: 7 }),
      timeColumn('Time', (row) => row.time, 4),
      // In a narrow window the arguments tell jobs apart best, but failed jobs need room for their error too.
      argumentsColumn((row) => row.arguments, { minWidth: query.states?.includes('failed') ? 14 : 24 }),
      errorColumn((row) => row.error),
    ],
    sortedBy: 'Position',
    id: (row) => row.key,
    texts: () => [],
    isStale: (row, fleet) => reader.isStale(fleet, row.origin),
    open: { hint: 'details', page: details },
    details,
    describe: (job, _fleet, width) => describeJob(job, null, [], width),
    logScope: (row, fleet) => jobLogScope(row.id, row.queue, fleet.snapshot),
    handlers: () => ({
      ...reader.handlers(isSearch),
      save: () => askToSaveJobs(screen, 'jobs', query, reader.showSecrets),
      filter: !isSearch && { hint: 'search', run: () => askJobSearch(screen, title, query) },
    }),
    actions: (jobs, { hasMarks }) =>
      isSearch && !hasMarks
        ? jobHandlers(screen, query, isOffered, (verb) => `${verb} all`)
        : chosenJobHandlers(screen, jobs),
  };
}
