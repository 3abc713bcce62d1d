import { proposeRestart } from '../../operations/restart/plan.ts';
import { Rollout } from '../../operations/restart/rollout.ts';
import { requireTarget, sessionNeeds, systemsOf } from '../../operations/targets.ts';
import { commonFlags, defineCommand } from '../command.ts';
import { canAsk, confirm, planAsking } from '../confirm.ts';
import { stopFlags, targetFlags, writeFlags } from '../flags.ts';
import { followRollout } from '../follow-rollout.ts';
import { withSession } from '../with-session.ts';

const day = 86_400;

const toMs = (seconds: number | undefined): number | null => (seconds === undefined ? null : seconds * 1000);

export const restart = defineCommand({
  name: 'restart',
  summary: 'replace workers one at a time, each replacement seen healthy before the next',
  usage: '[SOURCE…]',
  flags: {
    ...targetFlags,
    delay: {
      type: 'number',
      short: 'd',
      default: 0,
      max: day,
      value: 'SECONDS',
      summary: 'pause after each verified step',
    },
    timeout: {
      type: 'number',
      min: 1,
      max: day,
      value: 'SECONDS',
      summary: 'how long a worker may take to drain, and its replacement to come up (60 on most systems)',
    },
    watch: {
      type: 'number',
      max: day,
      value: 'SECONDS',
      summary: "how long each service's first replacement, and the last of all, are watched (default 10)",
    },
    parallel: {
      type: 'number',
      whole: true,
      min: 1,
      default: 1,
      value: 'N',
      summary: 'how many workers may be down at once',
    },
    ...stopFlags,
    allowIdle: { type: 'boolean', summary: 'do not wait for a replacement to be seen to work' },
    skipSingletons: {
      type: 'boolean',
      summary: 'leave out workers that are the only one of their service, program or queue',
    },
    skipStuck: { type: 'boolean', summary: 'go on without a worker that does not drain in time' },
    killAfter: { type: 'number', max: day, value: 'SECONDS', summary: 'kill a worker that has not drained by then' },
    ...writeFlags,
    ...commonFlags,
  },
  examples: [
    'hivetop restart redis://localhost --service mailer',
    'hivetop restart mqtt://broker --pool web --skip-singletons --dry-run',
    'hivetop restart --context prod --all --yes --json',
  ],
  async run(invocation) {
    const { flags } = invocation;
    requireTarget(flags);
    // Queues tell whether there is work for a replacement.
    return withSession(invocation, { ...sessionNeeds(flags), once: true, needs: 'health' }, async (session) => {
      await session.requireSources();
      // The plan needs to know who is stuck, and the error ratio from before the rollout.
      await session.sample({ confirmed: true, only: (fleet) => systemsOf(fleet, flags) });
      await session.requireSources();
      const options = {
        ...flags,
        delayMs: flags.delay * 1000,
        watchMs: (flags.watch ?? session.settings.watchSeconds) * 1000,
        timeoutMs: toMs(flags.timeout),
        killAfterMs: toMs(flags.killAfter),
      };
      const plan = await planAsking(flags, (answer) => proposeRestart(session, flags, { ...options, ...answer }));
      const workers = plan.services.flatMap(({ steps }) =>
        steps.map(({ row: { service, host, pool, pid } }) => ({ service, host, pool, pid })),
      );
      const declined = await confirm(session, plan, flags, { workers });
      const interactive = canAsk() && !flags.yes;
      return declined ?? followRollout(new Rollout(session, plan, interactive), flags.json, interactive);
    });
  },
});
