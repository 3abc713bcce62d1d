/**
 * `jobsPerSec` counts attempts, failed ones included, so errors over jobs is the error ratio.
 * `loadPercent` is the share of capacity in use. `cpuPercent` 100 is one core.
 */
export const metricNames = [
  'jobsPerSec',
  'notificationsPerSec',
  'errorsPerSec',
  'loadPercent',
  'cpuPercent',
  'memoryBytes',
] as const;

export type MetricName = (typeof metricNames)[number];

/** What the operating system measures, as against what a job system counts. */
export function isUsage(name: MetricName): boolean {
  return name === 'cpuPercent' || name === 'memoryBytes';
}

/** Null is unknown. It is never stored as zero. */
export type Metrics = Readonly<Record<MetricName, number | null>>;

/** How a figure that is not exact stands to the truth. `about` is a sum of both other kinds. */
export type Bound = 'atLeast' | 'atMost' | 'about';

/** A queue's figures, beside its rates of jobs and errors. `oldestActive` is how long that job has run. */
type QueueFigure =
  'waiting' | 'active' | 'delayed' | 'failed' | 'oldestWaitSec' | 'oldestActive' | 'consumers' | 'arrivalsPerSec';

/** Marks the figures that are not exact. `workers` and `queued` are the counts of a service or of the whole fleet. */
export type Bounds = Readonly<Partial<Record<MetricName | QueueFigure | 'workers' | 'queued', Bound>>>;

/**
 * Running totals, as a system counts them. One that goes down was reset. The core makes each rate that the adapter
 * does not give from these. `at` is when they were read, in milliseconds on any steady clock, such as the server's.
 */
export type Counters = {
  readonly at: number;
  /** Attempts, failed ones included. */
  readonly jobs?: number;
  readonly errors?: number;
  readonly notifications?: number;
  /** Jobs put into a queue. */
  readonly arrivals?: number;
};

export const noBounds: Bounds = {};

export const unknownMetrics: Metrics = {
  jobsPerSec: null,
  notificationsPerSec: null,
  errorsPerSec: null,
  loadPercent: null,
  cpuPercent: null,
  memoryBytes: null,
};

/** The share of work that failed, 0 to 1. Unknown while nothing runs. */
export function errorRatio({ jobsPerSec, notificationsPerSec, errorsPerSec }: Metrics): number | null {
  if (errorsPerSec === null || jobsPerSec === null) return null;
  const attempts = Math.max(jobsPerSec + (notificationsPerSec ?? 0), errorsPerSec);
  return attempts > 0 ? errorsPerSec / attempts : null;
}
