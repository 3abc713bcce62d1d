import type { Controls, WorkerAction } from '../../../model/controls.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import type { Refusal } from '../../../model/write.ts';
import { redisLeases } from '../../../transports/redis/leases.ts';
import type { Installation } from './installation.ts';
import { jobControls } from './jobs/controls.ts';
import { planPause } from './pausing.ts';
import { readTimeouts, restartMaster, restartSupervisor } from './restart.ts';
import { isMaster, type Process } from './roster.ts';

export function controlsOf(installation: Installation): Controls {
  const { space, roster } = installation;
  let timeoutsSec: ReadonlyMap<string, number> = new Map();

  function withProcess<T>({ id }: WorkerObservation, plan: (target: Process) => T): T | Refusal {
    const target = roster.find(id);
    return target ? plan(target) : { refusal: 'it is no longer registered in Redis' };
  }

  const pause =
    (pauses: boolean): WorkerAction =>
    async (worker) =>
      withProcess(worker, (target) => planPause(installation, [target], pauses));

  return {
    async prepare() {
      timeoutsSec = await readTimeouts(installation);
    },
    restart: (worker) =>
      withProcess(worker, (target) =>
        isMaster(target)
          ? restartMaster(installation, target, timeoutsSec)
          : restartSupervisor(installation, target, timeoutsSec),
      ),
    leases: redisLeases(space.client, space.key('hivetop:restart:')),
    workerActions: { quiet: pause(true), resume: pause(false) },
    jobs: jobControls(installation),
  };
}
