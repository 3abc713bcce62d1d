import type { Bounds } from '../../model/metrics.ts';
import type { WorkerExit, WorkerState } from '../../model/observation.ts';

/* What a pool and its watchers tell each other, on every transport. Times are on the pool's own clock. */

export const protocolVersion = 1;

/** How often a pool publishes its status. */
export const beatMs = 1000;
/** A pool that has been silent this long has gone. */
export const statusLifeMs = 15_000;
/** How long a command may take to reach its pool. */
export const commandLifeMs = 5000;
export const leaseMs = 15_000;
/** Of one service in one pool. */
export const maxWorkers = 1000;
/** Of a status or a log batch. */
export const maxRedisBytes = 16 * 1024 * 1024;

/**
 * What a worker does on its stop signal. `idle`: it is sent between jobs, so that does not matter.
 * `declared`: the user says that it drains.
 */
export const stopKinds = ['handles', 'declared', 'idle', 'dies', 'ignores', 'unknown'] as const;
export type StopKind = (typeof stopKinds)[number];

type JobFigureName = 'jobsPerSec' | 'errorsPerSec' | 'loadPercent' | 'busy' | 'p50Ms' | 'p95Ms';

/** What is left out or null is unknown. */
export type JobFigures = Readonly<Partial<Record<JobFigureName, number | null>>>;

export type WorkerStatus = JobFigures & {
  /** "slot.serial": a worker and its replacement share the slot. */
  readonly id: string;
  readonly pid: number | null;
  readonly startedAt: number | null;
  readonly state: WorkerState;
  readonly reason?: string;
  readonly cpuPercent?: number | null;
  readonly memoryBytes?: number | null;
  readonly childPids?: readonly number[];
  readonly bounds?: Bounds;
  readonly onStop?: StopKind;
  /** The signal that it gets, where that is not the service's. Without "SIG". */
  readonly signal?: string;
  /** Why it cannot be stopped safely, and what to change. */
  readonly stopRefusal?: string;
  /** It is beyond the count: a replacement on trial, or a worker that has been replaced or scaled away. */
  readonly surplus?: boolean;
};

export type Crash = { readonly at: number; readonly reason: string };

/** How a pool keeps a service. A worker that reports for itself has none. */
export type SupervisionSpec = {
  readonly count: number;
  /** Without "SIG". */
  readonly signal: string;
  readonly stopFirst: boolean;
  readonly settleMs: number;
  readonly killAfterMs: number | null;
  readonly crashes: readonly Crash[];
  /** The latest, asked for or not, oldest first. */
  readonly exits?: readonly WorkerExit[];
};

export type ServiceStatus = {
  readonly name: string;
  readonly queues: readonly string[];
  readonly workers: readonly WorkerStatus[];
  readonly keeping?: SupervisionSpec;
};

/** The answer to a command. `heldBy` names who has the lease that was asked for. */
export type Ack = { readonly id: string; readonly error?: string; readonly heldBy?: string };

export type PoolStatus = {
  readonly v: typeof protocolVersion;
  /** New for every run. Letters, digits, "_" and "-". */
  readonly id: string;
  readonly host: string;
  readonly pool: string | null;
  readonly time: number;
  readonly services: readonly ServiceStatus[];
  /** Why it takes no commands. */
  readonly refusal?: string;
  readonly acks?: readonly Ack[];
  readonly notices?: readonly string[];
};

export const workerVerbs = ['replace', 'stop', 'discard', 'kill'] as const;
export type WorkerVerb = (typeof workerVerbs)[number];

export type Order = { readonly service: string } & (
  | { readonly action: WorkerVerb; readonly worker: string }
  | { readonly action: 'lease' | 'release'; readonly holder: string }
  | { readonly action: 'scale'; readonly count: number }
);

export type PoolCommand = Order & { readonly id: string; readonly expires: number };

/** What a worker and its replacement have in common. */
export function slotOf(workerId: string): string {
  return workerId.slice(0, workerId.lastIndexOf('.') + 1);
}

/** A worker tells its pool its own figures in lines of standard output that begin like this. */
export const selfReportPrefix = '{"hivetop":1,';

export type SelfReport = JobFigures & {
  readonly pid?: number;
  /** It finishes its jobs on the stop signal. */
  readonly drains?: boolean;
};

/** The braces keep all keys in one slot of a cluster. */
export function redisKeys(prefix: string | null): {
  readonly pools: string;
  readonly logs: string;
  status(id: string): string;
  commands(id: string): string;
} {
  const root = `${prefix === null ? '' : prefix.replace(/:?$/, ':')}{hivetop}:v${protocolVersion}`;
  return {
    pools: `${root}:pools`,
    logs: `${root}:logs`,
    status: (id) => `${root}:pool:${id}`,
    commands: (id) => `${root}:commands:${id}`,
  };
}

/** All under msg/, which Beekeeper's ACL lets its users read and write. */
export function mqttTopics(role: string): {
  readonly hello: string;
  status(id: string): string;
  commands(id: string): string;
  history(id: string): string;
} {
  const root = `msg/${role.replaceAll('.', '/')}/hivetop/v${protocolVersion}`;
  return {
    hello: `${root}/hello`,
    status: (id) => `${root}/pool/${id}`,
    commands: (id) => `${root}/commands/${id}`,
    history: (id) => `${root}/history/${id}`,
  };
}
