import type { OutputPatterns, TlsOptions } from '../model/source.ts';
import { defaultThresholds, type Thresholds } from '../model/thresholds.ts';

export type ServiceSettings = {
  /** Its workers finish the jobs in hand when they get their stop signal. */
  readonly drains?: boolean;
  /** The queues that its workers take jobs from, where they do not say. */
  readonly queues?: readonly string[];
};

/** What is in force, after flags, the environment and the config file were weighed. */
export type Settings = {
  readonly context: string | null;
  /** URLs, passwords included. */
  readonly sources: readonly string[];
  /** The context's recording: an absolute path, or a recording:// URL. */
  readonly recording: string | null;
  readonly readOnly: boolean;
  /** A write is confirmed by typing its target's name. */
  readonly protected: boolean;
  readonly patterns: OutputPatterns;
  readonly thresholds: Thresholds;
  readonly tls: TlsOptions;
  /** From --interval. Null leaves the pace to each source. */
  readonly intervalMs: number | null;
  /** How long a restart watches the first replacement of each service, and the last of all. */
  readonly watchSeconds: number;
  /** What the context says of single services, by name. */
  readonly services: Readonly<Record<string, ServiceSettings>>;
};

/** The flags that every command takes, and that bear on the settings. */
export type SettingsFlags = {
  readonly context?: string | undefined;
  readonly dotenv?: string | undefined;
  readonly ssh?: readonly string[];
  readonly readOnly?: boolean;
  readonly interval?: number | undefined;
  readonly insecure?: boolean;
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
};

export const maxIntervalSeconds = 300;

export const defaultSettings: Settings = {
  context: null,
  sources: [],
  recording: null,
  readOnly: false,
  protected: false,
  patterns: {},
  thresholds: defaultThresholds,
  tls: {},
  intervalMs: null,
  watchSeconds: 10,
  services: {},
};

/** The queues of those services that the settings name any for. */
export function queuesByService({ services }: Settings): Record<string, readonly string[]> {
  return Object.fromEntries(Object.entries(services).flatMap(([name, { queues }]) => (queues ? [[name, queues]] : [])));
}
