import { unique } from '../collections.ts';
import type { ServiceRow, WorkerRow } from '../fleet/snapshot.ts';
import type { WorkerActionName } from '../model/controls.ts';
import type { Proposal, ProposalOptions } from '../operations/proposal.ts';
import { planRestart, proposeRestart } from '../operations/restart/plan.ts';
import { Rollout } from '../operations/restart/rollout.ts';
import type { RestartPlan } from '../operations/restart/types.ts';
import { canScale, proposeScale } from '../operations/scale.ts';
import type { Target } from '../operations/targets.ts';
import { proposeWorkerAction, workerActions, workerActionsFor } from '../operations/worker-actions.ts';
import { ApplyProgress } from './dialogs/apply-progress.ts';
import { showPreview } from './dialogs/confirm.ts';
import { Menu } from './dialogs/menu.ts';
import { RolloutProgress } from './dialogs/rollout-progress.ts';
import type { Handlers } from './keys.ts';
import { originsOf, restartRefusal, systemsCannot } from './offers.ts';
import type { Screen } from './view.ts';

/* The keys that lead to a write. Each only opens a preview, and is offered only where its system can do it. */

export function confirmProposal(
  screen: Screen,
  plan: (options: ProposalOptions) => Promise<Proposal>,
  step?: (by: number) => void,
): void {
  showPreview(screen, { plan, step, start: (proposal) => new ApplyProgress(screen, proposal) });
}

function targetsOf({ services }: RestartPlan): string {
  return services
    .flatMap(({ steps }) => steps.map(({ row }) => row.id))
    .sort()
    .join('\n');
}

function confirmRestart(screen: Screen, target: Target): void {
  showPreview(screen, {
    plan: ({ assumeDrains, allowDowntime, skipSingletons }) =>
      proposeRestart(screen.session, target, { assumeDrains, allowDowntime, skipSingletons }),
    hasSingletons: ({ services }) => services.length > 1 && services.some(({ isSingleton }) => isSingleton),
    start(shown) {
      const plan = planRestart(screen.session, target, shown.options);
      const isAsShown = targetsOf(plan) === targetsOf(shown) && plan.causesDowntime === shown.causesDowntime;
      return isAsShown ? new RolloutProgress(screen, new Rollout(screen.session, plan, true)) : null;
    },
  });
}

function confirmWorkerAction(screen: Screen, action: WorkerActionName, target: () => Target): void {
  let by = 1;
  const step = (more: number): void => {
    by = Math.max(1, by + more);
  };
  confirmProposal(
    screen,
    (options) => proposeWorkerAction(screen.session, action, target(), { ...options, by }),
    workerActions[action].takesCount && step,
  );
}

/** `named` is the service, host or pool that these workers make up. Without it they are targeted by id. */
export function workerHandlers(screen: Screen, workers: readonly WorkerRow[], named?: Target): Handlers {
  // A screen narrowed to a host or pool must not reach past it.
  const target = (): Target => ({
    ...screen.session.fleet.scope,
    ...(named ?? { workerIds: workers.map(({ id }) => id) }),
  });
  const offer = (): void => {
    const choices = unique(workers.flatMap((row) => workerActionsFor(screen.session, row))).map((action) => ({
      label: action,
      note: workerActions[action].note,
      run: () => confirmWorkerAction(screen, action, target),
    }));
    screen.showDialog(new Menu(screen, 'Actions', choices));
  };
  const hasActions = workers.some((row) => workerActionsFor(screen.session, row).length > 0);
  return {
    restart: restartRefusal(screen.session, workers) ?? (() => confirmRestart(screen, target())),
    act: hasActions
      ? offer
      : workers.length > 0
        ? systemsCannot('act on workers', originsOf(workers))
        : { refusal: 'No worker is listed.' },
  };
}

export function scaleHandlers(screen: Screen, shown: ServiceRow | undefined): Handlers {
  if (!shown) return {};
  if (!canScale(screen.session, shown)) {
    const refusal = systemsCannot('scale', shown.origins);
    return { scaleUp: refusal, scaleDown: refusal };
  }
  const scale = (firstStep: number): void => {
    // The count is for the whole service as it is now, however the screen is narrowed or frozen.
    const service = screen.session.fleet.whole().services.find(({ name }) => name === shown.name) ?? shown;
    let count = service.expectedWorkers ?? service.workerCount ?? 0;
    const step = (by: number): void => {
      count = Math.max(0, count + by);
    };
    step(firstStep);
    confirmProposal(screen, (options) => proposeScale(screen.session, service.name, count, options), step);
  };
  return { scaleUp: () => scale(1), scaleDown: () => scale(-1) };
}

export function serviceHandlers(screen: Screen, row: ServiceRow): Handlers {
  return { ...workerHandlers(screen, row.workers, { service: row.name }), ...scaleHandlers(screen, row) };
}
