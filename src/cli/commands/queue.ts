import { UsageError } from '../../errors.ts';
import { jobSets, queueActionNames } from '../../model/job-controls.ts';
import { commonFlags, defineCommand, type Flags } from '../command.ts';
import { reportFlags, writeFlags } from '../flags.ts';

export const queueFlags = {
  queue: { type: 'string', short: 'q', value: 'NAME', summary: 'the queue; needed for every action' },
  id: { type: 'string', multiple: true, value: 'ID', summary: 'the job to retry or delete, or to show whole' },
  all: { type: 'boolean', short: 'a', summary: 'retry or delete every failed job of the queue' },
  match: { type: 'string', short: 'm', value: 'REGEX', summary: 'list only jobs whose class or error matches' },
  number: {
    type: 'number',
    short: 'n',
    whole: true,
    min: 1,
    max: 100_000,
    default: 1000,
    value: 'N',
    summary: 'how many jobs to read from each queue',
  },
  ...writeFlags,
  ...reportFlags,
  ...commonFlags,
} as const satisfies Flags;

export const queue = defineCommand({
  name: 'queue',
  summary: 'list queues and their jobs; retry or delete failed jobs; pause or resume a queue',
  usage: '[SOURCE…]',
  verbs: ['list', ...jobSets, ...queueActionNames],
  flags: queueFlags,
  examples: [
    'hivetop queue list redis://localhost',
    'hivetop queue failed redis://localhost --match timeout',
    'hivetop queue failed redis://localhost --queue mail --id 4127',
    'hivetop queue retry redis://localhost --queue mail --all',
    'hivetop queue pause beanstalk://localhost --queue mail',
  ],
  async run(invocation) {
    const { verb, flags } = invocation;
    const action = queueActionNames.find((name) => name === verb);
    if (!action) {
      const { printJobs, printQueues } = await import('../print-queues.ts');
      const set = jobSets.find((name) => name === verb);
      return set ? printJobs(invocation, set) : printQueues(invocation);
    }
    const { queue: name, id, all, match } = flags;
    if (name === undefined) throw new UsageError(`queue ${action} needs --queue NAME`);
    // Ignored here, a filter would widen the action without a word.
    if (match !== undefined) throw new UsageError(`--match only narrows a list; name the jobs to ${action} with --id`);
    if (action === 'retry' || action === 'delete') {
      if (all === id.length > 0) throw new UsageError(`queue ${action} needs either --id ID or --all`);
    } else if (all || id.length > 0)
      throw new UsageError(`queue ${action} is for a whole queue, and takes neither --id nor --all`);
    const [{ carryOut }, { findQueue, proposeQueueAction }] = await Promise.all([
      import('../confirm.ts'),
      import('../../operations/queues.ts'),
    ]);
    return carryOut(
      invocation,
      (session) => proposeQueueAction(session, action, findQueue(session, name), id.length > 0 ? id : 'all'),
      name,
    );
  },
});
