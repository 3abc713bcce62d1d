import { UsageError } from '../../errors.ts';
import { sessionNeeds } from '../../operations/targets.ts';
import { commonFlags, defineCommand } from '../command.ts';
import { scopeFlags, stopFlags, writeFlags } from '../flags.ts';

export const scale = defineCommand({
  name: 'scale',
  summary: 'grow or shrink a service; workers that go are drained first',
  usage: '[SOURCE…] --service NAME --count N',
  flags: {
    service: { ...scopeFlags.service, summary: 'the service to scale' },
    count: { type: 'number', whole: true, value: 'N', summary: 'how many workers it should have, over all its hosts' },
    ...stopFlags,
    ...writeFlags,
    ...commonFlags,
  },
  examples: ['hivetop scale redis://localhost --service poller --count 8'],
  async run(invocation) {
    const { service, count } = invocation.flags;
    if (service === undefined || count === undefined) throw new UsageError('scale needs --service NAME and --count N');
    const [{ carryOut }, { proposeScale }] = await Promise.all([
      import('../confirm.ts'),
      import('../../operations/scale.ts'),
    ]);
    return carryOut(
      invocation,
      (session, options) => proposeScale(session, service, count, options),
      sessionNeeds({ service }),
    );
  },
});
