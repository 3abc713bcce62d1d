import type { RestartSteps } from '../../../model/controls.ts';
import { isRefusal, type Refusal } from '../../../model/write.ts';
import { type SupervisionSpec, slotOf, type WorkerStatus, type WorkerVerb } from '../../../protocols/pool/protocol.ts';
import { formatDuration } from '../../../text/format.ts';
import { command, type PoolChannel } from './channel.ts';
import type { PoolService } from './pool-services.ts';

/** What stopping such a worker means for its job. */
export function describeStop(
  worker: WorkerStatus,
  keeping: SupervisionSpec,
): Pick<RestartSteps, 'drains' | 'warnings'> | Refusal {
  const { signal = keeping.signal, onStop, stopRefusal, childPids = [] } = worker;
  if (stopRefusal) return { refusal: stopRefusal };
  const { killAfterMs } = keeping;
  const killing =
    killAfterMs === null ? [] : [`its pool kills a worker that has not left after ${formatDuration(killAfterMs)}`];
  // A pool that gives no exits also signals only its own process, whatever that wraps.
  const mayMissWorker = keeping.exits === undefined && childPids.length > 0 && onStop === 'handles';
  if (onStop === 'dies') {
    const advice = 'give it one, or give `hivetop run` an --idle pattern that it prints straight to the pool';
    return { drains: 'no', warnings: [`it has no handler for ${signal}, so it would die in mid-job; ${advice}`] };
  }
  if (onStop === 'ignores') {
    return { drains: 'unknown', warnings: [`it ignores ${signal}, and stays for as long as it does`, ...killing] };
  }
  return {
    drains: onStop === undefined || onStop === 'unknown' || mayMissWorker ? 'unknown' : 'yes',
    warnings: killing,
  };
}

/** Asks for one step on one worker. */
export function step(
  channel: PoolChannel,
  { received, service }: PoolService,
  worker: WorkerStatus,
  action: WorkerVerb,
): RestartSteps['stop'] {
  return async (signal) => {
    await command(channel, received.status.id, { action, service: service.name, worker: worker.id }, signal);
  };
}

export function restartSteps(channel: PoolChannel, part: PoolService, worker: WorkerStatus): RestartSteps | Refusal {
  const { received, service, keeping } = part;
  const slot = `${received.status.id}/${slotOf(worker.id)}`;
  const ask = (action: WorkerVerb): RestartSteps['stop'] => step(channel, part, worker, action);
  const common = {
    respawns: true,
    settleMs: keeping.settleMs,
    recovery: `see why with \`hivetop logs -s ${service.name}\`, fix the deploy, and restart again`,
    stop: ask('stop'),
    isReplacement: ({ id }: { readonly id: string }): boolean => id.startsWith(slot),
  };
  if (worker.state === 'failed') {
    return { ...common, order: 'stop-first', summary: 'start it now', drains: 'yes', start: ask('replace') };
  }
  const effect = describeStop(worker, keeping);
  if (isRefusal(effect)) return effect;
  const { signal = keeping.signal } = worker;
  const stopping = worker.onStop === 'idle' ? `send ${signal} at its idle line, between jobs` : `send ${signal}`;
  const draining = { ...common, ...effect, kill: ask('kill') };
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
