import type { OutputPatterns, TlsOptions } from '../model/source.ts';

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
  /** Memory of one worker, in MiB. Null for no limit. */
  readonly memoryMiB: number | null;
};

const defaultThresholds: Thresholds = {
  errorPercent: 5,
  loadPercent: 90,
  crashes: 3,
  waitSeconds: 300,
  memoryMiB: null,
};

/** What is in force, after flags, the environment and the config file were weighed. */
export type Settings = {
  readonly context: string | null;
  /** URLs, passwords included. */
  readonly sources: readonly string[];
  readonly readOnly: boolean;
  /** A write is confirmed by typing its target's name. */
  readonly protected: boolean;
  readonly patterns: OutputPatterns;
  readonly thresholds: Thresholds;
  readonly tls: TlsOptions;
};

export const defaultSettings: Settings = {
  context: null,
  sources: [],
  readOnly: false,
  protected: false,
  patterns: {},
  thresholds: defaultThresholds,
  tls: {},
};
