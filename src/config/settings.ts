import type { OutputPatterns, TlsOptions } from '../model/source.ts';
import { defaultThresholds, type Thresholds } from '../model/thresholds.ts';

export type ServiceSettings = {
  /** Its workers finish the jobs in hand when they get their stop signal. */
  readonly drains?: boolean;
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
  /** From --interval. Null leaves the pace to each source. */
  readonly intervalMs: number | null;
  /** What the context says of single services, by name. */
  readonly services: Readonly<Record<string, ServiceSettings>>;
};

export const defaultSettings: Settings = {
  context: null,
  sources: [],
  readOnly: false,
  protected: false,
  patterns: {},
  thresholds: defaultThresholds,
  tls: {},
  intervalMs: null,
  services: {},
};
