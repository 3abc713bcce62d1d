import { unique } from '../collections.ts';
import type { QueueRow, ServiceRow, WorkerRow } from '../fleet/snapshot.ts';
import type { WorkerActionName } from '../model/controls.ts';
import type { JobSelection } from '../model/job-controls.ts';
import type { Proposal, ProposalOptions } from '../operations/proposal.ts';
import { proposeQueueAction, type QueueActionName, queueActionsFor } from '../operations/queues.ts';
import { canRestart } from '../operations/restart/method.ts';
import { planRestart, type RestartPlan } from '../operations/restart/plan.ts';
import { Rollout } from '../operations/restart/rollout.ts';
import { canScale, proposeScale } from '../operations/scale.ts';
import type { Target } from '../operations/targets.ts';
import { proposeWorkerAction, workerActionsFor } from '../operations/worker-actions.ts';
import type { Controller } from './controller.ts';
import { ApplyProgress } from './dialogs/apply-progress.ts';
import { Confirm } from './dialogs/confirm.ts';
import { Menu } from './dialogs/menu.ts';
import { RolloutProgress } from './dialogs/rollout-progress.ts';
import type { Handlers } from './keys.ts';

/* The keys that lead to a write. Each only opens a preview, and is offered only where its system can do it. */

const workerActionNotes: Readonly<Record<WorkerActionName, string>> = {
  quiet: 'take no new job',
  dump: 'write what each thread is doing to the log',
  start: 'start a worker that is stopped',
  stop: 'finish the work in hand and leave',
  kill: 'end it now, whatever it is doing',
};

function confirmProposal(
  ui: Controller,
  plan: (options: ProposalOptions) => Promise<Proposal>,
  step?: (by: number) => void,
): void {
  ui.dialog = new Confirm(ui, { plan, step, start: (proposal) => new ApplyProgress(ui, proposal) });
}

function targetsOf({ services }: RestartPlan): string {
  return services
    .flatMap(({ steps }) => steps.map(({ row }) => row.id))
    .sort()
    .join('\n');
}

function confirmRestart(ui: Controller, target: Target): void {
  if (ui.changes.isRolling()) {
    ui.say('A restart is running. Press o to see it.', 'warning');
    return;
  }
  ui.dialog = new Confirm(ui, {
    plan: (options) => planRestart(ui.session, target, options),
    hasSingletons: ({ services }) => services.length > 1 && services.some(({ isSingleton }) => isSingleton),
    start(shown) {
      const plan = planRestart(ui.session, target, shown.options);
      const isAsShown = targetsOf(plan) === targetsOf(shown) && plan.causesDowntime === shown.causesDowntime;
      return isAsShown ? new RolloutProgress(ui, new Rollout(ui.session, plan, true)) : null;
    },
  });
}

/** `named` says in words which workers these are. Without it they are taken by id. */
export function workerHandlers(ui: Controller, workers: readonly WorkerRow[], named?: Target): Handlers {
  // A screen narrowed to a host or pool must not reach past it.
  const target = (): Target => ({
    ...ui.session.fleet.scope,
    ...(named ?? { workerIds: workers.map(({ id }) => id) }),
  });
  const offer = (): void => {
    const choices = unique(workers.flatMap((row) => workerActionsFor(ui.session, row))).map((action) => ({
      label: action,
      note: workerActionNotes[action],
      run: () => confirmProposal(ui, (options) => proposeWorkerAction(ui.session, action, target(), options)),
    }));
    ui.dialog = new Menu(ui, 'Actions', choices);
  };
  return {
    restart: workers.some((row) => canRestart(ui.session, row)) && (() => confirmRestart(ui, target())),
    act: workers.some((row) => workerActionsFor(ui.session, row).length > 0) && offer,
  };
}

export function scaleHandlers(ui: Controller, shown: ServiceRow | undefined): Handlers {
  if (!shown || !canScale(ui.session, shown)) return {};
  const scale = (firstStep: number): void => {
    // The count is for the whole service as it is now, however the screen is narrowed or paused.
    const service = ui.session.fleet.whole().services.find(({ name }) => name === shown.name) ?? shown;
    let count = service.expectedWorkers ?? service.workerCount ?? 0;
    const step = (by: number): void => {
      count = Math.max(0, count + by);
    };
    step(firstStep);
    confirmProposal(ui, (options) => proposeScale(ui.session, service.name, count, options), step);
  };
  return { scaleUp: () => scale(1), scaleDown: () => scale(-1) };
}

export function queueHandlers(ui: Controller, queue: QueueRow, jobs: JobSelection): Handlers {
  const offered = queueActionsFor(ui.session, queue);
  const handler = (action: QueueActionName, hint: string): Handlers['retry'] =>
    offered.includes(action) && {
      hint,
      run: () => confirmProposal(ui, () => proposeQueueAction(ui.session, action, queue, jobs)),
    };
  if (jobs !== 'all') return { retry: handler('retry', 'retry'), delete: handler('delete', 'delete') };
  return {
    retry: queue.failed !== 0 && handler('retry', 'retry failed'),
    delete: queue.failed !== 0 && handler('delete', 'delete failed'),
    holdQueue: handler('pause', 'pause queue') || handler('resume', 'resume queue'),
  };
}
