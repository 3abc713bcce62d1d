import { hostname } from 'node:os';
import { HivetopError } from '../errors.ts';
import { processesOn } from '../model/identity.ts';
import type { Observation, SystemInfo, WorkerObservation } from '../model/observation.ts';
import { type ProcessTable, processTable } from '../process/process-table.ts';
import { ProcessSampler, type ProcessUsage } from '../process/processes.ts';
import { startSlackMs } from './identities.ts';
import { hasProcess } from './workers.ts';

/** CPU time is counted in 10 ms ticks, so readings any closer would be mostly noise. */
const shortestSampleMs = 900;

/** A pid alone could be another container's: the start time and the command must agree too. */
function isThisProcess({ pid, startedAt }: WorkerObservation, system: SystemInfo, table: ProcessTable): boolean {
  const stat = pid !== null && table.stat(pid);
  if (!stat || stat.zombie || startedAt === null) return false;
  const lagMs = startedAt - table.startedAt(stat);
  const { startLagMs = startSlackMs, command } = system.processMatch ?? {};
  return lagMs >= -startSlackMs && lagMs <= startLagMs && (!command || table.command(pid).includes(command));
}

/** Adds CPU and memory to the workers of one source that run on this machine. */
export class LocalUsage {
  readonly #host = hostname();
  readonly #sampler = new ProcessSampler();
  /** Verified workers, by id. */
  #pids = new Map<string, number>();
  #usage = new Map<number, ProcessUsage>();
  #sampledAt = Number.NEGATIVE_INFINITY;

  enrich(observations: readonly Observation[]): readonly Observation[] {
    if (!observations.some((observation) => observation.workers.some((worker) => this.#isCandidate(worker))))
      return observations;
    try {
      if (performance.now() - this.#sampledAt >= shortestSampleMs) this.#sample(observations);
    } catch (error) {
      if (!(error instanceof HivetopError)) throw error;
      const notice = `CPU and memory are unknown: ${error.message}`;
      return observations.map((one, at) => (at > 0 ? one : { ...one, notices: [...(one.notices ?? []), notice] }));
    }
    return observations.map((observation) => {
      let needsSecondSample = false;
      const workers = observation.workers.map((worker): WorkerObservation => {
        const usage = this.#isCandidate(worker) && this.#usage.get(this.#pids.get(worker.id) ?? 0);
        if (!usage) return worker;
        const { cpuPercent, memoryBytes, childPids, bounds } = usage;
        needsSecondSample ||= cpuPercent === null;
        return {
          identities: processesOn(worker.host, childPids),
          ...worker,
          metrics: { ...worker.metrics, cpuPercent, memoryBytes },
          bounds: bounds ? { ...worker.bounds, ...bounds } : worker.bounds,
        };
      });
      return needsSecondSample
        ? {
            ...observation,
            workers,
            pending: [...(observation.pending ?? []), { kind: 'rates', windowMs: shortestSampleMs }],
          }
        : { ...observation, workers };
    });
  }

  /** A system that measures CPU itself reports the figure, even while it is null. */
  #isCandidate(worker: WorkerObservation): boolean {
    return (
      worker.host === this.#host &&
      worker.startedAt !== null &&
      worker.metrics.cpuPercent === undefined &&
      hasProcess(worker)
    );
  }

  #sample(observations: readonly Observation[]): void {
    const table = processTable();
    const pids = new Map<string, number>();
    for (const { workers, system } of observations) {
      for (const worker of workers) {
        if (worker.pid === null || !this.#isCandidate(worker)) continue;
        // Once a sample has missed it, its pid may belong to someone else.
        const stillThere = this.#pids.has(worker.id) && this.#usage.has(worker.pid);
        if (stillThere || isThisProcess(worker, system, table)) pids.set(worker.id, worker.pid);
      }
    }
    this.#pids = pids;
    this.#usage = this.#sampler.sample(pids.values());
    this.#sampledAt = performance.now();
  }
}
