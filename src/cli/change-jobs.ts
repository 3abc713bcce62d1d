import { unique } from '../collections.ts';
import { explainSettings } from '../config/resolve.ts';
import { jobActionNames } from '../model/job-controls.ts';
import { proposeJobAction } from '../operations/jobs/change.ts';
import { proposePause } from '../operations/jobs/pause.ts';
import { findQueue } from '../operations/jobs/queue-names.ts';
import { proposeRestore } from '../operations/jobs/restore.ts';
import { readUndoFile } from '../operations/jobs/undo-file.ts';
import type { Proposal, ProposalOptions } from '../operations/proposal.ts';
import type { Session } from '../session.ts';
import { carryOut } from './confirm.ts';
import { jobSessionOptions, progressPrinter, queryOf } from './job-query.ts';
import type { QueueInvocation } from './queue-flags.ts';

/** With no source named or configured, a restore goes where its file says that the jobs came from. */
async function sourcesFor({ operands, flags }: QueueInvocation): Promise<readonly string[]> {
  if (flags.file === undefined || (await explainSettings(operands, flags)).settings.sources.length > 0) return operands;
  return unique((await readUndoFile(flags.file)).queues.map(({ source }) => source));
}

export async function changeJobs(invocation: QueueInvocation): Promise<number> {
  const { verb, flags } = invocation;
  const action = jobActionNames.find((name) => name === verb);
  const query = queryOf(invocation);
  function plan(session: Session, given: ProposalOptions): Promise<Proposal> {
    const options = { ...given, rate: flags.rate, onProgress: progressPrinter() };
    if (action) return proposeJobAction(session, action, query, options);
    if (flags.file !== undefined) return proposeRestore(session, flags.file, options);
    return proposePause(session, verb === 'pause' ? verb : 'resume', findQueue(session, flags.queue ?? ''));
  }
  return carryOut({ ...invocation, operands: await sourcesFor(invocation) }, plan, jobSessionOptions(invocation));
}
