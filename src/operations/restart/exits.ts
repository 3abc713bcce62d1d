import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerPart } from '../../fleet/snapshot.ts';
import type { WorkerExit } from '../../model/observation.ts';

/** The latest exits in a worker's service. Undefined where its system does not see how workers end. */
export function exitsAround(fleet: WholeFleet, { origin, worker }: WorkerPart): readonly WorkerExit[] | undefined {
  const { services } = fleet.origins.find(({ key }) => key === origin.key)?.observation ?? {};
  return services?.find(({ name }) => name === worker.service)?.exits;
}

export function exitOf(fleet: WholeFleet, part: WorkerPart): WorkerExit | undefined {
  return exitsAround(fleet, part)?.findLast(({ workerId }) => workerId === part.worker.id);
}
