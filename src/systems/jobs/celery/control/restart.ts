import { HivetopError } from '../../../../errors.ts';
import type { RestartSteps } from '../../../../model/controls.ts';
import type { WorkerObservation } from '../../../../model/observation.ts';
import type { Refusal } from '../../../../model/write.ts';
import { cleanName } from '../../../../text/clean.ts';
import { formatList } from '../../../../text/format.ts';
import { quiet, unquiet } from './consumers.ts';
import { type Remote, sharedName } from './remote.ts';

const timeoutMs = 180_000;

/**
 * A busy worker that is told to shut down may leave a task to wait out the visibility timeout, or hand back one that it
 * has run. So it first lets go of its queues, and is stopped only once it is idle.
 */
export function restartSteps(remote: Remote, observed: WorkerObservation): RestartSteps | Refusal {
  const { roster, survey, mailbox, suspensions } = remote;
  const worker = roster.find(observed.id);
  if (!worker) return { refusal: 'it has left' };
  const isQuiet = (): boolean => worker.offlineAt !== null || suspensions.quietOf(worker) !== null;
  const obstacle = (): string | null =>
    (survey.failure && `workers cannot be asked (${survey.failure})`) || sharedName(remote, worker);
  const whyNotQuiet = isQuiet() || remote.link.readOnly ? null : obstacle();
  const paused = suspensions.pausedOn(worker).map((queue) => cleanName(queue));
  const steps: RestartSteps = {
    order: 'stop-first',
    summary: 'have it let go of its queues, wait until its tasks are done, prefetched ones too, then shut it down',
    drains: 'yes',
    respawns: false,
    settleMs: 2 * (worker.periodMs ?? 2000),
    timeoutMs,
    recovery: `Celery does not start itself again, and exits with 0: look at what runs it on ${worker.host ?? 'its host'}, and at its log there`,
    whenStopped: {
      cutsJobs: whyNotQuiet
        ? `a task may run twice or wait out the visibility timeout, as its worker cannot be quieted first: ${whyNotQuiet}`
        : undefined,
      warnings:
        paused.length > 0
          ? [`The pause of ${formatList(paused)} ends, as a new worker takes from all its queues.`]
          : [],
    },
    async stop() {
      if (worker.offlineAt !== null) return;
      const reason = obstacle();
      if (reason) throw new HivetopError(`it was not stopped: ${reason}`);
      await mailbox.tell(worker.node, 'shutdown');
    },
  };
  if (whyNotQuiet) return steps;
  return {
    ...steps,
    ...(!worker.hasOwnName && { quietsByName: true }),
    async quiet(signal) {
      if (!worker.hasHeartbeats) survey.keepUpFor(2 * timeoutMs);
      if (suspensions.isOwnQuiet(worker) || worker.offlineAt !== null) return;
      await survey.run();
      const reason = obstacle();
      if (reason && !isQuiet()) throw new HivetopError(`it was not quieted: ${reason}`);
      // A solo pool answers only between its tasks.
      if (!reason) await quiet(remote, worker, signal, Number.POSITIVE_INFINITY);
    },
    unquiet: (signal) => unquiet(remote, worker, signal),
  };
}
