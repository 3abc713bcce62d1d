import { describeError, exitCodes, HivetopError } from '../errors.ts';
import type { JobSummary } from '../model/job-controls.ts';
import { type FoundJob, readJobDetail, summaryOf } from '../operations/jobs/found-job.ts';
import { JobGroups } from '../operations/jobs/groups.ts';
import type { JobQuery } from '../operations/jobs/query.ts';
import { listRunningJobs } from '../operations/jobs/running.ts';
import { type SearchOptions, type SearchResult, searchJobs } from '../operations/jobs/search.ts';
import type { Session } from '../session.ts';
import { formatList, plural } from '../text/format.ts';
import { jobSessionOptions, progressPrinter, queryOf } from './job-query.ts';
import { formatDetail, formatGroups, formatJob, formatRunning } from './job-text.ts';
import { isoTime, notify, print, printJson } from './output.ts';
import type { QueueInvocation } from './queue-flags.ts';
import { reportFailures, withSession } from './with-session.ts';

type Listing = { readonly session: Session; readonly query: JobQuery; readonly options: Omit<SearchOptions, 'onJobs'> };

function withIsoTime(job: JobSummary): object {
  return { ...job, time: isoTime(job.time) };
}

function toJson(job: FoundJob): object {
  const running = job.run && {
    worker: job.run.worker,
    progress: job.run.progress,
    startedAt: isoTime(job.run.startedAt),
  };
  return { ...withIsoTime(summaryOf(job)), arguments: job.arguments, ...running };
}

/** Waits for a slow reader, so that an export needs little memory. A reader that has gone stops the search. */
function streamTo(stop: AbortController): (text: string) => Promise<void> {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    const hasGone = error.code === 'EPIPE' || error.code === 'EIO';
    stop.abort(hasGone ? 'unread' : new HivetopError(`cannot write the output: ${describeError(error)}`));
  });
  return (text) => new Promise((resolve) => process.stdout.write(text, () => resolve()));
}

async function printWhole({ session, query, options }: Listing, json: boolean, kind: string): Promise<SearchResult> {
  const found: FoundJob[] = [];
  const result = await searchJobs(session, query, { ...options, onJobs: (jobs) => found.push(...jobs) });
  const details = (await Promise.all(found.map((job) => readJobDetail(session, job, options)))).filter(
    (job) => job !== null,
  );
  const missing = query.ids?.filter((id) => !details.some((job) => job.id === id)) ?? [];
  if (missing.length > 0 && result.end === 'complete')
    throw new HivetopError([`no ${kind}job has the id ${formatList(missing)}`, ...result.gaps].join('; '));
  if (json) printJson(details.map(withIsoTime));
  else print(details.map(formatDetail).join('\n\n'));
  return result;
}

async function printArray(
  { session, query, options }: Listing,
  write: (text: string) => Promise<void>,
): Promise<SearchResult> {
  let separator = '[';
  const onJobs = (jobs: readonly FoundJob[]): Promise<void> => {
    const text = separator + JSON.stringify(jobs.map(toJson)).slice(1, -1);
    separator = ',';
    return write(text);
  };
  const result = await searchJobs(session, query, { ...options, onJobs });
  await write(separator === '[' ? '[]\n' : ']\n');
  return result;
}

async function printGroups({ session, query, options }: Listing): Promise<SearchResult> {
  const groups = new JobGroups();
  const isWhole = query.limit === undefined && query.limitPerQueue === undefined;
  const withoutArguments = query.states?.every((state) => state === 'failed');
  const onJobs = (jobs: readonly FoundJob[]): void => groups.add(jobs);
  const result = await searchJobs(session, query, { ...options, onJobs, withoutArguments, inAnyOrder: isWhole });
  if (result.found > 0) print(await formatGroups(groups.list()));
  return result;
}

async function printRunning({ session, query, options }: Listing, json: boolean): Promise<SearchResult> {
  const isNarrowed = Object.entries(query).some(([key, value]) => key !== 'states' && value !== undefined);
  const result = await listRunningJobs(session, isNarrowed || json ? query : undefined, options);
  if (json) printJson(result.jobs.flatMap(({ job }) => (job ? [toJson(job)] : [])));
  else if (result.jobs.length > 0) print(await formatRunning(result.jobs));
  return { ...result, found: result.jobs.length };
}

export function printJobs(invocation: QueueInvocation): Promise<number> {
  const { verb, flags } = invocation;
  const query = queryOf(invocation, verb === 'find' ? undefined : [verb]);
  const kind = verb === 'find' ? '' : `${verb} `;
  return withSession(invocation, jobSessionOptions(invocation), async (session) => {
    const exitCode = await reportFailures(session);
    const stop = new AbortController();
    process.once('SIGINT', () => stop.abort());
    const write = streamTo(stop);
    const options = {
      signal: stop.signal,
      onProgress: progressPrinter(),
      showSecrets: flags.showSecrets,
      inAnyOrder: verb === 'find',
    };
    const listing = { session, query, options };
    const printLines = (jobs: readonly FoundJob[]): Promise<void> => write(`${jobs.map(formatJob).join('\n')}\n`);
    let result: SearchResult;
    if (query.ids) result = await printWhole(listing, flags.json, kind);
    else if (verb === 'active') result = await printRunning(listing, flags.json);
    else if (flags.json) result = await printArray(listing, write);
    else if (verb === 'find') result = await searchJobs(session, query, { ...options, onJobs: printLines });
    else result = await printGroups(listing);

    if (stop.signal.reason instanceof HivetopError) throw stop.signal.reason;
    if (stop.signal.reason === 'unread') return exitCode;
    const { gaps, end, found, read, total } = result;
    for (const gap of gaps) notify(gap);
    if (end === 'limit') notify(`stopped at the limit, with ${plural(found, `${kind}job`)}; there may be more`);
    if (end === 'stopped')
      notify(`stopped after ${plural(read, 'job')} of ${plural(Math.max(read, total), 'job')}; there may be more`);
    if (end === 'complete' && found === 0 && !flags.json)
      notify(`no ${kind}jobs${read > 0 ? ` match, of ${plural(read, 'job')} read` : ''}`);
    return end === 'stopped' ? exitCodes.interrupted : exitCode;
  });
}
