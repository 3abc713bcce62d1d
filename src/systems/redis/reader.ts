import type { Cluster, Redis } from 'ioredis';
import type { Controls } from '../../model/controls.ts';
import type { LogEntry } from '../../model/log-entry.ts';
import type { Observation } from '../../model/observation.ts';
import type { Pending } from '../../model/pending.ts';
import type { LogRequest, SourceOptions } from '../../model/source.ts';
import type { Refusal } from '../../model/write.ts';
import type { BulkReads } from '../kit/bulk-reads.ts';
import type { RemoteClock } from '../kit/remote-clock.ts';

/** One connection to a Redis database, shared by the readers of every system in it. */
export type RedisLink = {
  /** Speaks RESP2. Commands do not wait for earlier replies, so those of one tick share a round trip. */
  readonly client: Redis | Cluster;
  readonly db: number;
  /** The `?prefix=` of the URL. */
  readonly prefix: string | null;
  /** The `?horizon=` of the URL. */
  readonly horizonPrefix: string | null;
  /** The `?inspect=` of the URL: workers may be asked questions while they are only watched. */
  readonly inspect: boolean;
  /** As in SourceOptions. */
  readonly once: boolean;
  readonly acting: boolean;
  readonly changes: boolean;
  readonly readOnly: boolean;
  readonly machine: SourceOptions['machine'];
  /** From --interval. The source polls no more often, so a reader that counts in polls slows down with it. */
  readonly intervalMs: number | undefined;
  /** The server's clock. It is not `isKnown` where TIME is not allowed. */
  readonly clock: RemoteClock;
  /** Every read that may be large goes through this, by itself or with a Pager, so that polls stay live. */
  readonly bulk: BulkReads;
  readonly needs: NonNullable<SourceOptions['needs']>;
  /** A replica has the master's keys, and none of its clients. */
  isReplica(): boolean;
  /** Why nothing may be written: the server is a replica. Every write asks when it is planned. */
  writeRefusal(): Refusal | null;
  /** The reader's own, and outlives the link: for it to note what it could not find again after a reconnect. */
  readonly remembered: Set<string>;
  /** The server, or each master of a cluster. */
  nodes(): readonly Redis[];
  /** The server's clock in milliseconds, or ours where TIME is not allowed. */
  now(): number;
  /** The keys found so far for one of the reader's `patterns`. They may have gone since. */
  keys(pattern: string): readonly string[];
  /** The search has looked at every key, and kept all that it found. */
  hasAllKeys(): boolean;
  /** Another connection to the same database, as a subscriber needs. The reader closes it. */
  connect(signal: AbortSignal): Promise<Redis | Cluster>;
};

/** Reads one kind of system. It lives as long as its link. */
export type RedisReader = {
  /** SCAN patterns that find the system. The search goes on in the background, and keeps 50,000 keys of each. */
  readonly patterns: readonly string[];
  /** As `Connection.pending`. */
  readonly pending?: readonly Pending[];
  /** Keys of its patterns that a queue of this name would have under a prefix, or under its usual ones. */
  keysOf?(prefix: string | null, queue: string): readonly string[];
  /** Gives nothing when the system is not there. Throws a SourceError when this user may not look for it. */
  poll(): Promise<readonly Observation[]>;
  /** Undefined for the system of another reader. */
  controls?(systemId: string): Controls | undefined;
  /** As `Connection.readLogs`. It is called after the first poll, and later polls feed the live stream. */
  readLogs?(request: LogRequest): Promise<readonly LogEntry[]>;
  close?(): void;
};

export type CreateReader = (link: RedisLink) => RedisReader;
