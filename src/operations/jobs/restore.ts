import { groupBy, unique } from '../../collections.ts';
import { UsageError } from '../../errors.ts';
import type { JobControls, JobToRestore } from '../../model/job-controls.ts';
import { isRefusal, type PlannedWrite } from '../../model/write.ts';
import type { Session } from '../../session.ts';
import { sameServer } from '../../systems/registry.ts';
import { cleanName } from '../../text/clean.ts';
import { formatCount, formatList, plural } from '../../text/format.ts';
import type { SystemRef } from '../gate.ts';
import { ask, type Proposal, propose } from '../proposal.ts';
import { BatchedWrites } from './batches.ts';
import type { JobActionOptions } from './change.ts';
import { readUndoFile, type SavedQueue } from './undo-file.ts';

type Target = { readonly origin: SystemRef; readonly controls: JobControls; readonly isElsewhere: boolean };

/** The system may have no key left, and so no observation. Another server is taken only if it is the one source. */
async function findTarget(session: Session, { source: saved, systemId, name, identity }: SavedQueue): Promise<Target> {
  const targets: Target[] = [];
  for (const { name: source } of session.statuses()) {
    const controls = session.controls({ source, observation: { system: { id: systemId } } }).jobs;
    if (!controls) continue;
    const origin = { key: systemId, source, stale: false };
    const here = await ask(origin, async () => controls.identify?.(), session);
    const isSameServer =
      source === saved || sameServer(source, saved) || (Boolean(here?.server) && here?.server === identity?.server);
    targets.push({ origin, controls, isElsewhere: !isSameServer || here?.database !== identity?.database });
  }
  const target = targets.find(({ isElsewhere }) => !isElsewhere) ?? (targets.length === 1 && targets[0]);
  if (!target) throw new UsageError(cleanName(`the jobs of queue ${name} came from ${saved}; name that source`));
  return target;
}

/** Previews putting back the jobs that a delete saved in `path`. However often it is run, each comes back once. */
export async function proposeRestore(
  session: Session,
  path: string,
  options: JobActionOptions = {},
): Promise<Proposal> {
  const { file, queues, jobs, restored } = await readUndoFile(path);
  const byQueue = groupBy(jobs, ({ queue }) => queue);
  const planned = await Promise.all(
    queues.map(async (queue, at) => {
      const { origin, controls, isElsewhere } = await findTarget(session, queue);
      const writer = await ask(origin, () => controls.restore(queue.id), session);
      if (isRefusal(writer)) throw new UsageError(writer.refusal);
      const elsewhere = isElsewhere
        ? `the jobs came from another server or database, at ${cleanName(queue.source)}`
        : [];
      return { name: cleanName(queue.name), origin, writer, count: byQueue.get(at)?.length ?? 0, elsewhere };
    }),
  );
  const before = restored > 0 ? `${formatCount(restored)} were restored before` : null;
  const write: PlannedWrite = {
    effects:
      jobs.length === 0
        ? [`Nothing is left to restore${before ? `: ${before}` : ''}.`]
        : planned
            .filter(({ count }) => count > 0)
            .map(({ name, count }) => `Put ${plural(count, 'job')} back in queue ${name}, in the state each had.`),
    downtime: unique(planned.flatMap(({ elsewhere }) => elsewhere)).join('; ') || undefined,
    stopsItself: true,
    async apply(signal, progress) {
      const texts = { done: 'restored', changed: 'were there already' };
      const writes = new BatchedWrites(session, { ...texts, total: jobs.length, rate: options.rate, signal, progress });
      const journal = file.journal<JobToRestore>('restore', ({ receipt }) => receipt.number);
      try {
        await file.reopen();
        // Another restore may have run since the preview.
        const pending = (await readUndoFile(path)).jobs;
        writes.skip(Math.max(0, jobs.length - pending.length));
        for (const [at, some] of groupBy(pending, ({ queue }) => queue)) {
          const { origin, writer } = planned[at] as (typeof planned)[number];
          const items = some.map(({ number, id, saved, doubt }) => ({
            id,
            saved,
            doubt,
            receipt: { file: file.id, number },
          }));
          await writes.run<(typeof items)[number]>(origin.source, writer, items, ({ id }) => id, journal);
        }
      } finally {
        await file.close();
      }
      return [writes.summary(), before].filter(Boolean).join('; ');
    },
  };
  const names = unique(planned.map(({ name }) => name));
  const origins = planned.map(({ origin }) => origin);
  const request = {
    action: 'restore',
    title: `Restore ${plural(jobs.length, 'job')} to ${names.length > 1 ? 'queues' : 'queue'} ${formatList(names, 3)}`,
    subject: names.length > 1 ? plural(names.length, 'queue') : (names[0] ?? ''),
    alsoWritesTo: origins,
    parts: origins.slice(0, 1).map((origin) => ({ origin, plan: async () => write })),
  };
  return { ...(await propose(session, request, options)), details: { count: jobs.length } };
}
