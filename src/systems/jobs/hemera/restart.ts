import { HivetopError } from '../../../errors.ts';
import type { RestartSteps } from '../../../model/controls.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import type { Refusal } from '../../../model/write.ts';
import { orphanWarning } from './actions.ts';
import { allForks, type Family, type Place } from './family.ts';
import { type Forks, killRefusal, type Replaced, type Started } from './forks.ts';
import { serverOf } from './instances.ts';

/** `home` is set for a stand-in: the parents that had no room for it. */
type Replacement = Started & { readonly home?: ReadonlySet<string> };

/** By the id of the instance that each replaces. */
export type Replacements = Map<string, Replacement>;

const unclear = 'the replies of the plugin do not show which fork this is; use scale, or worker kill --pid';
const isLeftover = 'an interrupted restart left it over, and it goes with the fork that it was to replace';
const notAFork = 'the controlplane plugin did not fork it, and cannot stop it; restart it where it was started';

/** The fork's pid, if it can be killed without the risk of hitting a process on another host. */
function pidToKill(forks: Forks, family: Family, { id, service }: Replaced): number {
  const forkRole = forks.forkRoles(family).get(id);
  if (forkRole?.role !== 'fork') throw new HivetopError(forkRole?.role === 'parent' ? notAFork : unclear);
  const refusal = killRefusal(service, family, forkRole.pid);
  if (refusal) throw new HivetopError(refusal.refusal);
  return forkRole.pid;
}

function mayHaveReconnected(family: Family, { id, pid }: WorkerObservation): boolean {
  const sameServer = family.instances.some((instance) => serverOf(instance.id) === serverOf(id));
  return !sameServer || (pid !== null && allForks(family).includes(pid));
}

/**
 * A fork of a fork is beyond the plugin's reach once that one is restarted, so the replacement has to come
 * from a parent. Where those have reached their limit, another fork lends a stand-in until there is room.
 */
async function startReplacement(forks: Forks, worker: WorkerObservation, signal: AbortSignal): Promise<Replacement> {
  const { service } = worker;
  const family = await forks.familyNow(service, signal);
  const host = family.instances.find(({ id }) => id === worker.id)?.ip;
  if (host !== undefined) pidToKill(forks, family, worker);
  else if (mayHaveReconnected(family, worker)) {
    throw new HivetopError('it lost its connection to NATS and cannot be told from the others; run the restart again');
  }
  const forkRoles = forks.forkRoles(family);
  const neighbours = family.instances.filter(({ id, ip }) => id !== worker.id && ip === (host ?? ip));
  const having = (role: string): Set<string> =>
    new Set(neighbours.map(({ id }) => id).filter((id) => forkRoles.get(id)?.role === role));

  const home = having('parent');
  const started = await forks.startUnder(worker, home, signal);
  if (started) return started;
  const standIn = await forks.startUnder(worker, having('fork'), signal);
  if (standIn) return { ...standIn, home };
  throw new HivetopError(
    'the plugin forks no more on that host (limit reached); scale down by one, then run the restart again',
  );
}

async function killIfListed(
  forks: Forks,
  service: string,
  pid: number | null | undefined,
  signal: AbortSignal,
): Promise<void> {
  if (!pid) return;
  const family = await forks.familyNow(service, signal);
  if (allForks(family).includes(pid)) await forks.killExactly(service, family, pid, signal);
}

async function stopOld(forks: Forks, worker: Replaced, signal: AbortSignal): Promise<void> {
  const family = await forks.familyNow(worker.service, signal);
  if (!family.instances.some(({ id }) => id === worker.id)) return;
  const pid = pidToKill(forks, family, worker);
  const left = await forks.kill(worker.service, family, pid, signal);
  if (!left.some(({ id }) => id === worker.id)) {
    throw new HivetopError(
      `pid ${pid} turned out to be another fork, which was replaced instead; run the restart again`,
    );
  }
}

/** A stand-in whose own parent has died cannot be killed, so it stays as the replacement. */
async function relieveStandIn(
  forks: Forks,
  service: string,
  replacement: Replacement | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { id = '', home, pid } = replacement ?? {};
  if (!home || !pid || !allForks(await forks.familyNow(service, signal)).includes(pid)) return;
  if (await forks.startUnder({ id, service }, home, signal)) await killIfListed(forks, service, pid, signal);
}

export function restartSteps(
  forks: Forks,
  worker: WorkerObservation,
  known: Place | undefined,
  replacements: Replacements,
  leftovers: ReadonlyMap<string, string>,
): RestartSteps | Refusal {
  const { id, service } = worker;
  if (!replacements.has(id) && [...leftovers.values()].includes(id)) return { refusal: isLeftover };
  if (known?.forkRole.role === 'parent') return { refusal: notAFork };
  // A survey taken while a fork comes or goes is unclear, so a rollout under way relies on each step's own.
  if (known?.forkRole.role === 'unclear' && replacements.size === 0) return { refusal: unclear };
  return {
    order: 'start-first',
    // Forks go before the forks that started them.
    turn: -(worker.startedAt ?? 0),
    summary: 'scale up, count the new instance, then kill the old one by pid; requests in flight will be lost',
    drains: 'no',
    respawns: true,
    needsStart: true,
    warnings: known?.ownForks.length ? [orphanWarning(known.ownForks)] : [],
    settleMs: 5000,
    timeoutMs: 120_000,
    recovery: 'The old instance was not stopped. Forks write to the output of their parent, so look there',
    async start(signal) {
      replacements.delete(id);
      // Nobody saw it stay healthy, and it may be of an earlier release, so it is not taken as the replacement.
      const leftover = forks.leftovers.among(await forks.instancesOf(service)).get(id);
      if (leftover) await stopOld(forks, { id: leftover, service }, signal);
      replacements.set(id, await startReplacement(forks, worker, signal));
    },
    // When the broker restarts, every old process comes back as a new connection.
    isReplacement: (candidate) => candidate.id === replacements.get(id)?.id,
    discard: (signal) => killIfListed(forks, service, replacements.get(id)?.pid, signal),
    async stop(signal) {
      await stopOld(forks, worker, signal);
      await relieveStandIn(forks, service, replacements.get(id), signal);
    },
  };
}
