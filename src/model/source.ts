import type { SourceAddress } from './address.ts';
import type { Controls } from './controls.ts';
import type { LogEntry } from './log-entry.ts';
import type { Machine } from './machine.ts';
import type { Observation } from './observation.ts';
import type { Pending } from './pending.ts';

/** PEM text. */
export type TlsOptions = {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  /** Takes any server's certificate. */
  readonly insecure?: boolean;
};

/** Regexes over a worker's output that mark a job's success, failure and start, and a pause between jobs. */
export type OutputPatterns = {
  readonly ok?: string;
  readonly fail?: string;
  readonly start?: string;
  readonly idle?: string;
};

/**
 * What the caller will use, so that a source can skip the rest. `workers`: it acts on workers, and needs no queue's
 * figures. `health`: it judges, and needs no stored jobs beyond those that tell whose failures are whose.
 * `jobs`: it needs the queues' names, and reads their jobs itself. `logs`: it reads only logs.
 */
export type Needs = 'workers' | 'health' | 'jobs' | 'logs' | 'everything';

export type SourceOptions = {
  /** This machine, or the one that `?ssh=` names. The adapter never sees that parameter. */
  readonly machine: Machine;
  readonly tls: TlsOptions;
  readonly patterns: OutputPatterns;
  /** The caller is a command that works from the first answers, so they should be complete rather than quick. */
  readonly once: boolean;
  /** From --interval: the server is to be polled no more often than this. */
  readonly intervalMs?: number;
  /** Everything unless given. */
  readonly needs?: Needs;
  /** The caller is a command that writes. */
  readonly changes?: boolean;
  /** The caller wants only the queue of this name. */
  readonly queue?: string;
  /** From the context: the queues that each service works on, by the service's name. */
  readonly queues?: Readonly<Record<string, readonly string[]>>;
  /** For a recording: later log entries are left out. */
  readonly until?: number;
  /** The caller is a command that acts on workers, so they may be asked questions. */
  readonly acting?: boolean;
  /** Nothing may be written, not even what a question to a worker needs. */
  readonly readOnly?: boolean;
};

export type LogSink = {
  entry(entry: LogEntry): void;
  /** Something the reader should know: entries were missed or malformed, or there is no history. */
  notice(text: string): void;
};

/** With this, a source gives the last `limit` entries that `select` keeps, in place of the last `history` of all. */
export type LogSearchRequest = {
  readonly limit: number;
  readonly since?: number;
  /** Text that one of these does not match holds no wanted entry, and need not be parsed. */
  readonly required: readonly RegExp[];
  select(entries: readonly LogEntry[]): LogEntry[];
};

export type LogRequest = {
  /** How many stored entries are wanted, at most. */
  readonly history: number;
  /** Where live entries go. Without it only the history is wanted. */
  readonly live: LogSink['entry'] | null;
  readonly notice: LogSink['notice'];
  /** Lets a source that can search its own history do so. */
  readonly search?: LogSearchRequest;
  /** A long read is getting on, so the wait for it starts over. */
  readonly progress?: () => void;
  /** The live stream has ended for good. */
  readonly ended?: () => void;
};

/**
 * One unbroken link to a server. It neither retries nor times out by itself: the core gives every call a
 * deadline, and after a failure it closes the connection, keeps the last observations as stale and connects anew.
 */
export type Connection = {
  /** How long to wait before the next poll, read after each one. 1 s unless given, and never less than --interval. */
  readonly pollMs?: number;
  /** Grows as bytes arrive from the server. While it does, no deadline runs out. */
  readonly bytesReceived?: number;
  /** Set while the server answers with old data, as a replica does that has lost its master. Read after each poll. */
  readonly stale?: { readonly reason: string; readonly since: number | null };
  /** What is pending and belongs to no observation, read after each poll. */
  readonly pending?: readonly Pending[];
  /** Systems that are there but could not be read, each with the reason. Read after each poll, and a finding. */
  readonly unreadable?: readonly string[];
  /** Sentences for the user that belong to no observation, read after each poll. */
  readonly notices?: readonly string[];
  /**
   * Gives every system found. An observation or a row that is the very same object again has not changed.
   * Throws a SourceError that names the cause, without the source's name.
   */
  poll(): Promise<readonly Observation[]>;
  /** What can be done to a system that `poll` has given. */
  controls?(systemId: string): Controls | undefined;
  /** Rejects if the link is dead. Given where it is cheaper than a poll, for callers that want only logs. */
  ping?(): Promise<void>;
  /**
   * Starts the live stream, then resolves with the history, oldest first. The core holds live entries
   * back meanwhile, drops those that the history has too, and drops history it has already shown.
   */
  readLogs?(request: LogRequest): Promise<readonly LogEntry[]>;
  /** Its history and live entries never overlap, so equal entries were really logged twice. */
  readonly logsNeverRepeat?: true;
  /** Lets go of every socket and timer at once, even when the server is frozen. */
  close(): void;
};

/** Lives as long as the session, so it can remember things across connections. */
export type Source = {
  /** Shown on screen and in errors. Holds no password. */
  readonly name: string;
  readonly kind: string;
  /** What a poll looks for, to say when it finds nothing: "Sidekiq, BullMQ". */
  readonly looksFor: string;
  /** Its URL turns the check of the server's certificate off. */
  readonly isInsecure?: boolean;
  /** Given where it is reached through other machines. */
  readonly machines?: readonly Machine[];
  /** Sentences for the user that hold whatever its connection does. */
  readonly notices?: readonly string[];
  /** When `signal` aborts, it gives up and leaves nothing open. */
  connect(signal: AbortSignal): Promise<Connection>;
  /** Lets go of what outlives its connections, such as a login. */
  close?(): void;
};

/** Throws a UsageError for an address that the adapter cannot use. */
export type OpenSource = (address: SourceAddress, options: SourceOptions) => Source;
