import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerPart } from '../../fleet/snapshot.ts';
import type { WorkerExit } from '../../model/observation.ts';

/** The latest exits in a worker's service. Undefined where its system does not see how workers end. */
export function exitsAround(fleet: WholeFleet, { origin, worker }: WorkerPart): readonly WorkerExit[] | undefined {
  const service = fleet.services.find(({ names, exits }) => names.includes(worker.service) && exits[origin.key]);
  return service?.exits[origin.key];
}

export function exitOf(fleet: WholeFleet, part: WorkerPart): WorkerExit | undefined {
  return exitsAround(fleet, part)?.findLast(({ workerId }) => workerId === part.worker.id);
}
