import type { RestartSteps } from '../../../model/controls.ts';
import type { Refusal } from '../../../model/write.ts';
import { parsePayload } from '../../../protocols/laravel/payload.ts';
import { formatDuration } from '../../../text/format.ts';
import { readMembers, toText } from '../../kit/redis-members.ts';
import { sendCommand } from './commands.ts';
import type { Installation } from './installation.ts';
import { hostOf, type Master, type Supervisor } from './roster.ts';

/** So many of the running jobs of a queue, and of those next in turn, are looked at before a restart. */
const jobsLookedAt = 200;

/** A job that has a time limit of its own. */
export type TimedJob = { readonly name: string; readonly timeoutSec: number };

const common = { order: 'stop-first', drains: 'yes', settleMs: 5000 } as const;

function longestTimeoutSec(supervisors: readonly Supervisor[]): number {
  return Math.max(0, ...supervisors.map(({ phase, options }) => (phase === 'unseen' ? 0 : options.timeoutSec)));
}

function describeStop(supervisors: readonly Supervisor[], jobs: readonly TimedJob[]): RestartSteps['whenStopped'] {
  const drainMs = 1000 * Math.max(longestTimeoutSec(supervisors), ...jobs.map(({ timeoutSec }) => timeoutSec));
  const limit = drainMs > 0 ? `, which may run for ${formatDuration(drainMs)}` : '';
  return {
    gap: `its workers take no job from the stop until about 5s after the last one in hand has ended${limit}`,
    drainMs,
    warnings: supervisors.some(({ isPaused }) => isPaused)
      ? ['a pause ends with the restart: the new workers take jobs']
      : [],
  };
}

/** For each queue, the job with the longest limit of its own among those that run now or next. */
export async function findTimedJobs({ space, laravel }: Installation): Promise<Map<string, TimedJob>> {
  const longest = new Map<string, TimedJob>();
  const look = async (queue: string, key: string, type: 'list' | 'zset'): Promise<void> => {
    let read = 0;
    for await (const page of readMembers(space.link, { key, type }, { wanted: jobsLookedAt })) {
      for (const { bytes } of page.members) {
        const { name = '', timeoutSec } = parsePayload(toText(bytes)) ?? {};
        if (timeoutSec && timeoutSec > (longest.get(queue)?.timeoutSec ?? 0)) longest.set(queue, { name, timeoutSec });
      }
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

/** A supervisor waits for its jobs however long they take. Its master starts it again unless it exits with 0. */
export function restartSupervisor(
  { space, roster }: Installation,
  supervisor: Supervisor,
  timed: ReadonlyMap<string, TimedJob>,
): RestartSteps | Refusal {
  const { name, pid, phase, isSilent, queues } = supervisor;
  const master = roster.masters.find((one) => one.name === supervisor.master);
  if (phase === 'unseen' || isSilent) return { refusal: 'it has no heartbeat, so it takes no command' };
  if (!master || master.isSilent) return { refusal: 'its master has gone, so nothing would start it again' };
  if (master.isPaused) return { refusal: 'its master is paused, and would not start it again; resume that first' };
  return {
    ...common,
    summary:
      'ask the supervisor to finish its jobs and exit; its master starts a new one, with the config and folder that the master has',
    respawns: true,
    whenStopped: describeStop(
      [supervisor],
      queues.flatMap((queue) => timed.get(queue) ?? []),
    ),
    recovery: `see the output of php artisan horizon on ${hostOf(master.name)}; its master keeps trying to start it`,
    async stop() {
      const latest = await roster.readSupervisor(name);
      if (latest?.pid === pid) await sendCommand(space, latest, 'Terminate', { status: 1 });
    },
    isReplacement: (candidate) => candidate.pid !== null && candidate.id.startsWith(`${name} `),
  };
}

/** A master waits for its supervisors no longer than the longest `timeout` that any has, and then kills them. */
export function restartMaster(
  { space, roster }: Installation,
  master: Master,
  timed: ReadonlyMap<string, TimedJob>,
): RestartSteps | Refusal {
  if (master.isSilent) return { refusal: 'it has no heartbeat, so it takes no command' };
  const host = hostOf(master.name);
  const supervisors = roster.supervisorsOf(master);
  const jobs = supervisors.flatMap(({ queues }) => queues.flatMap((queue) => timed.get(queue) ?? []));
  const waitSec = longestTimeoutSec(roster.supervisors);
  const outlasting = jobs.find(({ timeoutSec }) => timeoutSec > waitSec);
  const cutsJobs =
    outlasting &&
    `${outlasting.name} may run for ${formatDuration(outlasting.timeoutSec * 1000)}, and a master waits only ${formatDuration(waitSec * 1000)} for its workers; raise the supervisor's timeout, or restart the supervisors, which wait for every job`;
  return {
    ...common,
    summary: 'ask the master to finish its jobs and exit, with its supervisors',
    respawns: false,
    whenStopped: { ...describeStop(supervisors, jobs), cutsJobs },
    recovery: `Horizon does not start itself again: look at what runs php artisan horizon on ${host}, and at its log there`,
    stop: () => sendCommand(space, master, 'Terminate', { status: 0 }),
    isReplacement: (candidate) => candidate.isManager === true && candidate.host === host,
  };
}
