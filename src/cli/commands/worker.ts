import { type WorkerActionName, workerActionNames } from '../../model/controls.ts';
import { sessionNeeds } from '../../operations/targets.ts';
import { proposeWorkerAction } from '../../operations/worker-actions.ts';
import { commonFlags, defineCommand } from '../command.ts';
import { carryOut } from '../confirm.ts';
import { stopFlags, targetFlags, writeFlags } from '../flags.ts';

export const worker = defineCommand({
  name: 'worker',
  summary: 'quiet, start, stop or kill workers, or dump their threads, where their system can',
  usage: '[SOURCE…]',
  verbs: workerActionNames,
  flags: { ...targetFlags, ...stopFlags, ...writeFlags, ...commonFlags },
  examples: [
    'hivetop worker quiet redis://localhost --host app-1',
    'hivetop worker start supervisor://localhost --service mailer',
  ],
  async run(invocation) {
    const { verb, flags } = invocation;
    return carryOut(
      invocation,
      (session, options) => proposeWorkerAction(session, verb as WorkerActionName, flags, options),
      sessionNeeds(flags),
    );
  },
});
