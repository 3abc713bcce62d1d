import { changeJobs } from './change-jobs.ts';
import { printJobs } from './print-jobs.ts';
import { printQueues } from './print-queues.ts';
import { isWriteVerb, type QueueInvocation } from './queue-flags.ts';

export function runQueue(invocation: QueueInvocation): Promise<number> {
  if (invocation.verb === 'list') return printQueues(invocation);
  return isWriteVerb(invocation.verb) ? changeJobs(invocation) : printJobs(invocation);
}
