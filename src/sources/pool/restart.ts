import {
  type Keeping,
  type ServiceStatus,
  type StopKind,
  slotOf,
  type WorkerStatus,
  type WorkerVerb,
} from '../../pool/protocol.ts';
import { formatDuration } from '../../text/format.ts';
import type { Leases, Refusal, RestartSteps } from '../system.ts';
import { command, type Heard, isLate, type PoolChannel, poolLabel } from './channel.ts';

/** One service in one pool. */
export type Branch = { readonly heard: Heard; readonly service: ServiceStatus; readonly keeping: Keeping };

export function branchesOf(pools: readonly Heard[], name?: string): Branch[] {
  return pools.flatMap((heard) =>
    heard.status.services.flatMap((service) =>
      service.keeping && (name === undefined || service.name === name)
        ? [{ heard, service, keeping: service.keeping }]
        : [],
    ),
  );
}

export function refusalOf({ heard }: Branch): Refusal | null {
  const why = isLate(heard) ? 'it has stopped reporting' : heard.status.refusal;
  return why === undefined ? null : { refusal: `${poolLabel(heard.status)} takes no commands: ${why}` };
}

/** What stopping such a worker means for its job. */
export function describeStop(
  kind: StopKind | undefined,
  { signal, killAfterMs }: Keeping,
): Pick<RestartSteps, 'drains' | 'warnings'> {
  const killing =
    killAfterMs === null ? [] : [`its pool kills a worker that has not left after ${formatDuration(killAfterMs)}`];
  const advice = 'give `hivetop run` an --idle pattern to stop it between jobs';
  switch (kind) {
    case 'handles':
    case 'idle':
      return { drains: 'yes', warnings: killing };
    case 'dies':
      return { drains: 'no', warnings: [`it has no handler for ${signal}, so it would die in mid-job; ${advice}`] };
    case 'ignores':
      return { drains: 'unknown', warnings: [`it ignores ${signal}, so it will stay until it is killed`, ...killing] };
    default:
      return {
        drains: 'unknown',
        warnings: [`if it has no handler for ${signal}, it will die in mid-job; ${advice}`, ...killing],
      };
  }
}

/** Asks for one step on one worker. */
export function step(channel: PoolChannel, { heard, service }: Branch, worker: WorkerStatus, action: WorkerVerb) {
  return async (signal: AbortSignal): Promise<void> => {
    await command(channel, heard.status.id, { action, service: service.name, worker: worker.id }, signal);
  };
}

export function restartSteps(channel: PoolChannel, branch: Branch, worker: WorkerStatus): RestartSteps {
  const { heard, service, keeping } = branch;
  const slot = `${heard.status.id}/${slotOf(worker.id)}`;
  const ask = (action: WorkerVerb): ((signal: AbortSignal) => Promise<void>) => step(channel, branch, worker, action);
  const common = {
    respawns: true,
    settleMs: keeping.settleMs,
    recovery: `see why with \`hivetop logs -s ${service.name}\`, mend the deploy, and restart again`,
    stop: ask('stop'),
    isReplacement: ({ id }: { readonly id: string }): boolean => id.startsWith(slot),
  };
  if (worker.state === 'failed') {
    return { ...common, order: 'stop-first', summary: 'start it now', drains: 'yes', start: ask('replace') };
  }
  const stopping =
    worker.onStop === 'idle' ? `send ${keeping.signal} at its idle line, between jobs` : `send ${keeping.signal}`;
  const draining = { ...common, ...describeStop(worker.onStop, keeping), kill: ask('kill') };
  if (keeping.stopFirst) {
    return { ...draining, order: 'stop-first', summary: `${stopping}; once it has left, the pool starts a new one` };
  }
  return {
    ...draining,
    order: 'start-first',
    summary: `start a new one, see it stay healthy for ${formatDuration(keeping.settleMs)}, then ${stopping}`,
    start: ask('replace'),
    discard: ask('discard'),
  };
}

/** Every pool of a service holds the lease itself, so that it knows when an operator has gone. */
export function poolLeases(channel: PoolChannel): Leases {
  const ask = async (action: 'lease' | 'release', service: string, holder: string): Promise<string | null> => {
    const branches = branchesOf(await channel.read(), service).filter((branch) => !refusalOf(branch));
    const [first, ...others] = branches.map(({ heard }) => heard.status.id).sort();
    const askOne = async (id: string): Promise<string | undefined> =>
      (await command(channel, id, { action, service, holder })).heldBy;
    if (first === undefined) return null;
    // Two operators meet at the same first pool, so one of them gets it all.
    return (await askOne(first)) ?? (await Promise.all(others.map(askOne))).find(Boolean) ?? null;
  };
  return {
    take: (service, holder) => ask('lease', service, holder),
    release: async (service, holder) => void (await ask('release', service, holder)),
  };
}
