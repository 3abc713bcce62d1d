import type { Controls, WorkerAction } from '../../../model/controls.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import type { Refusal } from '../../../model/write.ts';
import { redisLeases } from '../../../transports/redis/leases.ts';
import { isMaster } from './commands.ts';
import type { Installation } from './installation.ts';
import { jobControls } from './jobs/controls.ts';
import { planPause } from './pausing.ts';
import { findTimedJobs, restartMaster, restartSupervisor, type TimedJob } from './restart.ts';
import type { Master, Supervisor } from './roster.ts';
import { supervisorId } from './workers.ts';

export function controlsOf(installation: Installation): Controls {
  const { space, roster } = installation;
  let timed: ReadonlyMap<string, TimedJob> = new Map();

  function withProcess<T>({ id }: WorkerObservation, plan: (target: Master | Supervisor) => T): T | Refusal {
    const target =
      roster.masters.find(({ name }) => name === id) ?? roster.supervisors.find((one) => supervisorId(one) === id);
    return target ? plan(target) : { refusal: 'it is no longer registered in Redis' };
  }

  const pause =
    (pauses: boolean): WorkerAction =>
    async (worker) =>
      withProcess(worker, (target) => planPause(installation, [target], pauses));

  return {
    async prepare() {
      timed = await findTimedJobs(installation);
    },
    restart: (worker) =>
      withProcess(worker, (target) =>
        isMaster(target) ? restartMaster(installation, target, timed) : restartSupervisor(installation, target, timed),
      ),
    leases: redisLeases(space.client, space.key('hivetop:restart:')),
    workerActions: { quiet: pause(true), resume: pause(false) },
    jobs: jobControls(installation),
  };
}
