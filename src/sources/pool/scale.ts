import { unique } from '../../collections.ts';
import { HivetopError } from '../../errors.ts';
import { maxWorkers, type WorkerStatus } from '../../pool/protocol.ts';
import { formatCount, plural } from '../../text/format.ts';
import { sleep } from '../../time.ts';
import type { Change, Refusal } from '../system.ts';
import { command, type PoolChannel, poolLabel } from './channel.ts';
import { type Branch, branchesOf, describeStop, refusalOf, step } from './restart.ts';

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

/** Watches the workers of some branches until `waitingFor` names nothing more. */
async function awaitEffect(
  channel: PoolChannel,
  branches: readonly Branch[],
  waitingFor: (workers: readonly WorkerStatus[], now: Branch, index: number) => string | null,
  ...[signal, progress]: Parameters<Change['apply']>
): Promise<void> {
  const deadline = performance.now() + effectMs;
  for (let told = ''; ; await sleep(200, signal)) {
    signal.throwIfAborted();
    const pools = await channel.read();
    const notes = branches.map(({ heard, service }, index) => {
      const [now] = branchesOf(
        pools.filter(({ status }) => status.id === heard.status.id),
        service.name,
      );
      if (!now) throw new HivetopError(`${poolLabel(heard.status)} has gone`);
      return waitingFor(now.service.workers, now, index);
    });
    const note = notes.find(Boolean);
    if (!note) return;
    if (performance.now() > deadline)
      throw new HivetopError(`still ${note} after ${effectMs / 1000} s; the pool goes on waiting`);
    if (note !== told) progress(note);
    told = note;
  }
}

export async function planScale(channel: PoolChannel, name: string, count: number): Promise<Change | Refusal> {
  const all = branchesOf(await channel.read(), name);
  if (all.length === 0) return { refusal: `no pool runs ${name} any more` };
  const refusal = all.map(refusalOf).find(Boolean);
  if (refusal) return refusal;
  if (count > maxWorkers * all.length)
    return { refusal: `a pool runs at most ${formatCount(maxWorkers)} workers of one service` };

  const shares = spread(
    all.map(({ keeping }) => keeping.count),
    count,
  );
  const moves = all.map((branch, index) => ({ ...branch, share: shares[index] ?? 0 }));
  const stops = moves
    .filter(({ keeping, share }) => share < keeping.count)
    .flatMap(({ service, keeping }) =>
      service.workers
        .filter(({ pid, state }) => pid && state !== 'draining')
        .map(({ onStop }) => describeStop(onStop, keeping)),
    );
  const lossy = stops.find(({ drains }) => drains === 'no');
  const emptied = count === 0 && stops.length > 0 ? `${name} would be left with no worker` : undefined;
  return {
    effects: moves.map(({ heard, keeping, share }) => {
      const change = share - keeping.count;
      const how =
        change > 0
          ? `start ${formatCount(change)}`
          : `stop ${formatCount(-change)} with ${keeping.signal}, and wait for that`;
      return `${poolLabel(heard.status)}: ${change === 0 ? `stays at ${plural(share, 'worker')}` : `${keeping.count} to ${plural(share, 'worker')}: ${how}`}`;
    }),
    warnings: unique(stops.flatMap(({ drains, warnings = [] }) => (drains === 'no' ? [] : warnings))),
    downtime: lossy?.warnings?.[0] ?? emptied,
    async apply(signal, progress) {
      await Promise.all(
        moves.map(({ heard, share }) =>
          command(channel, heard.status.id, { action: 'scale', service: name, count: share }, signal),
        ),
      );
      const waitingFor = (workers: readonly WorkerStatus[], now: Branch, index: number): string | null => {
        const { service, share, heard } = moves[index] as (typeof moves)[number];
        const failed = workers.find(({ state }) => state === 'failed');
        const crash = now.keeping.crashes.findLast(({ at }) => at > heard.status.time) ?? failed;
        if (crash && share > (all[index]?.keeping.count ?? 0)) {
          throw new HivetopError(`a worker of ${name} does not stay up (${crash.reason}); the pool keeps trying`);
        }
        if (now.keeping.count !== share) throw new HivetopError(`someone else has scaled ${name} meanwhile`);
        const leaving = workers.find(({ state }) => state === 'draining');
        if (leaving) return `waiting for worker ${leaving.pid} to leave (${leaving.reason})`;
        const young = workers.filter(
          ({ id, state, startedAt }) =>
            !service.workers.some((old) => old.id === id) &&
            (state === 'starting' || now.heard.status.time - (startedAt ?? 0) < now.keeping.settleMs),
        );
        return young.length > 0 ? `waiting for ${plural(young.length, 'new worker')} to settle` : null;
      };
      await awaitEffect(channel, moves, waitingFor, signal, progress);
      return `${name} now has ${plural(count, 'worker')}`;
    },
  };
}

/** For a worker that will not leave. */
export function planKill(channel: PoolChannel, branch: Branch, worker: WorkerStatus): Change | Refusal {
  if (worker.pid === null) return { refusal: 'it has no process' };
  return {
    effects: [
      `send KILL to worker ${worker.pid} and the processes it started`,
      ...(worker.state === 'draining' ? [] : ['its pool starts a new one']),
    ],
    downtime: 'a job that it has in hand is lost',
    async apply(signal, progress) {
      await step(channel, branch, worker, 'kill')(signal);
      const waitingFor = (workers: readonly WorkerStatus[]): string | null =>
        workers.some(({ id, pid }) => id === worker.id && pid) ? 'waiting for it to end' : null;
      await awaitEffect(channel, [branch], waitingFor, signal, progress);
      return `worker ${worker.pid} has ended`;
    },
  };
}
