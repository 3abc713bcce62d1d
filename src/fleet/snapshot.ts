import type { Bounds, Metrics } from '../model/metrics.ts';
import type {
  Facts,
  JobClassObservation,
  Observation,
  QueueObservation,
  RunningJob,
  WorkerExit,
  WorkerObservation,
  WorkerState,
} from '../model/observation.ts';
import type { PastEvent } from '../model/past.ts';

/* The fleet at one moment, as the screen and the commands see it. It is plain JSON, and nothing in it changes afterwards. */

export type SourceStatus = {
  readonly name: string;
  readonly kind: string;
  readonly looksFor: string;
  /** `stale`: a poll is overdue, or its data is old. `retrying`: the connection failed. In both, its rows are the last ones seen. */
  readonly state: 'connecting' | 'connected' | 'stale' | 'retrying';
  readonly error: string | null;
  /** When it last answered. */
  readonly seenAt: number | null;
  readonly retryAt: number | null;
  readonly notices: readonly string[];
  /** It has not looked everywhere yet, so totals are lower bounds. */
  readonly searching: boolean;
  /** Systems in it that could not be read, each with the reason. */
  readonly unreadable: readonly string[];
  /** What it has been busy with for over a second: "searching, 43%". */
  readonly progress: string | null;
};

/** One system, and where it was seen. */
export type Origin = {
  /** Unique in the fleet, and the same after a reconnect. */
  readonly key: string;
  readonly source: string;
  /** What it says of itself as a whole. */
  readonly observation: Omit<Observation, 'workers' | 'services' | 'queues' | 'jobClasses' | 'counters' | 'past'>;
  /** It shows no worker, service or queue. */
  readonly isEmpty: boolean;
  /** It holds queues of its own. */
  readonly hasQueues: boolean;
  /** It gives figures by job class. */
  readonly hasJobClasses: boolean;
  /** How many workers its `totals` cover, if it has any. */
  readonly workersInTotals: number;
  readonly stale: boolean;
  /** While it is stale: when its data was last live. */
  readonly seenAt: number | null;
};

/** A system with all its rows, before they are merged. */
export type ObservedSystem = { readonly origin: Origin; readonly observation: Observation };

export type WorkerPart = { readonly origin: Origin; readonly worker: WorkerObservation };

/** One worker, merged from every system that knows it. */
export type WorkerRow = {
  readonly id: string;
  /** The row that it runs inside. That row shows only what is left of its figures after its children's. */
  readonly parentId: string | null;
  readonly service: string;
  readonly host: string | null;
  readonly pool: string | null;
  readonly pid: number | null;
  readonly startedAt: number | null;
  readonly state: WorkerState;
  readonly reason: string | null;
  /** Its figures are the last ones seen, from a source that no longer answers. */
  readonly stale: boolean;
  /** Its last sign of life. Null where that is its source's last poll. */
  readonly seenAt: number | null;
  readonly metrics: Metrics;
  readonly bounds: Bounds;
  readonly busy: number | null;
  readonly jobs: readonly RunningJob[];
  /** Keepers first. */
  readonly parts: readonly WorkerPart[];
};

/** A service's worst finding, or how it is doing when it has none. `unknown`: it cannot be called well. */
export type ServiceState =
  | 'down'
  | 'crashing'
  | 'errors'
  | 'stuck'
  | 'short'
  | 'memory'
  | 'busy'
  | 'backlog'
  | 'stale'
  | 'unknown'
  | 'ok'
  | 'idle';

export type ServiceRow = {
  readonly name: string;
  /** The name for the screen. */
  readonly label: string;
  /** What each of its systems calls it. Its log entries may carry any of these. */
  readonly names: readonly string[];
  readonly state: ServiceState;
  readonly workers: readonly WorkerRow[];
  /** Those of them that are stale, or not simply running. */
  readonly unsettled: readonly WorkerRow[];
  /** The jobs that its workers are known to hold. */
  readonly jobs: readonly RunningJob[];
  /** Workers that have a process. */
  readonly workerCount: number | null;
  readonly expectedWorkers: number | null;
  readonly metrics: Metrics;
  readonly bounds: Bounds;
  /** Where errors are counted for it together with other workers, and there are some: the figures of all of them. */
  readonly sharedMetrics: Metrics | null;
  readonly queues: readonly QueueRow[];
  /** Jobs waiting in its queues. */
  readonly queued: number | null;
  readonly stale: boolean;
  readonly seenAt: number | null;
  readonly auxiliary: boolean;
  readonly crashes: readonly { readonly at: number; readonly reason: string }[];
  /** The latest exits, by the key of each system that sees how its workers end. */
  readonly exits: Readonly<Record<string, readonly WorkerExit[]>>;
  readonly facts: Facts;
  /** The systems that know it. Their observations say why a figure is unknown. */
  readonly origins: readonly Origin[];
};

export type QueueRow = Omit<QueueObservation, 'id'> & {
  /** Unique in the fleet. */
  readonly id: string;
  readonly origin: Origin;
  readonly observation: QueueObservation;
  /** How fast the backlog grows, in jobs a second. Negative while it shrinks. */
  readonly growthPerSec: number | null;
  /** Time until it is empty at that pace. Null when it is not shrinking. */
  readonly drainSec: number | null;
};

export type Finding = {
  /** The same for as long as the trouble lasts. */
  readonly id: string;
  readonly kind:
    | Exclude<ServiceState, 'unknown' | 'ok' | 'idle'>
    | 'unserved'
    | 'failed'
    | 'unreadable'
    | 'unreachable'
    | 'empty';
  readonly scope: 'service' | 'queue' | 'system' | 'source';
  /** The id of the queue or shared counter, or the name of the service or source. */
  readonly rowId: string;
  /** The name of the service, queue, system or source. */
  readonly subject: string;
  /** A whole sentence, subject included. */
  readonly text: string;
  /** When it began, as far as `onset` says. That may be before it was raised. */
  readonly since: number;
  /** `orEarlier`: the servers' past shows it at `since`, and goes no further. `unknown`: it was already so when first seen. */
  readonly onset: 'known' | 'orEarlier' | 'unknown';
  /** It held when last seen, and cannot be judged now. */
  readonly unknown: boolean;
};

/** Figures that a system keeps for several services together. */
export type SharedCounter = {
  readonly id: string;
  readonly name: string;
  readonly origin: Origin;
  readonly services: readonly string[];
  readonly metrics: Metrics;
  readonly bounds: Bounds;
};

export type Totals = {
  /** Stale services are left out, and `bounds` then says so. */
  readonly metrics: Metrics;
  readonly bounds: Bounds;
  readonly workers: number | null;
  readonly staleWorkers: number;
  readonly queued: number | null;
  /** How many services the rates cover. One that only manages others has no jobs to miss. */
  readonly coveredServices: number;
};

/** Every system's observation, merged. */
export type MergedFleet = {
  readonly origins: readonly Origin[];
  readonly services: readonly ServiceRow[];
  readonly workers: readonly WorkerRow[];
  readonly queues: readonly QueueRow[];
  readonly jobClasses: readonly JobClassObservation[];
  readonly sharedCounters: readonly SharedCounter[];
  readonly totals: Totals;
};

export type Snapshot = MergedFleet & {
  readonly time: number;
  readonly sources: readonly SourceStatus[];
  /** The worst kind first, and within a kind the largest. */
  readonly findings: readonly Finding[];
};

export type FleetEvent = {
  /** Counts up from 0 as they are learnt of, which for those from before we came is not the order of time. */
  readonly id: number;
  readonly time: number;
  /** `began`: the start of a finding from before we came. */
  readonly kind: PastEvent['kind'] | 'joined' | 'left' | 'crashed' | 'began' | 'raised' | 'cleared' | 'action';
  readonly subject: string;
  readonly text: string;
  /** How many joined, left or crashed. */
  readonly workers?: number;
  /** The finding that began, was raised or cleared. */
  readonly finding?: Pick<Finding, 'id' | 'since' | 'onset'>;
};

/** Narrows the fleet by exact names. */
export type Scope = {
  readonly host?: string;
  readonly pool?: string;
  readonly service?: string;
};
