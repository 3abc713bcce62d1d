import { proposeRestart } from '../operations/restart/plan.ts';
import { Rollout } from '../operations/restart/rollout.ts';
import { requireTarget, sessionNeeds, systemsOf } from '../operations/targets.ts';
import type { Invocation } from './command.ts';
import { canAsk, confirm, planAsking } from './confirm.ts';
import { followRollout } from './follow-rollout.ts';
import type { restartFlags } from './restart-flags.ts';
import { withSession } from './with-session.ts';

const toMs = (seconds: number | undefined): number | null => (seconds === undefined ? null : seconds * 1000);

export function runRestart(invocation: Invocation<typeof restartFlags>): Promise<number> {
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
}
