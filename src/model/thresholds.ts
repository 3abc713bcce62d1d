/** When a health rule speaks up. */
export type Thresholds = {
  /** Share of a service's jobs that fail. */
  readonly errorPercent: number;
  /** Load from which a service is saturated. */
  readonly loadPercent: number;
  /** Crashes of one service within five minutes that make a crash loop. */
  readonly crashes: number;
  /** How long a queue's next job may have waited. */
  readonly waitSeconds: number;
  /** How long one job may run. */
  readonly jobSeconds: number;
  /** How many failed jobs one queue may hold. Null for no limit. */
  readonly failedJobs: number | null;
  /** Memory of one worker, in MiB. Null for no limit. */
  readonly memoryMiB: number | null;
};

export const defaultThresholds: Thresholds = {
  errorPercent: 5,
  loadPercent: 90,
  crashes: 3,
  waitSeconds: 300,
  jobSeconds: 3600,
  failedJobs: null,
  memoryMiB: null,
};
