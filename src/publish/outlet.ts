import { unique } from '../collections.ts';
import { UsageError } from '../errors.ts';
import type { SourceAddress } from '../model/address.ts';
import type { LogEntry } from '../model/log-entry.ts';
import type { TlsOptions } from '../model/source.ts';
import type { PoolStatus } from '../protocols/pool/protocol.ts';
import type { Fields } from '../text/wire.ts';
import { parseAddress } from '../transports/address.ts';
import type { LogRing } from './log-ring.ts';

/** A pool, or a worker that reports for itself. */
export type Subject = {
  readonly id: string;
  readonly logs: LogRing;
  /** Called when the status has changed. */
  readonly listeners: Set<() => void>;
  status(): PoolStatus;
  execute?(command: Fields): void;
};

/** What one round takes to the broker. */
export type Parcel = {
  readonly status: PoolStatus | null;
  readonly entries: readonly LogEntry[];
  /** The number of the first entry. */
  readonly first: number;
};

/** One unbroken link to a broker. It hands the commands that it hears to its subject. */
export type Outlet = {
  /** An operator is at work, and the next command is heard only in a round. */
  readonly expectsCommand?: boolean;
  /** Resolves once the broker has taken it all. */
  deliver(parcel: Parcel): Promise<void>;
  /** Takes the status away at once. */
  withdraw(): Promise<void>;
  close(): void;
};

type ConnectOutlet = (subject: Subject, signal: AbortSignal) => Promise<Outlet>;

/** Throws a UsageError for an address that it cannot use. */
export type OpenOutlet = (address: SourceAddress, tls: TlsOptions) => ConnectOutlet;

export type Broker = {
  /** Holds no password. */
  readonly name: string;
  readonly secrets: readonly string[];
  readonly connect: ConnectOutlet;
};

/** Hiding a shorter password would garble ordinary words, and so give it away. */
const shortestSecret = 4;

/** As typed, in a URL and in a JSON line, where PHP also escapes a slash. */
function spellings(secret: string): string[] {
  const inJson = JSON.stringify(secret).slice(1, -1);
  return [secret, encodeURIComponent(secret), inJson, inJson.replaceAll('/', '\\/')];
}

function loadOutlet(scheme: string): Promise<{ open: OpenOutlet }> {
  if (/^rediss?(\+sentinel|\+cluster)?$/.test(scheme)) return import('./redis-outlet.ts');
  if (/^(mqtts?|wss?)$/.test(scheme)) return import('./mqtt-outlet.ts');
  throw new UsageError(`a pool publishes to Redis or MQTT (redis://host, mqtt://host), not to ${scheme}://`);
}

/** Checks the URL and loads its client library. It does not connect yet. */
export async function openBroker(url: string, tls: TlsOptions): Promise<Broker> {
  const address = parseAddress(url);
  const { password, params } = address;
  const secrets = [password, params.get('sentinelPassword'), params.get('salt')].flatMap((secret) =>
    secret && secret.length >= shortestSecret ? spellings(secret) : [],
  );
  const connect = (await loadOutlet(address.scheme)).open(address, tls);
  return { name: address.label, secrets: unique(secrets), connect };
}
