import { groupBy, inBatches, unique } from '../../collections.ts';
import { HivetopError, UsageError } from '../../errors.ts';
import type { JobActionName, JobToChange, JobWriter, ServerIdentity } from '../../model/job-controls.ts';
import { isRefusal, type PlannedWrite } from '../../model/write.ts';
import type { Session } from '../../session.ts';
import { cleanName } from '../../text/clean.ts';
import { formatCount, formatDuration, formatList, plural } from '../../text/format.ts';
import { ask, type Proposal, type ProposalOptions, propose } from '../proposal.ts';
import { BatchedWrites } from './batches.ts';
import { type Choice, chooseJobs, describeRetried, type QueueJobs } from './choose.ts';
import { controlsOf } from './offers.ts';
import type { JobQuery } from './query.ts';
import type { SearchOptions } from './search.ts';
import { keptDays, UndoFile } from './undo-file.ts';

export type JobActionOptions = ProposalOptions &
  Pick<SearchOptions, 'onProgress' | 'signal'> & {
    /** Jobs a second. */
    readonly rate?: number;
  };

type PlannedQueue = QueueJobs & { readonly writer: JobWriter<JobToChange>; readonly warnings: readonly string[] };

const words = {
  retry: { title: 'Retry', done: 'retried', effect: (jobs: string) => `Move ${jobs} back to waiting in` },
  delete: { title: 'Delete', done: 'deleted', effect: (jobs: string) => `Delete ${jobs} from` },
  promote: { title: 'Promote', done: 'promoted', effect: (jobs: string) => `Move ${jobs} to waiting now in` },
} as const;

const savedAtOnce = { first: 16, most: 2000, chars: 4 << 20 };
const shownQueues = 8;

async function planQueue(session: Session, action: JobActionName, queue: QueueJobs): Promise<PlannedQueue> {
  const { origin, id, name, row, jobs } = queue;
  // Failed jobs are listed newest first, and are to run in the order in which they failed.
  if (action === 'retry') jobs.reverse();
  const writer = await ask(
    origin,
    () => controlsOf(session, origin).plan(action, { ...row?.observation, id, name }, jobs),
    session,
  );
  if (isRefusal(writer)) throw new UsageError(writer.refusal);
  const idle = row?.paused
    ? `${name} is paused, so nothing runs until it is resumed.`
    : row?.consumers === 0 && `No worker serves queue ${name} now.`;
  return { ...queue, writer, warnings: [...(writer.warnings ?? []), ...(idle && action !== 'delete' ? [idle] : [])] };
}

function describeEffects(action: JobActionName, choice: Choice, rate?: number): string[] {
  const { queues, kind, sample, count, retriedBefore } = choice;
  const effects = queues.slice(0, shownQueues).map(({ name, jobs, origin, row }) => {
    const states = [...groupBy(jobs, ({ state }) => state)].map(
      ([state, some]) => `${formatCount(some.length)} ${state}`,
    );
    const split = states.length > 1 || jobs[0]?.state !== kind ? ` (${states.join(', ')})` : '';
    // Another prefix may have a queue of the same name that the search has not met.
    const prefix = row?.facts?.Prefix ? `, prefix ${row.facts.Prefix}` : '';
    const place = `queue ${name} of ${origin.observation.system.name}${prefix}`;
    return `${words[action].effect(plural(jobs.length, `${kind} job`) + split)} ${place}.`;
  });
  const rest = queues.slice(shownQueues);
  const others = rest.reduce((sum, { jobs }) => sum + jobs.length, 0);
  const examples = sample.map(({ name, id, arguments: given, error }) =>
    cleanName([`  ${name} ${id}`, given, error?.split('\n', 1)[0]].filter(Boolean).join('  '), 160),
  );
  return [
    ...effects,
    ...(others > 0 ? [`And ${plural(others, 'job')} of ${plural(rest.length, 'more queue')}.`] : []),
    ...(retriedBefore > 0 ? [`${describeRetried(retriedBefore)}.`] : []),
    ...(rate ? [`At ${rate} a second, that takes ${formatDuration((count * 1000) / rate)}.`] : []),
    count > sample.length ? 'Among them:' : count === 1 ? 'The job:' : 'The jobs:',
    ...examples,
  ];
}

/** Writes every job to the file, and numbers them. One that has gone already has no line, and is never deleted. */
async function saveAll(
  session: Session,
  file: UndoFile,
  queues: readonly PlannedQueue[],
  signal: AbortSignal,
): Promise<JobToChange[][]> {
  const origins = new Map(queues.map(({ origin }) => [origin.key, origin]));
  const identities = new Map<string, ServerIdentity | undefined>();
  for (const [key, origin] of origins)
    identities.set(key, await ask(origin, async () => controlsOf(session, origin).identify?.(), session));
  await file.create(
    queues.map(({ origin: { key, source, observation }, id, name }) => ({
      source,
      systemId: observation.system.id,
      id,
      name,
      identity: identities.get(key),
    })),
  );
  const numbered: JobToChange[][] = [];
  let number = 0;
  for (const [queue, { origin, jobs }] of queues.entries()) {
    const saved: JobToChange[] = [];
    for (let at = 0, size: number = savedAtOnce.first; at < jobs.length; ) {
      if (signal.aborted) throw new HivetopError('stopped');
      const batch = jobs.slice(at, at + size);
      const values = await ask(origin, () => controlsOf(session, origin).save(batch), session);
      const lines = batch.flatMap((job, offset) => {
        if (values[offset] === null) return [];
        saved.push({ job, receipt: { file: file.id, number } });
        return [{ number: number++, queue, id: job.id, name: job.name, saved: values[offset] }];
      });
      const chars = await file.append(lines);
      at += batch.length;
      size = Math.min(savedAtOnce.most, Math.ceil((batch.length * savedAtOnce.chars) / (chars + 1)));
    }
    numbered.push(saved);
  }
  return numbered;
}

async function deleteAll(
  session: Session,
  file: UndoFile,
  queues: readonly PlannedQueue[],
  writes: BatchedWrites,
  signal: AbortSignal,
): Promise<string> {
  const undo = `to undo it: hivetop queue restore --file ${file.path}`;
  let hasBegun = false;
  try {
    const numbered = await saveAll(session, file, queues, signal);
    hasBegun = true;
    const journal = file.journal<JobToChange>('delete', ({ receipt }) => receipt?.number ?? 0);
    for (const [at, { origin, writer, jobs }] of queues.entries()) {
      const items = numbered[at] ?? [];
      writes.skip(jobs.length - items.length);
      await writes.run(origin.source, writer, items, ({ job }) => job.id, journal);
    }
    await Promise.all(queues.map(({ origin, writer }) => ask(origin, async () => writer.finish?.(file.id), session)));
    return `${writes.summary()}; ${undo}`;
  } catch (error) {
    if (error instanceof HivetopError) error.message += `; ${hasBegun ? undo : 'nothing was deleted'}`;
    throw error;
  } finally {
    await file.close();
  }
}

/**
 * Previews a retry, delete or promote of every job that the query chooses. Only those jobs are changed, each only if
 * it is still as it was then. A delete first writes them to the undo file that `details.backup` names.
 */
export async function proposeJobAction(
  session: Session,
  action: JobActionName,
  query: JobQuery,
  options: JobActionOptions = {},
): Promise<Proposal> {
  const choice = await chooseJobs(session, action, query, options);
  const { count, kind, gaps } = choice;
  const queues: PlannedQueue[] = [];
  for (const some of inBatches(choice.queues, 64))
    queues.push(...(await Promise.all(some.map((queue) => planQueue(session, action, queue)))));
  const file = action === 'delete' ? UndoFile.named() : null;
  const write: PlannedWrite = {
    effects: [
      ...describeEffects(action, choice, options.rate),
      ...(file ? [`They are first saved in ${file.path}, which is kept for ${keptDays} days.`] : []),
    ],
    warnings: [...gaps.map((gap) => `There may be more: ${gap}.`), ...queues.flatMap(({ warnings }) => warnings)],
    downtime: unique(queues.flatMap(({ writer }) => writer.downtime ?? [])).join('; ') || undefined,
    stopsItself: true,
    async apply(signal, progress) {
      const texts = { done: words[action].done, changed: 'had changed since the preview' };
      const writes = new BatchedWrites(session, { ...texts, total: count, rate: options.rate, signal, progress });
      if (file) return deleteAll(session, file, queues, writes, signal);
      for (const { origin, writer, jobs } of queues) {
        const items = jobs.map((job) => ({ job }));
        await writes.run(origin.source, writer, items, ({ job }) => job.id);
      }
      return writes.summary();
    },
  };
  const names = unique(queues.map(({ name }) => name));
  const origins = queues.map(({ origin }) => origin);
  const request = {
    action,
    title: `${words[action].title} ${plural(count, `${kind} job`)} of ${names.length > 1 ? 'queues' : 'queue'} ${formatList(names, 3)}`,
    subject: query.queueName ?? (names.length > 1 ? plural(names.length, 'queue') : (names[0] ?? '')),
    alsoWritesTo: origins,
    parts: origins.slice(0, 1).map((origin) => ({ origin, plan: async () => write })),
  };
  return { ...(await propose(session, request, options)), details: { count, ...(file && { backup: file.path }) } };
}
