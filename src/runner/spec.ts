import type { Patterns } from '../process/output/patterns.ts';

export const stopSignals = ['TERM', 'INT', 'QUIT', 'HUP', 'USR1', 'USR2'] as const;
export type StopSignal = (typeof stopSignals)[number];

/** The largest setting for the logs' share of a broker. */
export const maxLogMb = 1024;

export const serviceDefaults = { count: 1, signal: 'TERM', settle: 5 } as const;

/** One service as the user describes it, by flags or in a pool file. Times are in seconds. */
export type ServiceSpec = Patterns & {
  readonly name: string;
  readonly command: readonly string[];
  readonly count: number;
  readonly signal: StopSignal;
  readonly settle: number;
  readonly shell?: boolean;
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly queues?: readonly string[];
  /** The user says that a worker finishes its jobs on the stop signal. */
  readonly drains?: boolean;
  /** From its framework's profile: a job that prints no end has failed. */
  readonly retriesSilently?: boolean;
  readonly stopFirst?: boolean;
  readonly killAfter?: number;
};

export type PoolSpec = {
  readonly name: string;
  readonly services: readonly ServiceSpec[];
};
