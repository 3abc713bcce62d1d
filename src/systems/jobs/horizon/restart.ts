import type { RestartSteps } from '../../../model/controls.ts';
import { hostKey } from '../../../model/identity.ts';
import type { Refusal } from '../../../model/write.ts';
import { parsePayload } from '../../../protocols/laravel/payload.ts';
import { formatDuration } from '../../../text/format.ts';
import { readMembers, toText } from '../../kit/redis-members.ts';
import { waitFor } from '../../kit/wait-for.ts';
import { type Command, type CommandOptions, sendCommand } from './commands.ts';
import type { Installation } from './installation.ts';
import { hostOf, type Master, type Process, processId, type Supervisor } from './roster.ts';

/** So many of the running jobs of a queue, and of those next in turn, are looked at before a restart. */
const jobsLookedAt = 200;

/** By queue, the longest time limit that one of its jobs has of its own. */
type Timeouts = ReadonlyMap<string, number>;

/** Looks at the jobs that run now or next. */
export async function readTimeouts({ space, laravel }: Installation): Promise<Timeouts> {
  const longest = new Map<string, number>();
  const look = async (queue: string, key: string, type: 'list' | 'zset'): Promise<void> => {
    let read = 0;
    for await (const page of readMembers(space.link, { key, type }, { wanted: jobsLookedAt })) {
      const limits = page.members.map(({ bytes }) => parsePayload(toText(bytes))?.timeoutSec ?? 0);
      longest.set(queue, Math.max(longest.get(queue) ?? 0, ...limits));
      read += page.read;
      if (read >= jobsLookedAt) return;
    }
  };
  await Promise.all(
    [...laravel.rows].flatMap(([queue, { id, active, waiting }]) => [
      active && look(queue, `${id}:reserved`, 'zset'),
      waiting && look(queue, id, 'list'),
    ]),
  );
  return longest;
}

function describeStop(
  { roster, laravel }: Installation,
  target: Process,
  timeoutsSec: Timeouts,
): RestartSteps['whenStopped'] {
  const supervisors = roster.supervisorsOf(target);
  const limitsSec = supervisors.flatMap(({ options, queues }) => [
    options.timeoutSec,
    ...queues.map((queue) => timeoutsSec.get(queue) ?? 0),
  ]);
  const drainMs = 1000 * Math.max(0, ...limitsSec);
  const limit = drainMs > 0 ? `, which may run for ${formatDuration(drainMs)}` : '';
  const warnings = [
    supervisors.some(({ isPaused }) => isPaused) && 'a pause ends with the restart: the new workers take jobs',
    laravel.prefix === null &&
      !laravel.areAllEmpty &&
      "its queues are not in this database, so only Horizon waits for the jobs in hand, and no longer than its supervisors' timeout",
  ];
  return {
    gap: `its workers take no job from the stop until about 5s after the last one in hand has ended${limit}`,
    drainMs,
    warnings: warnings.filter((warning) => warning !== false),
  };
}

/**
 * Horizon's own stop can cut a job: a master waits no longer than the longest `timeout` of a supervisor, and before
 * 5.24.5 a supervisor does not wait for the workers that its balancer has let go. So either is paused first, and
 * stopped once its jobs have ended.
 */
function commonSteps(
  installation: Installation,
  target: Process,
  timeoutsSec: Timeouts,
  exitStatus: number,
): Omit<RestartSteps, 'summary' | 'respawns' | 'recovery'> {
  const { space, roster, drains } = installation;
  // A supervisor's successor would take a command that was meant for it.
  const send = async (...command: [Command, CommandOptions?]): Promise<void> => {
    if (await roster.reread(target)) await sendCommand(space, target, ...command);
  };
  return {
    order: 'stop-first',
    drains: 'yes',
    settleMs: 5000,
    whenStopped: describeStop(installation, target, timeoutsSec),
    async quiet(signal) {
      const isShown = drains.begin(target);
      await send('Pause');
      await waitFor(isShown, { signal });
    },
    async unquiet() {
      if (drains.end(processId(target))) await send('ContinueWorking');
    },
    stop: () => send('Terminate', { status: exitStatus }),
  };
}

export function restartSupervisor(
  installation: Installation,
  supervisor: Supervisor,
  timeoutsSec: Timeouts,
): RestartSteps | Refusal {
  const { name, phase, isSilent } = supervisor;
  const master = installation.roster.masters.find((one) => one.name === supervisor.master);
  if (phase === 'unseen' || isSilent) return { refusal: 'it has no heartbeat, so it takes no command' };
  if (!master || master.isSilent) return { refusal: 'its master has gone, so nothing would start it again' };
  if (master.isPaused) return { refusal: 'its master is paused, and would not start it again; resume that first' };
  return {
    // Its master starts it again unless it exits with 0.
    ...commonSteps(installation, supervisor, timeoutsSec, 1),
    summary:
      'pause the supervisor, wait until its jobs are done, then ask it to exit; its master starts a new one, with the config and folder that the master has',
    respawns: true,
    recovery: `see the output of php artisan horizon on ${hostOf(master.name)}; its master keeps trying to start it`,
    isReplacement: (candidate) => candidate.pid !== null && candidate.id.startsWith(`${name} `),
  };
}

export function restartMaster(
  installation: Installation,
  master: Master,
  timeoutsSec: Timeouts,
): RestartSteps | Refusal {
  if (master.isSilent) return { refusal: 'it has no heartbeat, so it takes no command' };
  const host = hostOf(master.name);
  return {
    ...commonSteps(installation, master, timeoutsSec, 0),
    summary: 'pause the master, wait until its jobs are done, then ask it to exit with its supervisors',
    respawns: false,
    recovery: `Horizon does not start itself again: look at what runs php artisan horizon on ${host}, and at its log there`,
    isReplacement: (candidate) => candidate.isManager === true && hostKey(candidate.host ?? '') === hostKey(host ?? ''),
  };
}
