import { HivetopError } from '../errors.ts';
import { processesOn } from '../model/identity.ts';
import type { Machine } from '../model/machine.ts';
import type { Observation, SystemInfo, WorkerObservation } from '../model/observation.ts';
import type { ProcessTable } from '../model/process.ts';
import type { Source } from '../model/source.ts';
import { localMachine } from '../process/local-machine.ts';
import { ProcessSampler, type ProcessUsage } from '../process/processes.ts';
import { waitAtMost } from '../systems/kit/wait-at-most.ts';
import { startSlackMs } from './identities.ts';
import { hasProcess } from './workers.ts';

/** CPU time is counted in 10 ms ticks, so readings any closer would be mostly noise. */
const shortestSampleMs = 900;
/** A poll waits this long for another machine's sample. A slower one is used by the next poll, unless it is too old. */
const sampleWaitMs = 1500;
const oldestSampleMs = 5000;

type Candidate = { readonly worker: WorkerObservation; readonly system: SystemInfo };

/** Adds CPU and memory to the workers of one source that run on one machine. */
class MachineUsage {
  readonly #sampler = new ProcessSampler();
  /** Verified workers' processes, by the worker's id. */
  #verified = new Map<string, { readonly pid: number; readonly birth: number; readonly startedAt: number }>();
  #usage = new Map<number, ProcessUsage>();
  #sampledAt = Number.NEGATIVE_INFINITY;
  #sampling: Promise<void> | undefined;
  #problem: string | null = null;

  constructor(private readonly machine: Machine) {}

  async sample(observations: readonly Observation[]): Promise<void> {
    if (this.#sampling || performance.now() - this.#sampledAt < shortestSampleMs) return;
    const candidates = this.#candidates(observations);
    if (candidates.length === 0) return;
    this.#sampling = this.#read(candidates).finally(() => {
      this.#sampling = undefined;
    });
    await waitAtMost(sampleWaitMs, this.#sampling);
  }

  enrich(observations: readonly Observation[]): readonly Observation[] {
    if (this.#candidates(observations).length === 0) return observations;
    const isOld = performance.now() - this.#sampledAt > oldestSampleMs;
    const problem =
      this.machine.whyNoShell ?? this.#problem ?? (isOld ? `${this.machine.host} is slow to answer` : null);
    if (problem === null) return observations.map((observation) => this.#addTo(observation));
    const notice = `CPU and memory are unknown: ${problem}`;
    return observations.map((one, at) => (at > 0 ? one : { ...one, notices: [...(one.notices ?? []), notice] }));
  }

  #addTo(observation: Observation): Observation {
    let needsSecondSample = false;
    const workers = observation.workers.map((worker): WorkerObservation => {
      const known = this.#isCandidate(worker, observation.system) ? this.#verified.get(worker.id) : undefined;
      const usage = known?.pid === worker.pid && this.#usage.get(known.pid);
      if (!usage) return worker;
      const { cpuPercent, memoryBytes, childPids, bounds } = usage;
      needsSecondSample ||= cpuPercent === null;
      return {
        identities: processesOn(worker.host, childPids),
        ...worker,
        startedAt: worker.startedAt ?? known.startedAt,
        metrics: { ...worker.metrics, cpuPercent, memoryBytes },
        bounds: bounds ? { ...worker.bounds, ...bounds } : worker.bounds,
      };
    });
    if (!needsSecondSample) return { ...observation, workers };
    const pending = [...(observation.pending ?? []), { kind: 'rates', windowMs: shortestSampleMs } as const];
    return { ...observation, workers, pending };
  }

  #candidates(observations: readonly Observation[]): Candidate[] {
    const candidates: Candidate[] = [];
    for (const { workers, system } of observations)
      for (const worker of workers) if (this.#isCandidate(worker, system)) candidates.push({ worker, system });
    return candidates;
  }

  /** A system that measures CPU itself reports the figure, even while it is null. */
  #isCandidate(worker: WorkerObservation, { processMatch }: SystemInfo): boolean {
    return (
      worker.host === this.machine.host &&
      worker.metrics.cpuPercent === undefined &&
      (worker.startedAt !== null || processMatch?.command !== undefined) &&
      hasProcess(worker)
    );
  }

  /** A pid alone could be another container's: the start time and the command must agree too. */
  #isWorker(began: number, command: string, { startedAt, seenAt }: WorkerObservation, system: SystemInfo): boolean {
    const { startLagMs = startSlackMs, command: expected = '' } = system.processMatch ?? {};
    const isSoonAfter = (time: number): boolean => time - began >= -startSlackMs && time - began <= startLagMs;
    if (!command.includes(expected)) return false;
    // A worker that was heard from after a process began is that process.
    if (startedAt === null) return began <= (seenAt ?? began) + startSlackMs;
    // A job system may pass on the time as the worker's own clock had it.
    return isSoonAfter(startedAt) || isSoonAfter(this.machine.clock.toLocal(startedAt));
  }

  async #read(candidates: readonly Candidate[]): Promise<void> {
    let table: ProcessTable;
    try {
      table = await this.machine.processes(candidates.flatMap(({ worker }) => worker.pid ?? []));
    } catch (error) {
      if (!(error instanceof HivetopError)) throw error;
      this.#problem = error.message;
      return;
    }
    const before = this.#verified;
    this.#verified = new Map();
    for (const { worker, system } of candidates) {
      const stat = worker.pid === null ? null : table.stat(worker.pid);
      if (!stat || stat.zombie) continue;
      const { pid, birth } = stat;
      const known = before.get(worker.id);
      const startedAt = table.startedAt(stat);
      if (known?.pid === pid && known.birth === birth) this.#verified.set(worker.id, known);
      else if (this.#isWorker(startedAt, table.command(pid), worker, system))
        this.#verified.set(worker.id, { pid, birth, startedAt });
    }
    this.#usage = this.#sampler.sample(
      Array.from(this.#verified.values(), ({ pid }) => pid),
      table,
    );
    this.#sampledAt = performance.now();
    this.#problem = null;
  }
}

/**
 * Gives what adds CPU and memory to a source's workers, on each machine that the session reaches.
 * A pid that came through SSH is never looked up on this machine.
 */
export function workerUsage(
  source: Source,
  all: readonly Source[],
): (observations: readonly Observation[]) => Promise<readonly Observation[]> {
  const machines = new Set([...(source.machines ?? [localMachine]), ...all.flatMap((other) => other.machines ?? [])]);
  const usages = Array.from(machines, (machine) => new MachineUsage(machine));
  return async (observations) => {
    await Promise.all(usages.map((usage) => usage.sample(observations)));
    return usages.reduce((enriched, usage) => usage.enrich(enriched), observations);
  };
}
