import type { Facts, QueueObservation, WorkerObservation } from './observation.ts';

/*
 * What can be done to a system. Only src/operations calls the parts that write, after it has checked
 * read-only mode and had the action confirmed. A part that the system lacks is left out and never offered.
 */

/** A worker that cannot be restarted, or an action that cannot be taken, and why. */
export type Refusal = { readonly refusal: string };

/**
 * The steps that replace one worker. Each only asks: it resolves once the request was taken, and the
 * rollout watches the reports for the effect. After a reconnect the rollout asks for the steps anew.
 */
export type RestartSteps = {
  readonly order: 'stop-first' | 'start-first';
  /** For the preview: "send TERM, let it finish its calls, the pool starts a new one". */
  readonly summary: string;
  /** Whether work in hand is finished. `no` needs --allow-downtime; `unknown` is a warning. */
  readonly drains: 'yes' | 'unknown' | 'no';
  /** Whether something is known to bring up a replacement. */
  readonly respawns: boolean;
  readonly warnings?: readonly string[];
  /** How long a replacement must stay healthy. Where workers have a `seenAt`, it must move on by as much, less a second. */
  readonly settleMs: number;
  /** The default for --timeout, where 60 s is too short for this system. */
  readonly timeoutMs?: number;
  /** Start-first only: nothing replaces a worker that left by itself, so `start` is called even then. */
  readonly needsStart?: true;
  /** Where the order matters to the system: lower goes first. */
  readonly turn?: number;
  /** Where to look and how to recover when no healthy replacement comes. */
  readonly recovery: string;
  /** Stops it taking work. The rollout then waits for state `draining` with nothing `busy`. */
  quiet?(signal: AbortSignal): Promise<void>;
  /** Asks it to leave. It has left when its id is no longer reported alive. */
  stop(signal: AbortSignal): Promise<void>;
  /** Starts the replacement: before `stop` in start-first order, else once the old worker has left. */
  start?(signal: AbortSignal): Promise<void>;
  /** Start-first only: takes back what `start` did, because the replacement is not healthy. */
  discard?(signal: AbortSignal, replacement: WorkerObservation | undefined): Promise<void>;
  kill?(signal: AbortSignal): Promise<void>;
  /** Narrows which new worker of the same service counts as the replacement. */
  isReplacement?(candidate: WorkerObservation): boolean;
};

/** Keeps a second operator out. It expires by itself 15 s after its last renewal. */
export type Leases = {
  /** Takes or renews the lease on a service. Gives null when `holder` has it, else who does. */
  take(service: string, holder: string): Promise<string | null>;
  release(service: string, holder: string): Promise<void>;
};

/** One write, worked out but not yet made. */
export type PlannedWrite = {
  /** What will happen, in sentences, for the preview. */
  readonly effects: readonly string[];
  readonly warnings?: readonly string[];
  /** Why work may be lost or go unserved. Such a change needs --allow-downtime. */
  readonly downtime?: string;
  /** Resolves, with a sentence on what was seen, only once the effect is confirmed. Otherwise it throws. */
  apply(signal: AbortSignal, progress: (note: string) => void): Promise<string>;
};

export const workerActionNames = ['quiet', 'dump', 'start', 'stop', 'kill'] as const;
export type WorkerActionName = (typeof workerActionNames)[number];

export type JobSummary = {
  readonly id: string;
  readonly queue: string;
  /** The job's class or name, or what is wrong with it: "(not JSON)". */
  readonly name: string;
  /** Where the system keeps it, in the system's own word: retry, dead, buried, ready. */
  readonly state: string;
  readonly error: string | null;
  readonly time: number | null;
  readonly attempts: number | null;
};

export type JobDetail = JobSummary & {
  /** As stored, cut visibly when large. */
  readonly arguments: string | null;
  readonly backtrace: readonly string[];
  readonly logs: readonly string[];
  readonly facts: Facts;
};

export const jobSets = ['failed', 'waiting', 'delayed', 'active'] as const;
export type JobSet = (typeof jobSets)[number];

export type JobPage = {
  /** Failed jobs come newest first, others in the order they will run. */
  readonly jobs: readonly JobSummary[];
  /** How many there are in all. */
  readonly total: number | null;
  /** Why the list is short of `total`, if the limit is not the reason. */
  readonly note?: string;
};

/** Failed jobs, by id or all that had failed when the change was worked out. */
export type JobSelection = readonly string[] | 'all';

export const queueActionNames = ['retry', 'delete', 'pause', 'resume'] as const;

export type QueueControls = {
  jobs(queue: QueueObservation, set: JobSet, limit: number): Promise<JobPage>;
  /** Null when the job has gone. */
  detail(queue: QueueObservation, job: JobSummary): Promise<JobDetail | null>;
  /** Each write is atomic per job: run twice or interrupted, it neither loses nor doubles one. */
  retry?(queue: QueueObservation, jobs: JobSelection): Promise<PlannedWrite | Refusal>;
  delete?(queue: QueueObservation, jobs: JobSelection): Promise<PlannedWrite | Refusal>;
  pause?(queue: QueueObservation): Promise<PlannedWrite | Refusal>;
  resume?(queue: QueueObservation): Promise<PlannedWrite | Refusal>;
};

/** One job system found at a source. A Redis database can hold several. */
export type System = {
  /** Unique in its source, and the same after a reconnect. */
  readonly id: string;
  /** For people: "Sidekiq". */
  readonly name: string;
  /**
   * In a merged row, a `jobs` system is trusted first for rates, load and jobs in hand, and a
   * `keeper` of processes for names, CPU, memory and restarts.
   */
  readonly role: 'jobs' | 'keeper';
  /** How long after its process began a worker's `startedAt` may be stamped. 2 s unless given. */
  readonly bootMs?: number;
  /** Text that a worker's command line must hold before a local process is taken to be that worker. */
  readonly commandHint?: string;
  restart?(worker: WorkerObservation): RestartSteps | Refusal;
  readonly leases?: Leases;
  /** `count` is for the whole service, over all its hosts. */
  scale?(service: string, count: number): Promise<PlannedWrite | Refusal>;
  readonly workerActions?: Readonly<
    Partial<Record<WorkerActionName, (worker: WorkerObservation) => Promise<PlannedWrite | Refusal>>>
  >;
  /** For a system that takes a pid but cannot say which worker has it. */
  killByPid?(service: string, pid: number): Promise<PlannedWrite | Refusal>;
  readonly queues?: QueueControls;
};
