import type { JobControls } from './job-controls.ts';
import type { WorkerObservation } from './observation.ts';
import type { Drains, PlannedWrite, Refusal } from './write.ts';

/*
 * What can be done to a system. Only src/operations calls the parts that write, after it has checked
 * read-only mode and had the action confirmed. A part that the system lacks is left out and never offered.
 */

/**
 * The steps that replace one worker. Each only asks: it resolves once the request was taken, and the
 * rollout watches the observations for the effect. After a reconnect the rollout asks for the steps anew.
 */
export type RestartSteps = {
  readonly order: 'stop-first' | 'start-first';
  /** For the preview: "send TERM, let it finish its calls, the pool starts a new one". */
  readonly summary: string;
  readonly drains: Drains;
  /** Whether something is known to bring up a replacement. */
  readonly respawns: boolean;
  readonly warnings?: readonly string[];
  /** Those of the warnings that do not hold where another system quiets the worker first. */
  readonly unlessQuieted?: readonly string[];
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
  /** What its job system knows of a stop, which holds also where a keeper's steps are the ones taken. */
  readonly whenStopped?: {
    /** What goes unserved in stop-first order, and for how long: a phrase for the preview. */
    readonly gap?: string;
    /** The longest that a drain should take. */
    readonly drainMs?: number;
    /** Why a job would be cut, whatever the keeper knows of its signal. */
    readonly cutsJobs?: string;
    readonly warnings?: readonly string[];
  };
  /** Stops it taking work. The rollout then waits for state `draining` with nothing `busy`. */
  quiet?(signal: AbortSignal): Promise<void>;
  /**
   * `quiet` goes to every worker of its name, and a replacement on the same host has that name. In start-first order
   * it is then asked for before `start`, and the worker is out of service from there on. It may be asked for again.
   */
  readonly quietsByName?: true;
  /** Takes back `quiet`, when the worker is to stay after all. */
  unquiet?(signal: AbortSignal): Promise<void>;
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

export const workerActionNames = [
  'quiet',
  'resume',
  'dump',
  'start',
  'stop',
  'kill',
  'grow',
  'shrink',
  'enable-events',
  'disable-events',
] as const;
export type WorkerActionName = (typeof workerActionNames)[number];

/** `by` is for `grow` and `shrink`: how many processes its pool gains or loses. */
export type WorkerAction = (worker: WorkerObservation, by: number) => Promise<PlannedWrite | Refusal>;

export type Controls = {
  /** Reads what only a write to these `workers` needs. It is awaited before one is planned, and starts and stops nothing. */
  prepare?(signal: AbortSignal, workers?: readonly WorkerObservation[]): Promise<void>;
  restart?(worker: WorkerObservation): RestartSteps | Refusal;
  readonly leases?: Leases;
  /** `count` is for the whole service, over all its hosts. */
  scale?(service: string, count: number): Promise<PlannedWrite | Refusal>;
  readonly workerActions?: Readonly<Partial<Record<WorkerActionName, WorkerAction>>>;
  /** Where workers can `grow` and `shrink`: how many processes one has in its pool, once `prepare` has run. */
  poolSize?(worker: WorkerObservation): number | null;
  /** For a system that takes a pid but cannot say which worker has it. */
  killByPid?(service: string, pid: number): Promise<PlannedWrite | Refusal>;
  readonly jobs?: JobControls;
};
