import { UsageError } from '../../errors.ts';
import { type WorkerActionName, workerActionNames } from '../../model/controls.ts';
import { sessionNeeds } from '../../operations/targets.ts';
import { commonFlags, defineCommand } from '../command.ts';
import { stopFlags, targetFlags, writeFlags } from '../flags.ts';

export const worker = defineCommand({
  name: 'worker',
  summary: 'quiet, start, stop or kill workers, resize their pools, and whatever else their system can',
  usage: '[SOURCE…]',
  verbs: workerActionNames,
  flags: {
    ...targetFlags,
    by: {
      type: 'number',
      whole: true,
      min: 1,
      max: 1000,
      value: 'N',
      summary: 'with grow and shrink: how many processes each pool gains or loses (default 1)',
    },
    ...stopFlags,
    ...writeFlags,
    ...commonFlags,
  },
  examples: [
    'hivetop worker quiet redis://localhost --host app-1',
    'hivetop worker start supervisor://localhost --service mailer',
    'hivetop worker grow redis://localhost --service celery --by 4',
    'hivetop worker enable-events redis://localhost --all',
  ],
  async run(invocation) {
    const { flags } = invocation;
    const action = invocation.verb as WorkerActionName;
    const [{ carryOut }, { proposeWorkerAction, workerActions }] = await Promise.all([
      import('../confirm.ts'),
      import('../../operations/worker-actions.ts'),
    ]);
    if (flags.by !== undefined && !workerActions[action].takesCount)
      throw new UsageError('--by is only for grow and shrink');
    return carryOut(
      invocation,
      (session, options) => proposeWorkerAction(session, action, flags, { ...options, by: flags.by }),
      sessionNeeds(flags),
    );
  },
});
