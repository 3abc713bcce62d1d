export type ReporterOptions = {
  /**
   * A Redis or MQTT URL to report straight to. Under `hivetop run` the pool is told instead.
   * Default: the environment variable HIVETOP_TO.
   */
  readonly to?: string;
  /** The service's name, when reporting straight to a broker. Default: the script's name. */
  readonly name?: string;
  /** The queues that this worker serves, when reporting straight to a broker. */
  readonly queues?: readonly string[];
  /** How many jobs it can run at once, which is a load of 100%. Default: 1. */
  readonly concurrency?: number;
  /** The most megabytes that log entries may take in Redis, when reporting straight to it. Default: 16. */
  readonly maxLogMb?: number;
  /** PEM text, for a broker with a private authority or one that wants a client certificate. */
  readonly tls?: { readonly ca?: string; readonly cert?: string; readonly key?: string };
};

export type LogLevel = 'fatal' | 'alert' | 'critical' | 'error' | 'warning' | 'notice' | 'info' | 'debug' | 'trace';

export type Reporter = {
  /**
   * Gives a handler that behaves the same, and counts each call as a job. A call that throws, or whose
   * promise rejects, is a failed job.
   */
  wrap<Handler extends (...args: never[]) => unknown>(handler: Handler): Handler;
  log(level: LogLevel, message: string, fields?: Readonly<Record<string, unknown>>): void;
  /**
   * On the stop signal, `hook` is called to stop taking jobs. Once it has resolved and no wrapped job is
   * running, the process exits.
   */
  onDrain(hook: () => unknown): void;
  /** The stop signal has come. */
  readonly draining: boolean;
  /** Sends the last entries and lets go of the broker, which would otherwise keep the process alive. */
  close(): Promise<void>;
};
