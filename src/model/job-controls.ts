import type { Facts, QueueObservation } from './observation.ts';
import type { PlannedWrite, Refusal } from './write.ts';

/** The sets that a queue's row counts. */
export const jobSets = ['failed', 'waiting', 'delayed', 'active'] as const;

/** Every set, in the order in which a job passes through them. */
export const allJobSets = ['waiting-children', 'delayed', 'waiting', 'active', 'failed', 'completed'] as const;
export type JobSet = (typeof jobSets)[number];
export type AnyJobSet = (typeof allJobSets)[number];

/** The words that choose jobs by state: each set, and the systems' own words for a set or a part of one. */
export const jobStates: Readonly<Record<string, AnyJobSet>> = {
  ...Object.fromEntries(allJobSets.map((set) => [set, set])),
  retry: 'failed',
  dead: 'failed',
  retried: 'failed',
  buried: 'failed',
  ready: 'waiting',
  prioritized: 'waiting',
  paused: 'waiting',
  scheduled: 'delayed',
  reserved: 'active',
};

export const jobActionNames = ['retry', 'delete', 'promote'] as const;
export type JobActionName = (typeof jobActionNames)[number];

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

/** What only a running job has. */
export type JobRun = {
  readonly startedAt: number | null;
  /** For people, and its `WorkerObservation.id` where the system lists its workers. */
  readonly worker: string | null;
  readonly workerId?: string;
  readonly progress: string | null;
};

/** A job as its system has just read it. */
export type StoredJob<Ref = unknown> = Omit<JobSummary, 'queue'> & {
  readonly queueId: string;
  /** Given by a shared set, which may name a queue that has no row. */
  readonly queueName?: string;
  /** Whole and as stored: src/operations masks, cleans and cuts them. Null unless asked for. */
  readonly arguments: string | null;
  readonly run?: JobRun;
  /** It stays among the failed jobs although it has been retried. Only a retry that names its id runs it again. */
  readonly wasRetried?: true;
  /** What its system needs to find it again, and to tell whether it has changed since. */
  readonly ref: Ref;
};

export type StoredDetail = Pick<JobDetail, 'arguments' | 'backtrace' | 'logs' | 'facts'>;

export type JobRead = {
  /** One queue. For one of the `sharedSets`, any number, or null for all. */
  readonly queueIds: readonly string[] | null;
  readonly set: AnyJobSet;
  /** Only jobs with these ids are wanted. Others may still be given. */
  readonly ids?: readonly string[];
  /**
   * Matches ASCII text that every wanted job holds in one of these fields. Without `ids`, its source is just that
   * text. A job whose stored text lacks it need not be parsed or given.
   */
  readonly hint?: { readonly regex: RegExp; readonly fields: readonly ('id' | 'name' | 'error' | 'arguments')[] };
  /** `shown` ones may be left out when they are very large. */
  readonly arguments: 'none' | 'shown' | 'searched';
  /** No more than this many are wanted, so pages need be no larger. */
  readonly limit?: number;
};

export type StoredPage<Ref = unknown> = {
  readonly jobs: readonly StoredJob<Ref>[];
  /** How many jobs were looked at for this page. */
  readonly read: number;
  /** How many there are to look at, where the queue's row does not say. */
  readonly total?: number;
  /** Why some jobs of the set are missing. */
  readonly gap?: string;
};

/** `changed`: the job is no longer as it was read, so nothing was done. `left` says why it could not be done. */
export type Outcome = 'done' | 'changed' | { readonly left: string };

/** Numbers the jobs of one undo file, so that the server can note in the same atomic step what was done to each. */
export type Receipt = { readonly file: string; readonly number: number };

/** Changes the jobs that it was planned for, a batch at a time. Each job's change is atomic. */
export type JobWriter<Item> = {
  readonly warnings?: readonly string[];
  /** As in PlannedWrite. */
  readonly downtime?: string;
  /** The jobs are to be changed last first. */
  readonly backwards?: boolean;
  /** The largest batch, where a write that is killed leaves its batch in doubt. */
  readonly largestBatch?: number;
  /** One result for each item. Everything is sent at once, so that a batch takes few round trips. */
  write(batch: readonly Item[]): Promise<readonly PromiseSettledResult<Outcome>[]>;
  /** Called once every outcome is on file. */
  finish?(file: string): Promise<void>;
};

export type JobToChange<Ref = unknown> = { readonly job: StoredJob<Ref>; readonly receipt?: Receipt };

export type JobToRestore = {
  /** What `save` gave, as read from a file. */
  readonly saved: unknown;
  readonly receipt: Receipt;
  /** A write of this job was killed before its outcome was on file. */
  readonly doubt: 'delete' | 'restore' | null;
};

/** Tells a restore whether it has reached the same place under another address. `server` changes with a restart. */
export type ServerIdentity = { readonly server: string | null; readonly database: number };

/** Lists and changes the jobs of one system. Searching, grouping, previews, batches and undo files are built on it. */
export type JobControls<Ref = unknown> = {
  /** The sets that it can list, and for each the actions that it can take on those jobs. */
  readonly sets: Readonly<Partial<Record<AnyJobSet, readonly JobActionName[]>>>;
  /** Sets that are read for all queues in one go. */
  readonly sharedSets?: readonly AnyJobSet[];
  /** `read` cannot give the failed jobs in order, so the newest are known only at the end. */
  readonly hasUnsortedFailures?: true;
  /** No two jobs of a queue can have one id. */
  readonly hasUniqueIds?: true;
  /** Why a set or an action that users may look for is not offered. */
  readonly lacks: Readonly<Partial<Record<AnyJobSet | JobActionName | 'pause', string>>>;
  /**
   * Reads a whole set in pages: finished jobs newest first, others in the order they will run. While jobs come
   * and go, each that stays is given exactly once.
   */
  read(request: JobRead): AsyncIterable<StoredPage<Ref>>;
  /** Null when the job has gone, or is no longer as it was read. */
  detail(job: StoredJob<Ref>): Promise<StoredDetail | null>;
  plan(
    action: JobActionName,
    queue: Pick<QueueObservation, 'id' | 'name'> & Partial<QueueObservation>,
    jobs: readonly StoredJob<Ref>[],
  ): Promise<JobWriter<JobToChange<Ref>> | Refusal>;
  identify?(): Promise<ServerIdentity>;
  /** For each job, all that `restore` needs, as plain JSON. Null for one that has gone. */
  save(jobs: readonly StoredJob<Ref>[]): Promise<readonly unknown[]>;
  /** The queue may have vanished with its last job. */
  restore(queueId: string): Promise<JobWriter<JobToRestore> | Refusal>;
  pause?(queue: QueueObservation): Promise<PlannedWrite | Refusal>;
  resume?(queue: QueueObservation): Promise<PlannedWrite | Refusal>;
};
