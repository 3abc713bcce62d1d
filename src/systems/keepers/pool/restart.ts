import type { RestartSteps } from '../../../model/controls.ts';
import {
  type StopKind,
  type SupervisionSpec,
  slotOf,
  type WorkerStatus,
  type WorkerVerb,
} from '../../../protocols/pool/protocol.ts';
import { formatDuration } from '../../../text/format.ts';
import type { PoolService } from './branches.ts';
import { command, type PoolChannel } from './channel.ts';

/** What stopping such a worker means for its job. */
export function describeStop(
  kind: StopKind | undefined,
  { signal, killAfterMs }: SupervisionSpec,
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
export function step(
  channel: PoolChannel,
  { heard, service }: PoolService,
  worker: WorkerStatus,
  action: WorkerVerb,
): RestartSteps['stop'] {
  return async (signal) => {
    await command(channel, heard.status.id, { action, service: service.name, worker: worker.id }, signal);
  };
}

export function restartSteps(channel: PoolChannel, branch: PoolService, worker: WorkerStatus): RestartSteps {
  const { heard, service, keeping } = branch;
  const slot = `${heard.status.id}/${slotOf(worker.id)}`;
  const ask = (action: WorkerVerb): RestartSteps['stop'] => step(channel, branch, worker, action);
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
