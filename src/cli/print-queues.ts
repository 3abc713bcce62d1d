import { inBatches } from '../collections.ts';
import { HivetopError } from '../errors.ts';
import type { QueueRow } from '../fleet/snapshot.ts';
import type { JobDetail, JobSet, JobSummary } from '../model/job-controls.ts';
import { groupJobs, listJobs, matchingJobs, readJob } from '../operations/queues.ts';
import { noSuch } from '../operations/targets.ts';
import type { Session } from '../session.ts';
import { formatCount, formatDuration, formatList, unknown } from '../text/format.ts';
import { Pattern } from '../text/pattern.ts';
import type { Invocation } from './command.ts';
import type { queueFlags } from './commands/queue.ts';
import { queueJson } from './fleet-json.ts';
import { formatQueues } from './fleet-text.ts';
import { isoTime, notify, print, printJson } from './output.ts';
import { formatTable } from './table.ts';
import { printNotices, reportFailures, withSession } from './with-session.ts';

const queuesAtOnce = 64;

type QueueInvocation = Invocation<typeof queueFlags>;

function named(queues: readonly QueueRow[], name: string | undefined): readonly QueueRow[] {
  const found = queues.filter((queue) => name === undefined || queue.name === name);
  if (name !== undefined && found.length === 0)
    throw noSuch(
      'queue',
      name,
      queues.map((queue) => queue.name),
    );
  return found;
}

export function printQueues(invocation: QueueInvocation): Promise<number> {
  const { flags } = invocation;
  return withSession(invocation, { once: true, queue: flags.queue }, async (session) => {
    const snapshot = await session.sample({ windowSec: flags.window });
    const exitCode = await reportFailures(session);
    const queues = named(snapshot.queues, flags.queue);
    printNotices(snapshot);
    if (flags.json) printJson(queues.map(queueJson));
    else print(await formatQueues(queues));
    return exitCode;
  });
}

function formatDetail(job: JobDetail): string {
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

function formatGroups(jobs: readonly JobSummary[]): Promise<string> {
  const latest = (group: readonly JobSummary[]): number | null =>
    group.reduce<number | null>((time, job) => (job.time === null ? time : Math.max(time ?? 0, job.time)), null);
  const when = (time: number | null): string => {
    if (time === null) return unknown;
    return time > Date.now() ? `in ${formatDuration(time - Date.now())}` : `${formatDuration(Date.now() - time)} ago`;
  };
  return formatTable(
    [
      { title: 'JOBS', cell: (group) => formatCount(group.jobs.length) },
      {
        title: 'QUEUE',
        align: 'left',
        cell: (group) => formatList([...new Set(group.jobs.map((job) => job.queue))], 2),
      },
      { title: 'CLASS', align: 'left', cell: (group) => group.name },
      { title: 'LATEST', cell: (group) => when(latest(group.jobs)) },
      {
        title: 'IDS',
        align: 'left',
        cell: (group) =>
          formatList(
            group.jobs.map((job) => job.id),
            2,
          ),
      },
      { title: 'ERROR', align: 'left', cell: (group) => group.error?.split('\n', 1)[0] ?? '' },
    ],
    groupJobs(jobs),
  );
}

async function readJobs(
  session: Session,
  { flags }: QueueInvocation,
  set: JobSet,
): Promise<(JobSummary | JobDetail)[]> {
  const queues = named(session.fleet.whole().queues, flags.queue).filter(
    (queue) => queue[set] !== 0 && (flags.queue !== undefined || session.controls(queue.origin).queues),
  );
  const readQueue = async (queue: QueueRow): Promise<readonly (JobSummary | JobDetail)[]> => {
    const { jobs, total, note } = await listJobs(session, queue, set, flags.number);
    const unread = total !== null && total > jobs.length;
    const notice =
      note ?? (unread && `read ${formatCount(jobs.length)} of ${formatCount(total)} ${set} jobs; --number reads more`);
    if (notice) notify(`queue ${queue.name}: ${notice}`);
    if (flags.id.length === 0) return jobs;
    const wanted = jobs.filter((job) => flags.id.includes(job.id));
    return (await Promise.all(wanted.map((job) => readJob(session, queue, job)))).filter((job) => job !== null);
  };
  const pages: (readonly (JobSummary | JobDetail)[])[] = [];
  for (const batch of inBatches(queues, queuesAtOnce)) pages.push(...(await Promise.all(batch.map(readQueue))));
  const found = pages.flat();
  const missing = flags.id.filter((id) => !found.some((job) => job.id === id));
  if (missing.length > 0) throw new HivetopError(`none of the ${set} jobs read has the id ${formatList(missing)}`);
  return found;
}

export function printJobs(invocation: QueueInvocation, set: JobSet): Promise<number> {
  const { flags } = invocation;
  const pattern = flags.match === undefined ? null : new Pattern(flags.match);
  return withSession(invocation, { once: true, queue: flags.queue }, async (session) => {
    const exitCode = await reportFailures(session);
    const read = await readJobs(session, invocation, set);
    const jobs = pattern ? matchingJobs(read, pattern) : read;
    if (flags.json) printJson(jobs.map((job) => ({ ...job, time: isoTime(job.time) })));
    else if (jobs.length === 0) notify(`no ${set} jobs${flags.match === undefined ? '' : ' match'}`);
    else print(flags.id.length > 0 ? (jobs as JobDetail[]).map(formatDetail).join('\n\n') : await formatGroups(jobs));
    return exitCode;
  });
}
