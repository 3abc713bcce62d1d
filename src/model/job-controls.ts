import type { Facts, QueueObservation } from './observation.ts';
import type { PlannedWrite, Refusal } from './write.ts';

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
