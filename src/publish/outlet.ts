import type { SourceAddress } from '../model/address.ts';
import type { LogEntry } from '../model/log-entry.ts';
import type { TlsOptions } from '../model/source.ts';
import type { PoolStatus } from '../protocols/pool/protocol.ts';
import type { Fields } from '../text/wire.ts';
import type { LogRing } from './log-ring.ts';

/** A pool, or a worker that reports for itself. */
export type Publishable = {
  readonly id: string;
  readonly logs: LogRing;
  /** Called when the status has changed. */
  readonly listeners: Set<() => void>;
  status(): PoolStatus;
  execute?(command: Fields): void;
};

/** What one round takes to the broker. */
export type Delivery = {
  readonly status: PoolStatus | null;
  readonly entries: readonly LogEntry[];
  /** The number of the first entry. */
  readonly first: number;
};

/** One unbroken link to a broker. It hands the commands that it hears to its subject. */
export type Outlet = {
  /** An operator is at work, and the next command is heard only in a round. */
  readonly expectsCommand?: boolean;
  /** Resolves once the broker has taken it, with the number of entries that it had no memory to spare for. */
  deliver(delivery: Delivery): Promise<number>;
  /** Takes the status away at once. */
  withdraw(): Promise<void>;
  close(): void;
};

export type BrokerOptions = {
  readonly tls: TlsOptions;
  /** The most that log entries may take in Redis. */
  readonly maxLogMb?: number;
};

export type ConnectOutlet = (subject: Publishable, signal: AbortSignal) => Promise<Outlet>;

/** Throws a UsageError for an address that it cannot use. */
export type OpenOutlet = (address: SourceAddress, options: BrokerOptions) => ConnectOutlet;
