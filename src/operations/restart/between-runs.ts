import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerPart } from '../../fleet/snapshot.ts';
import type { Session } from '../../session.ts';
import { waitFor } from '../../systems/kit/wait-for.ts';
import { exitOf } from './exits.ts';

/** How long a keeper is given to start a worker again that has exited by itself. */
const comeBackMs = 5000;

function hasJustExited(fleet: WholeFleet, part: WorkerPart): boolean {
  const exit = exitOf(fleet, part);
  return exit !== undefined && !exit.asked && Date.now() - exit.at < comeBackMs;
}

/** A worker with a limit on its jobs reads as stopped between two runs, and a plan made then would leave it out. */
export async function awaitNextRuns(session: Session, services: ReadonlySet<string>): Promise<void> {
  const areAllBack = (): boolean => {
    const fleet = session.fleet.whole();
    const isAnyAway = fleet.workers.some(
      ({ service, state, parts }) =>
        state === 'stopped' && services.has(service) && parts.some((part) => hasJustExited(fleet, part)),
    );
    if (isAnyAway) session.hurry();
    return !isAnyAway;
  };
  await waitFor(areAllBack, { timeoutMs: comeBackMs, everyMs: 250 });
}
