import { jobActionNames } from '../model/job-controls.ts';
import { proposeJobAction } from '../operations/jobs/change.ts';
import { proposePause } from '../operations/jobs/pause.ts';
import { findQueue } from '../operations/jobs/queue-names.ts';
import { proposeRestore } from '../operations/jobs/restore.ts';
import type { Proposal, ProposalOptions } from '../operations/proposal.ts';
import type { Session } from '../session.ts';
import { carryOut } from './confirm.ts';
import { jobSessionOptions, progressPrinter, queryOf } from './job-query.ts';
import type { QueueInvocation } from './queue-flags.ts';

export function changeJobs(invocation: QueueInvocation): Promise<number> {
  const { verb, flags } = invocation;
  const action = jobActionNames.find((name) => name === verb);
  const query = queryOf(invocation);
  function plan(session: Session, given: ProposalOptions): Promise<Proposal> {
    const options = { ...given, rate: flags.rate, onProgress: progressPrinter() };
    if (action) return proposeJobAction(session, action, query, options);
    if (flags.file !== undefined) return proposeRestore(session, flags.file, options);
    return proposePause(session, verb === 'pause' ? verb : 'resume', findQueue(session, flags.queue ?? ''));
  }
  return carryOut(invocation, plan, jobSessionOptions(invocation));
}
