import type { JobDetail } from '../model/job-controls.ts';
import type { FoundJob } from '../operations/jobs/found-job.ts';
import type { JobGroup } from '../operations/jobs/groups.ts';
import type { RunningJobRow } from '../operations/jobs/running.ts';
import { cleanName } from '../text/clean.ts';
import { formatCount, formatDuration, formatList, unknown } from '../text/format.ts';
import { isoTime } from './output.ts';
import { formatTable } from './table.ts';

function when(time: number | null): string {
  if (time === null) return unknown;
  return time > Date.now() ? `in ${formatDuration(time - Date.now())}` : `${formatDuration(Date.now() - time)} ago`;
}

function short(text: string | null): string {
  return cleanName(text ?? '', 200);
}

export function formatDetail(job: JobDetail): string {
  const { id, queue, name, state, attempts, time, error, facts } = job;
  const fields = { id, queue, class: name, state, attempts, time: isoTime(time), ...facts };
  const sections = {
    error: error === null ? [] : [error],
    arguments: job.arguments === null ? [] : [job.arguments],
    backtrace: job.backtrace,
    logs: job.logs,
  };
  return [
    ...Object.entries(fields).map(([label, value]) => `${label}: ${value ?? unknown}`),
    ...Object.entries(sections).flatMap(([label, lines]) =>
      lines.length > 0 ? [`${label}:`, lines.join('\n').replace(/^/gm, '  ')] : [],
    ),
  ].join('\n');
}

/** One line, as a search prints each job when it finds it. */
export function formatJob({ queue, state, id, name, time, arguments: given, error }: FoundJob): string {
  return [queue, state, id, name, when(time), short(given), error?.split('\n', 1)[0]].filter(Boolean).join('  ');
}

export function formatGroups(groups: readonly JobGroup[]): Promise<string> {
  const ids = ({ ids: some, count }: JobGroup): string =>
    some.slice(0, 2).join(', ') + (count > 2 ? ` and ${formatCount(count - 2)} more` : '');
  const hasErrors = groups.some(({ error }) => error !== null);
  return formatTable<JobGroup>(
    [
      { title: 'JOBS', cell: (group) => formatCount(group.count) },
      { title: 'QUEUE', align: 'left', cell: (group) => formatList(group.queues, 2) },
      { title: 'CLASS', align: 'left', cell: (group) => group.name },
      { title: 'FIRST', cell: (group) => when(group.firstAt) },
      { title: 'LATEST', cell: (group) => when(group.latestAt) },
      { title: 'IDS', align: 'left', cell: ids },
      hasErrors
        ? { title: 'ERROR', align: 'left', cell: (group) => group.error ?? '' }
        : { title: 'ARGUMENTS OF THE FIRST', align: 'left', cell: (group) => short(group.arguments) },
    ],
    groups,
  );
}

export function formatRunning(jobs: readonly RunningJobRow[]): Promise<string> {
  return formatTable<RunningJobRow>(
    [
      { title: 'RUNNING', cell: ({ startedAt }) => formatDuration(startedAt && Date.now() - startedAt) },
      { title: 'QUEUE', align: 'left', cell: (row) => row.queue ?? unknown },
      { title: 'CLASS', align: 'left', cell: (row) => row.name },
      { title: 'ID', align: 'left', cell: (row) => row.id ?? unknown },
      { title: 'WORKER', align: 'left', cell: (row) => row.worker ?? unknown },
      { title: 'PROGRESS', align: 'left', cell: (row) => row.progress ?? unknown },
      { title: 'ARGUMENTS', align: 'left', cell: (row) => short(row.job?.arguments ?? null) },
    ],
    jobs,
  );
}
