import type { Identity } from './identity.ts';
import type { Bounds, Counters, MetricName, Metrics } from './metrics.ts';
import type { Past } from './past.ts';
import type { Pending } from './pending.ts';

/*
 * What an adapter tells the core, as plain JSON. All text is cleaned and all times are milliseconds since 1970 on our clock:
 * an adapter works out ages on the clock that stamped them, and subtracts those from Date.now().
 */

/** Labelled lines for the detail view, such as a version or a job duration. */
export type Facts = Readonly<Record<string, string>>;

export type WorkerState =
  /** Not ready for work yet. */
  | 'starting'
  | 'running'
  /** Takes no new work: quieted, or on its way out. */
  | 'draining'
  /** Alive, but no longer reporting or finishing work. */
  | 'stuck'
  /** A slot with no process, on purpose. */
  | 'stopped'
  /** A slot whose process died and has not come back. */
  | 'failed';

export type RunningJob = {
  readonly id?: string;
  readonly name: string;
  readonly queue: string | null;
  readonly startedAt: number | null;
  /** As the job reports it, ready to show: "40%". */
  readonly progress?: string;
};

export type WorkerObservation = {
  /** Unique in its system, the same after a reconnect, and different for the process that replaces it. */
  readonly id: string;
  /** What to call it when it has no pid. Its id unless given. */
  readonly label?: string;
  readonly service: string;
  readonly host: string | null;
  readonly pool: string | null;
  readonly pid: number | null;
  readonly startedAt: number | null;
  readonly state: WorkerState;
  /** Why it is not simply running, as a phrase: "exit 1: no such file". */
  readonly reason?: string;
  /** When the worker itself last gave a sign of life. Left out where every poll is one. */
  readonly seenAt?: number;
  /** What is left out is unknown. */
  readonly metrics: Partial<Metrics>;
  readonly counters?: Counters;
  readonly bounds?: Bounds;
  /**
   * Inferred from a third party, such as a peer's table or a server's list of connections. It gives way to the workers
   * that are seen directly: those of its host and pool, or those whose keeper names its queue.
   */
  readonly indirect?: true;
  /** Beyond its service's count: a replacement on trial, or a worker already replaced or scaled away. */
  readonly surplus?: boolean;
  /** Where a service runs several programs: which. Only workers of one program can stand in for each other. */
  readonly program?: string;
  /** Jobs in hand. */
  readonly busy?: number;
  /** How many workers it stands for, where they are its children and are counted but not listed. 1 unless given. */
  readonly workerCount?: number;
  /** It takes no job, and only runs the workers that name it as their parent. The fleet's total of workers leaves it out. */
  readonly isManager?: true;
  readonly jobs?: readonly RunningJob[];
  /** Names of the queues it takes work from: its system's own, or another source's if its system has none. */
  readonly queues?: readonly string[];
  /** The id of the system that holds those queues, where a keeper knows it. */
  readonly queueSystem?: string;
  /**
   * What runs inside it, beside its own host and pid: its descendants, or its container. A worker that is seen under
   * one of these is the same worker behind a wrapper, or a child.
   */
  readonly identities?: readonly Identity[];
  /** The worker of this system that runs it, and whose figures include its own. */
  readonly parentId?: string;
  readonly facts?: Facts;
};

/** How a worker's process ended, asked or not. */
export type WorkerExit = {
  readonly workerId: string;
  readonly at: number;
  /**
   * `clean`: with a code that its keeper expects. `signal`: by a signal that it did not handle. `unknown`: with 0,
   * behind a wrapper that hides the worker's own exit code.
   */
  readonly how: 'clean' | 'error' | 'signal' | 'unknown';
  /** Someone had asked it to stop. */
  readonly asked?: boolean;
  /** As a phrase: "exit 1", "killed by TERM". */
  readonly reason: string;
  /** How many jobs it had in hand as it ended, where its keeper knows. */
  readonly heldJobs?: number;
};

/** Needed only for what the workers' own observations cannot say. */
export type ServiceObservation = {
  readonly name: string;
  /** Another name that filters and targets accept, and that the screen prefers. */
  readonly shortName?: string;
  /** How many workers are configured. */
  readonly expectedWorkers?: number;
  /** For a system that counts workers but cannot list them; null where it can do neither. */
  readonly workerCount?: number | null;
  /**
   * Figures for the service as a whole. They replace the sum over its workers. Under shared `totals`, give what is
   * known of this service's part, with `bounds`.
   */
  readonly metrics?: Partial<Metrics>;
  readonly counters?: Counters;
  readonly bounds?: Bounds;
  /**
   * The service is only whoever takes jobs from the queue of this name. When a keeper's workers name that queue, its
   * figures go to their service.
   */
  readonly consumersOf?: string;
  /** The service is only what these processes print. Where one is a known worker, it is that worker's service. */
  readonly writers?: readonly Identity[];
  /** When its workers recently died unasked, as far as the system knows. */
  readonly crashes?: readonly { readonly at: number; readonly reason: string }[];
  /** The latest exits that its keeper has seen, oldest first. */
  readonly exits?: readonly WorkerExit[];
  /** Helps the job system and serves no caller, so a short absence is not downtime. */
  readonly auxiliary?: boolean;
  readonly facts?: Facts;
};

export type QueueObservation = {
  /** Unique in its system. */
  readonly id: string;
  readonly name: string;
  /** Another name by which workers and users may call it. */
  readonly alias?: string;
  /** Every job that could run now, prioritized and paused ones included. */
  readonly waiting: number | null;
  readonly active: number | null;
  readonly delayed: number | null;
  readonly failed: number | null;
  readonly oldestWaitSec: number | null;
  /** Of the `active` jobs, the one that began first. */
  readonly oldestActive?: RunningJob;
  /** When one of its jobs last finished or failed, where the system keeps that. */
  readonly lastFinishedAt?: number;
  /** When its figures were read, if that was before this poll. */
  readonly seenAt?: number;
  readonly paused: boolean | null;
  /**
   * Some of its workers are paused, in a system where a restart that was cut short leaves them so. A phrase that says
   * which, and what to do. Jobs that wait are then a finding, unlike in a queue that is itself paused.
   */
  readonly pausedWorkers?: string;
  readonly jobsPerSec: number | null;
  readonly errorsPerSec: number | null;
  readonly arrivalsPerSec?: number | null;
  readonly counters?: Counters;
  /** How many workers take jobs from it. */
  readonly consumers: number | null;
  readonly bounds?: Bounds;
  /** Why it cannot be read whole, such as a key of the wrong type. */
  readonly problem?: string;
  readonly facts?: Facts;
};

export type Percentiles = { readonly p50Ms: number; readonly p95Ms: number; readonly p99Ms?: number };

/** Rates for one kind of job, where the system keeps them. */
export type JobClassObservation = {
  readonly name: string;
  /** Where the system counts each queue apart. */
  readonly queue?: string;
  readonly jobsPerSec: number | null;
  readonly errorsPerSec: number | null;
  readonly meanMs: number | null;
  /** How long its recent jobs ran, and how long they waited first. */
  readonly duration?: Percentiles;
  readonly wait?: Percentiles;
  readonly bounds?: Bounds;
};

/** One job system found at a source. A Redis database can hold several. */
export type SystemInfo = {
  /** Unique in its source, and the same after a reconnect. */
  readonly id: string;
  /** For people: "Sidekiq". */
  readonly name: string;
  /**
   * In a merged row, a `jobs` system is trusted first for rates, load and jobs in hand, and a
   * `keeper` of processes for names, CPU, memory and restarts.
   */
  readonly role: 'jobs' | 'keeper';
  /** How to tell that a process is one of its workers, where a start time within 2 s is not the test. */
  readonly processMatch?: {
    /** How long after its process began a worker's `startedAt` may be stamped. */
    readonly startLagMs: number;
    /** Text that the command line of a process on this machine must hold. */
    readonly command?: string;
  };
  /** An empty queue leaves no trace, so the system may be well while it shows nothing. */
  readonly hidesEmptyQueues?: true;
  /**
   * Its workers give no start time, and write their host's name without case or punctuation, if at all as it is. Their
   * heartbeats keep their pids fresh, so host and pid alone identify one.
   */
  readonly hasOnlyPids?: true;
  /** The id by which keepers know the system of its queues, where that is not its own: see `queueSystem` of a worker. */
  readonly queueSystem?: string;
};

/** The whole present state of one system. */
export type Observation = {
  readonly system: SystemInfo;
  readonly workers: readonly WorkerObservation[];
  readonly services?: readonly ServiceObservation[];
  readonly queues?: readonly QueueObservation[];
  readonly jobClasses?: readonly JobClassObservation[];
  /** Figures that cover every worker of the system. A service gets them only when it is the only one. */
  readonly totals?: Partial<Metrics>;
  /** For `totals`. */
  readonly counters?: Counters;
  /** For `totals`. `workers` and `queued` say that the list of workers or of queues is cut short. */
  readonly bounds?: Bounds;
  /** Why a figure is unknown and how to get it, for the detail view. */
  readonly unknown?: Readonly<Partial<Record<MetricName | 'workers' | 'logs', string>>>;
  readonly pending?: readonly Pending[];
  /** What the server holds of the time before we came. The fold takes each such object once, and fills only gaps. */
  readonly past?: Past;
  /** Sentences for the user, such as a count of malformed messages. */
  readonly notices?: readonly string[];
  /** About the system as a whole, such as the server's version and totals. */
  readonly facts?: Facts;
};
