import type { WorkerObservation } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatDuration } from '../../../text/format.ts';
import { countWorkers, hostOf, type Master, type Process, processId, type Supervisor } from './roster.ts';

type Condition = Pick<WorkerObservation, 'state' | 'reason'>;

export const masterService = 'horizon';

function conditionOf({ isSilent, isPaused, seenAt }: Process): Condition | null {
  if (isSilent) return { state: 'stuck', reason: `no heartbeat for ${formatDuration(Date.now() - seenAt)}` };
  return isPaused ? { state: 'draining', reason: 'paused' } : null;
}

const phases: Readonly<Record<Supervisor['phase'], Condition>> = {
  beating: { state: 'running' },
  leaving: { state: 'draining', reason: 'it takes no new job, and exits after the last' },
  unseen: { state: 'starting', reason: 'no heartbeat: it is starting, or finishing its last jobs' },
};

export function observeMaster(master: Master, service: string): WorkerObservation {
  const { name, pid, seenAt, environment, supervisors } = master;
  const idle: Condition = { state: 'starting', reason: `it runs no supervisor in environment ${environment}` };
  return {
    id: name,
    service,
    host: hostOf(name),
    pool: null,
    pid,
    startedAt: null,
    ...(conditionOf(master) ?? (supervisors.length > 0 ? { state: 'running' } : idle)),
    seenAt,
    isManager: true,
    metrics: {},
    facts: { Master: cleanName(name), ...(environment && { Environment: environment }) },
  };
}

export function observeSupervisor(
  supervisor: Supervisor,
  service: string,
  queues: readonly string[],
): WorkerObservation {
  const { name, master, pid, seenAt, phase, pools, options } = supervisor;
  const { balance, maxProcesses, maxTries, timeoutSec } = options;
  return {
    id: processId(supervisor),
    label: cleanName(name),
    parentId: master,
    service,
    host: hostOf(master),
    pool: null,
    pid,
    startedAt: null,
    ...(conditionOf(supervisor) ?? phases[phase]),
    seenAt,
    workerCount: countWorkers(supervisor),
    metrics: {},
    queues,
    facts: {
      Supervisor: cleanName(name),
      ...(phase === 'beating' && {
        Workers: cleanName(pools.map((pool) => `${pool.queues.join(',')}: ${pool.count}`).join('; ')),
        Balance: `${balance ?? 'off'}, up to ${maxProcesses} workers`,
        Tries: maxTries ? String(maxTries) : 'no limit',
        Timeout: formatDuration(timeoutSec * 1000),
      }),
    },
  };
}
