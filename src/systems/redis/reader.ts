import type { Cluster, Redis } from 'ioredis';
import type { Controls } from '../../model/controls.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import type { Observation } from '../../model/observation.ts';
import type { Pending } from '../../model/pending.ts';
import type { LogRequest } from '../../model/source.ts';

/** One connection to a Redis database, shared by the readers of every system in it. */
export type RedisLink = {
  /** Speaks RESP2. Commands sent in one tick go out together, also on a cluster. */
  readonly client: Redis | Cluster;
  readonly db: number;
  /** The `?prefix=` of the URL. */
  readonly prefix: string | null;
  /** As in SourceOptions. */
  readonly once: boolean;
  /** The reader's own, and outlives the link: for it to note what it could not find again after a reconnect. */
  readonly remembered: Set<string>;
  /** The server, or each master of a cluster. */
  nodes(): readonly Redis[];
  /** The server's clock in milliseconds, or ours where TIME is not allowed. */
  now(): number;
  /** The keys found so far for one of the reader's `patterns`. They may have gone since. */
  keys(pattern: string): readonly string[];
};

/** Reads one kind of system. It lives as long as its link. */
export type RedisReader = {
  /** SCAN patterns that find the system. The scan goes on in the background, a few pages each poll. */
  readonly patterns: readonly string[];
  /** As `Connection.pending`. */
  readonly pending?: readonly Pending[];
  /** Keys of its patterns that a queue of this name would have under the link's prefix. */
  keysOf?(prefix: string, queue: string): readonly string[];
  /** Takes new keys of its patterns, to make a start on them while the scan goes on. A poll follows. */
  prepare?(keys: readonly string[]): Promise<void>;
  /** Gives no report when the system is not there. */
  poll(): Promise<readonly Observation[]>;
  /** Undefined for the system of another reader. */
  controls?(systemId: string): Controls | undefined;
  /** As `Connection.readLogs`. It is called after the first poll, and later polls feed the live stream. */
  readLogs?(request: LogRequest): Promise<readonly LogEntry[]>;
  close?(): void;
};

export type CreateReader = (link: RedisLink) => RedisReader;
