import { unique } from '../../../collections.ts';
import { HivetopError } from '../../../errors.ts';
import { isRefusal, type PlannedWrite, type Refusal } from '../../../model/write.ts';
import { maxWorkers, type WorkerStatus } from '../../../protocols/pool/protocol.ts';
import { formatCount, plural } from '../../../text/format.ts';
import { waitFor } from '../../kit/wait-for.ts';
import { command, type PoolChannel, poolLabel } from './channel.ts';
import { type PoolService, poolServices, refusalOf } from './pool-services.ts';
import { describeStop, step } from './restart.ts';

const effectMs = 60_000;

/** Shares `total` out, adding to the smallest and taking from the largest, so that no pool moves the other way. */
export function spread(counts: readonly number[], total: number): number[] {
  const shares = [...counts];
  for (let gap = total - counts.reduce((sum, count) => sum + count, 0); gap !== 0; gap -= Math.sign(gap)) {
    const extreme = gap > 0 ? Math.min(...shares) : Math.max(...shares);
    shares[shares.indexOf(extreme)] = extreme + Math.sign(gap);
  }
  return shares;
}

/** Watches some pools' parts of a service until `waitingFor` names nothing more for any of them. */
async function awaitEffect<Before extends PoolService>(
  channel: PoolChannel,
  parts: readonly Before[],
  waitingFor: (before: Before, now: PoolService) => string | null,
  ...[signal, progress]: Parameters<PlannedWrite['apply']>
): Promise<void> {
  let note: string | null | undefined;
  const hasSettled = async (): Promise<boolean> => {
    const present = poolServices(await channel.read(), parts[0]?.service.name);
    const notes = parts.map((before) => {
      const now = present.find(({ received }) => received.status.id === before.received.status.id);
      if (!now) throw new HivetopError(`${poolLabel(before.received.status)} has gone`);
      return waitingFor(before, now);
    });
    const told = note;
    note = notes.find(Boolean);
    if (note && note !== told) progress(note);
    return !note;
  };
  if (await waitFor(hasSettled, { timeoutMs: effectMs, everyMs: 200, signal })) return;
  throw new HivetopError(`still ${note} after ${effectMs / 1000} s; the pool goes on waiting`);
}

/** A pool's part of a service as it was, and how many workers it is to have. */
type Move = PoolService & { readonly share: number };

function describeMove({ received, keeping: { count, signal }, share }: Move): string {
  const label = poolLabel(received.status);
  if (share === count) return `${label} stays at ${plural(share, 'worker')}`;
  const how = share > count ? `start ${share - count}` : `stop ${count - share} with ${signal}, and wait for that`;
  return `${label} goes from ${count} to ${plural(share, 'worker')}: ${how}`;
}

function waitingForMove(before: Move, { received, service, keeping }: PoolService): string | null {
  if (keeping.count !== before.share) throw new HivetopError(`someone else has scaled ${service.name} meanwhile`);
  const counted = service.workers.filter(({ surplus }) => !surplus);
  const crash = keeping.crashes.findLast(
    ({ at }) => before.share > before.keeping.count && at > before.received.status.time,
  );
  const failure = counted.find(({ state }) => state === 'failed') ?? crash;
  if (failure)
    throw new HivetopError(`a worker of ${service.name} does not stay up (${failure.reason}); the pool keeps trying`);

  const cut = keeping.exits?.find(({ at, asked, heldJobs }) => asked && heldJobs && at > before.received.status.time);
  if (cut) throw new HivetopError(`a job was cut: a worker of ${service.name} left while it held one (${cut.reason})`);

  const earlier = new Map(before.service.workers.map((worker) => [worker.id, worker]));
  const leaving = service.workers.find(({ id, state }) => state === 'draining' && !earlier.get(id)?.surplus);
  if (leaving) return `waiting for worker ${leaving.pid} to leave (${leaving.reason})`;
  const settled = counted.filter(
    ({ id, state, startedAt }) =>
      earlier.has(id) || (state !== 'starting' && received.status.time - (startedAt ?? 0) >= keeping.settleMs),
  );
  return settled.length < before.share
    ? `waiting for ${plural(before.share - settled.length, 'new worker')} to settle`
    : null;
}

export async function planScale(channel: PoolChannel, name: string, count: number): Promise<PlannedWrite | Refusal> {
  const parts = poolServices(await channel.read(), name);
  if (parts.length === 0) return { refusal: `no pool runs ${name} any more` };
  const refusal = parts.map(refusalOf).find(Boolean);
  if (refusal) return refusal;
  if (count > maxWorkers * parts.length) {
    return { refusal: `a pool runs at most ${formatCount(maxWorkers)} workers of one service` };
  }

  const counts = parts.map(({ keeping }) => keeping.count);
  const shares = spread(counts, count);
  const moves = parts.map((part, index): Move => ({ ...part, share: shares[index] ?? 0 }));
  const leaving = moves.flatMap(({ received, service, keeping, share }) =>
    // A pool gives up its empty slots first, then its newest.
    service.workers
      .filter(({ surplus, pid }) => !surplus && pid)
      .slice(share)
      .map((worker) => ({ id: `${received.status.id}/${worker.id}`, effect: describeStop(worker, keeping) })),
  );
  const refused = leaving.map(({ effect }) => effect).find(isRefusal);
  if (refused) return refused;
  const effects = leaving.flatMap(({ effect }) => (isRefusal(effect) ? [] : effect));
  const drains = (['no', 'unknown', 'yes'] as const).find((kind) => effects.some((effect) => effect.drains === kind));
  return {
    effects: moves.map(describeMove),
    warnings: unique(effects.flatMap(({ warnings = [] }) => warnings)),
    stops: drains && { workerIds: leaving.map(({ id }) => id), drains },
    async apply(signal, progress) {
      await Promise.all(
        moves.map(({ received, share }) =>
          command(channel, received.status.id, { action: 'scale', service: name, count: share }, signal),
        ),
      );
      await awaitEffect(channel, moves, waitingForMove, signal, progress);
      return `${name} now has ${plural(count, 'worker')}`;
    },
  };
}

/** For a worker that will not leave. */
export function planKill(channel: PoolChannel, part: PoolService, worker: WorkerStatus): PlannedWrite | Refusal {
  if (worker.pid === null) return { refusal: 'it has no process' };
  return {
    effects: [
      `send KILL to worker ${worker.pid} and the processes it started`,
      ...(worker.state === 'draining' ? [] : ['its pool starts a new one']),
    ],
    downtime: 'a job that it has in hand is lost',
    async apply(signal, progress) {
      await step(channel, part, worker, 'kill')(signal);
      const waitingFor = (_: PoolService, { service }: PoolService): string | null =>
        service.workers.some(({ id, pid }) => id === worker.id && pid) ? 'waiting for it to end' : null;
      await awaitEffect(channel, [part], waitingFor, signal, progress);
      return `worker ${worker.pid} has ended`;
    },
  };
}
