import { unique } from '../../../collections.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import { formatDuration, formatList } from '../../../text/format.ts';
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

/** Redis does not tell a pause that was meant from one that a killed restart has left. */
export function describePause(supervisors: readonly Supervisor[], masters: readonly Master[]): string | undefined {
  const paused = supervisors.filter(({ isPaused }) => isPaused);
  if (paused.length === 0) return undefined;
  const list = (names: readonly string[]): string => formatList(unique(names), 3);
  const isWhole = paused.every(({ master }) => masters.some(({ name, isPaused }) => name === master && isPaused));
  const what = isWhole ? 'Horizon' : `supervisor ${list(paused.map(({ service }) => cleanName(service)))}`;
  const hosts = list(paused.map(({ master }) => hostOf(master) ?? 'its host'));
  return `${what} is paused on ${hosts}; resume it, or run again a restart that was cut short`;
}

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
