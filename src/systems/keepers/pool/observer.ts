import { groupBy } from '../../../collections.ts';
import type { Controls } from '../../../model/controls.ts';
import { processesOn } from '../../../model/identity.ts';
import type {
  Facts,
  Observation,
  ServiceObservation,
  SystemInfo,
  WorkerObservation,
} from '../../../model/observation.ts';
import { pendingOf } from '../../../model/pending.ts';
import type { Refusal } from '../../../model/write.ts';
import type { ServiceStatus, StopKind, WorkerStatus } from '../../../protocols/pool/protocol.ts';
import { formatDuration, plural } from '../../../text/format.ts';
import { RemoteClock } from '../../kit/remote-clock.ts';
import { isLate, type PoolChannel, poolLabel, type ReceivedStatus } from './channel.ts';
import { poolLeases } from './leases.ts';
import { type PoolService, poolServices, refusalOf } from './pool-services.ts';
import { restartSteps } from './restart.ts';
import { planKill, planScale } from './scale.ts';

/** By then a worker has been measured twice. */
const measuredAfterMs = 2500;

/** A service whose only pool fell silent and vanished shows as down for this long. */
const lostLifeMs = 3_600_000;

const unknown: Observation['unknown'] = {
  jobsPerSec: 'no --ok pattern is given to `hivetop run`, or no line has matched yet; or use hivetop/reporter',
  errorsPerSec: 'no --fail pattern is given to `hivetop run`, or no line has matched yet; or use hivetop/reporter',
  loadPercent: 'give `hivetop run` a --start pattern beside --ok or --idle, or use hivetop/reporter',
  notificationsPerSec: 'a pool counts only jobs',
};

const stopFacts: Readonly<Record<StopKind, string>> = {
  handles: 'handles it',
  declared: 'is declared to drain on it',
  idle: 'gets it between jobs',
  dies: 'dies at once',
  ignores: 'ignores it',
  unknown: 'not known to handle it',
};

/** Reporters stamp their process's own start, so they need no allowance for booting. */
const keeper: SystemInfo = { id: 'pools', name: 'hivetop run', role: 'keeper' };
const selfReporting: SystemInfo = { id: 'reporters', name: 'hivetop/reporter', role: 'jobs' };

function formatMs(ms: number): string {
  return `${ms < 100 ? Number(ms.toPrecision(2)) : Math.round(ms)} ms`;
}

function factsOf({ p50Ms, p95Ms, onStop, signal }: WorkerStatus, { keeping }: ServiceStatus): Facts {
  const facts: Record<string, string> = {};
  if (typeof p50Ms === 'number' && typeof p95Ms === 'number')
    facts['Job duration'] = `p50 ${formatMs(p50Ms)}, p95 ${formatMs(p95Ms)}`;
  if (keeping && onStop) facts['Stop signal'] = `${signal ?? keeping.signal}: ${stopFacts[onStop]}`;
  return facts;
}

function silenceOf({ at }: ReceivedStatus, { keeping }: ServiceStatus): string {
  return `${keeping ? 'its pool has' : 'it has'} not reported for ${formatDuration(Date.now() - at)}`;
}

function observeWorker(
  received: ReceivedStatus,
  toLocal: (received: ReceivedStatus, time: number) => number,
  service: ServiceStatus,
  worker: WorkerStatus,
): WorkerObservation {
  const { id, host, pool } = received.status;
  const { pid, startedAt, state, reason, childPids, busy } = worker;
  const { jobsPerSec, errorsPerSec, loadPercent, cpuPercent, memoryBytes } = worker;
  const isSilent = isLate(received) && pid !== null;
  return {
    id: `${id}/${worker.id}`,
    service: service.name,
    host,
    pool,
    pid,
    startedAt: startedAt === null ? null : toLocal(received, startedAt),
    identities: processesOn(host, childPids),
    bounds: worker.bounds,
    surplus: worker.surplus,
    queues: service.queues.length > 0 ? service.queues : undefined,
    state: isSilent ? 'stuck' : state,
    reason: isSilent ? silenceOf(received, service) : reason,
    seenAt: isSilent ? received.at : undefined,
    busy: isSilent ? undefined : (busy ?? undefined),
    metrics: isSilent ? {} : { jobsPerSec, errorsPerSec, loadPercent, cpuPercent, memoryBytes },
    facts: isSilent ? undefined : factsOf(worker, service),
  };
}

function observeLost({ received, service, keeping }: PoolService): ServiceObservation {
  const facts = { Pool: `${poolLabel(received.status)} fell silent without shutting down` };
  return { name: service.name, expectedWorkers: keeping.count, facts };
}

export function malformedNotice(count: number): string[] {
  const skipped = plural(count, 'pool status that is', 'pool statuses that are');
  return count > 0 ? [`Skipped ${skipped} malformed or too large.`] : [];
}

/** Turns what pools say into observations and controls, whatever carried it. */
export class PoolObserver {
  #clocks = new Map<string, RemoteClock>();
  #pools: readonly ReceivedStatus[] = [];
  /** By name, the services of pools that vanished without having shut down. */
  readonly #lost = new Map<string, PoolService>();
  readonly #controls: Controls;

  constructor(channel: PoolChannel) {
    this.#controls = {
      restart: (worker) => this.#with(worker, (part, status) => restartSteps(channel, part, status)),
      leases: poolLeases(channel),
      scale: (service, count) => planScale(channel, service, count),
      workerActions: {
        kill: async (worker) => this.#with(worker, (part, status) => planKill(channel, part, status)),
      },
    };
  }

  controls(systemId: string): Controls | undefined {
    return systemId === keeper.id ? this.#controls : undefined;
  }

  /** Each of the `notices` says that some pools were left out. */
  observe(pools: readonly ReceivedStatus[], notices: readonly string[] = []): Observation[] {
    this.#noteLost(pools);
    this.#pools = pools;
    const known = this.#clocks;
    this.#clocks = new Map(pools.map(({ status: { id } }) => [id, known.get(id) ?? new RemoteClock()]));
    for (const { status, at } of pools) this.#clocks.get(status.id)?.observe(status.time, { answeredAt: at });
    const bySystem = groupBy(pools, ({ status }) =>
      status.services.some(({ keeping }) => keeping) ? keeper : selfReporting,
    );
    if (!bySystem.has(keeper) && (this.#lost.size > 0 || (bySystem.size === 0 && notices.length > 0)))
      bySystem.set(keeper, []);
    return Array.from(bySystem, ([system, members], index) =>
      this.#observeSystem(system, members, index === 0 ? notices : []),
    );
  }

  #noteLost(pools: readonly ReceivedStatus[]): void {
    for (const part of poolServices(this.#pools.filter(isLate))) {
      if (part.keeping.count > 0) this.#lost.set(part.service.name, part);
    }
    for (const { service } of this.#lost.size > 0 ? poolServices(pools) : []) this.#lost.delete(service.name);
    for (const [name, { received }] of this.#lost) if (Date.now() - received.at > lostLifeMs) this.#lost.delete(name);
  }

  #observeSystem(system: SystemInfo, pools: readonly ReceivedStatus[], notices: readonly string[]): Observation {
    const toLocal = ({ status }: ReceivedStatus, time: number): number =>
      this.#clocks.get(status.id)?.toLocal(time) ?? time;
    const workers = pools.flatMap((received) =>
      received.status.services.flatMap((service) =>
        service.workers.map((worker) => observeWorker(received, toLocal, service, worker)),
      ),
    );
    const services = Array.from(
      groupBy(poolServices(pools), ({ service }) => service.name),
      ([name, parts]): ServiceObservation => ({
        name,
        expectedWorkers: parts.reduce((sum, { keeping }) => sum + keeping.count, 0),
        crashes: parts
          .flatMap(({ received, keeping }) =>
            keeping.crashes.map(({ at, reason }) => ({ at: toLocal(received, at), reason })),
          )
          .sort((a, b) => a.at - b.at),
        exits: parts.every(({ keeping }) => keeping.exits)
          ? parts
              .flatMap(({ received, keeping: { exits = [] } }) =>
                exits.map((exit) => ({
                  ...exit,
                  workerId: `${received.status.id}/${exit.workerId}`,
                  at: toLocal(received, exit.at),
                })),
              )
              .sort((a, b) => a.at - b.at)
          : undefined,
      }),
    );
    return {
      system,
      workers,
      services: system === keeper ? [...services, ...Array.from(this.#lost.values(), observeLost)] : services,
      bounds: notices.length > 0 ? { workers: 'atLeast' } : undefined,
      unknown: system === keeper ? unknown : undefined,
      pending: pendingOf(
        workers.some(({ startedAt }) => startedAt !== null && Date.now() - startedAt < measuredAfterMs) && {
          kind: 'rates',
        },
      ),
      notices: [
        ...notices,
        ...pools.flatMap(({ status }) => (status.notices ?? []).map((text) => `${poolLabel(status)}: ${text}.`)),
      ],
    };
  }

  /** A worker that has left is still known by its pool and slot, so a rollout can go on after a reconnect. */
  #with<T>(observed: WorkerObservation, use: (part: PoolService, worker: WorkerStatus) => T): T | Refusal {
    const pools = this.#pools.filter(({ status }) => observed.id.startsWith(`${status.id}/`));
    const [part] = poolServices(pools, observed.service);
    if (!part) return { refusal: 'its pool has gone' };
    const id = observed.id.slice(part.received.status.id.length + 1);
    const worker = part.service.workers.find((known) => known.id === id) ?? { ...observed, id };
    return refusalOf(part) ?? use(part, worker);
  }
}
