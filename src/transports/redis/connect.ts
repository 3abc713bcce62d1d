import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { unique } from '../../collections.ts';
import { describeError, RefusedError, SourceError } from '../../errors.ts';
import type { Machine } from '../../model/machine.ts';
import { cleanName } from '../../text/clean.ts';
import { formatList } from '../../text/format.ts';
import { tunnelOptions } from '../redis-tunnel.ts';
import { explainConnectError, isLasting } from './connect-errors.ts';
import { describeRedisError, replyCode } from './replies.ts';
import { hasOtherMasters, readServerInfo, type ServerInfo } from './server-info.ts';
import type { Credentials, RedisTarget } from './target.ts';
import { tlsFor } from './tls.ts';
import type { HostPort, ServerAddress } from './url.ts';

/** One unbroken link: it never reconnects, and never sends a command a second time. */
const unbroken = {
  protocol: 2,
  lazyConnect: true,
  enableReadyCheck: false,
  autoResendUnfulfilledCommands: false,
  disableClientInfo: true,
  maintNotifications: 'disabled',
  // A frozen server never answers a polite goodbye.
  disconnectTimeout: 0,
} as const satisfies RedisOptions;

/** A server without TLS takes the handshake for the start of a command, and waits in silence for the rest. */
const tlsHandshakeMs = 3500;

type Server = ServerInfo & {
  readonly client: Redis;
  /** It took the credentials. A server with no password takes none. */
  readonly signedIn: boolean;
};

/** Opens the connections of one attempt, and keeps track of them so that none is left behind. */
class Dialer {
  readonly #open = new Set<Redis | Cluster>();
  #ended = false;

  constructor(
    private readonly target: RedisTarget,
    private readonly machine: Machine | undefined,
  ) {}

  closeAllBut(kept?: Redis | Cluster): void {
    const nodes: readonly unknown[] = kept && 'nodes' in kept ? kept.nodes() : [];
    for (const client of this.#open) if (client !== kept && !nodes.includes(client)) client.disconnect();
    this.#ended = true;
  }

  /** Runs `work` on a new client. The client's own rejection says only "closed"; the cause comes as an event. */
  async #start<T>(client: Redis | Cluster, work: () => Promise<T>): Promise<T> {
    if (this.#ended) throw new SourceError('the attempt to connect was given up');
    let cause: unknown;
    this.#open.add(client);
    client.on('error', (error: Error & { lastNodeError?: Error }) => {
      cause ??= error.lastNodeError ?? error;
    });
    try {
      await client.connect();
      return await work();
    } catch (error) {
      if (error instanceof SourceError) throw error;
      throw new (isLasting(cause ?? error) ? RefusedError : SourceError)(
        explainConnectError(cause ?? error, this.target.tls !== null),
        { cause: error },
      );
    }
  }

  server(address: ServerAddress, { username, password }: Credentials): Promise<Server> {
    const tls = tlsFor(this.target, address);
    const connectTimeout = tls ? tlsHandshakeMs : 0;
    const client = new Redis({
      ...unbroken,
      ...address,
      ...tunnelOptions(this.machine),
      family: this.target.family,
      tls,
      connectTimeout,
      retryStrategy: null,
    });
    const signIn = async (): Promise<boolean> => {
      if (username === null && password === null) return false;
      try {
        await client.call('auth', username === null ? [password ?? ''] : [username, password ?? '']);
        return true;
      } catch (error) {
        if (/no password is set|without any password configured/.test(describeError(error))) return false;
        throw error;
      }
    };
    return this.#start(client, async () => {
      const [signedIn, info] = await Promise.all([signIn(), readServerInfo(client)]);
      return { ...info, client, signedIn };
    });
  }

  async database(address: ServerAddress): Promise<Redis | Cluster> {
    const { db, mode: wanted } = this.target;
    const { client, mode, isReplica } = await this.server(address, this.target);
    if (mode === 'sentinel')
      throw new RefusedError('this is a Sentinel; write the URL as redis+sentinel://host:port/name');
    if (mode === 'cluster' && db === 0 && (isReplica || (await hasOtherMasters(client)))) return this.cluster();
    if (wanted === 'sentinel' && isReplica) throw new SourceError('the master is being replaced by a failover');
    if (db !== 0) {
      await client.select(db).catch((error) => {
        throw new (isLasting(error) ? RefusedError : SourceError)(
          `cannot use database ${db}: ${describeRedisError(error)}`,
        );
      });
    }
    return client;
  }

  async master(sentinel: ServerAddress): Promise<HostPort> {
    const { sentinelCredentials, master, password } = this.target;
    // Sentinels often have no password where the data has one, or else the same one.
    const { client, mode } = await this.server(
      sentinel,
      sentinelCredentials ?? { username: null, password: null },
    ).catch((error: Error) => {
      if (replyCode(error.cause) !== 'NOAUTH' || password === null) throw error;
      return this.server(sentinel, this.target);
    });
    if (mode !== null && mode !== 'sentinel')
      throw new RefusedError('this is no Sentinel; write the URL as redis://host:port');
    const masterNames = async (): Promise<string[]> =>
      ((await client.call('sentinel', 'masters')) as string[][]).map(
        (fields) => fields[fields.indexOf('name') + 1] ?? '',
      );
    const names = master === null ? await masterNames() : [master];
    const found = names.length === 1 && (await client.call('sentinel', 'get-master-addr-by-name', ...names));
    if (Array.isArray(found)) return { host: String(found[0]), port: Number(found[1]) };
    const watched = cleanName(formatList(await masterNames())) || 'none';
    const trouble =
      master === null
        ? 'name the master, as in redis+sentinel://host:port/name'
        : `no master is named "${cleanName(master)}"`;
    throw new RefusedError(`${trouble}; the Sentinel watches ${watched}`);
  }

  async cluster(): Promise<Cluster> {
    const { servers, username, password } = this.target;
    // A plain connection comes first, because the cluster client hides why a node refused it.
    const { seed, mode, signedIn } = await firstToAnswer(servers, async (address) => ({
      seed: address as HostPort,
      ...(await this.server(address, this.target)),
    }));
    if (mode !== null && mode !== 'cluster')
      throw new RefusedError('this server is in no cluster; write the URL as redis://host:port');
    const credentials = signedIn ? { username: username ?? undefined, password: password ?? '' } : {};
    const cluster = new Cluster([seed], {
      lazyConnect: true,
      enableReadyCheck: false,
      clusterRetryStrategy: null,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      slotsRefreshTimeout: 5000,
      // Certificates are checked against names, so names must not be turned into addresses.
      dnsLookup: (host, done) => done(null, host),
      redisOptions: {
        ...unbroken,
        ...tunnelOptions(this.machine),
        ...credentials,
        family: this.target.family,
        tls: tlsFor(this.target, seed),
      },
    });
    cluster.on('+node', (node: Redis) => {
      node.options.tls = tlsFor(this.target, node.options as HostPort);
    });
    // Without one of its masters the client would go on with a part of the keys.
    cluster.on('-node', ({ options: { host, port } }: Redis) => {
      const address = `${host}:${port}`;
      if (cluster.status === 'ready' && cluster.slots.some((owners) => owners[0] === address)) cluster.disconnect();
    });
    await this.#start(cluster, async () => {});
    // Left to the first command, a master that cannot be reached would show only as a closed connection.
    const masters = cluster.nodes('master').filter(({ status }) => status === 'wait');
    await Promise.all(
      masters.map((node) => this.#start(node, async () => {}).catch(blame('node', node.options as HostPort))),
    );
    return cluster;
  }
}

/** Names a server that the user did not: one that a Sentinel or a cluster pointed to. */
function blame(role: string, { host, port }: HostPort): (error: Error) => never {
  return (error) => {
    error.message = `${role} ${cleanName(host)}:${port}: ${error.message}`;
    throw error;
  };
}

function firstToAnswer<T>(servers: readonly ServerAddress[], ask: (server: ServerAddress) => Promise<T>): Promise<T> {
  return Promise.any(servers.map(ask)).catch(({ errors }: AggregateError) => {
    const Failure = errors.every((error) => error instanceof RefusedError) ? RefusedError : SourceError;
    throw new Failure(unique(errors.map(describeRedisError)).join('; '));
  });
}

/**
 * Gives a ready client, to be closed with `disconnect()`, or throws a SourceError that names the cause.
 * Every address, also one that a Sentinel or a cluster announces, is as `machine` sees it.
 * The client emits `end` when the link is lost. When `signal` aborts first, nothing is left open.
 */
export async function connectRedis(
  target: RedisTarget,
  signal: AbortSignal,
  machine?: Machine,
): Promise<Redis | Cluster> {
  signal.throwIfAborted();
  const dialer = new Dialer(target, machine);
  const abort = (): void => dialer.closeAllBut();
  signal.addEventListener('abort', abort);
  let client: Redis | Cluster | undefined;
  try {
    if (target.mode === 'cluster') client = await dialer.cluster();
    else if (target.mode === 'standalone')
      client = await firstToAnswer(target.servers, (server) => dialer.database(server));
    else {
      const master = await firstToAnswer(target.servers, (sentinel) => dialer.master(sentinel));
      client = await dialer.database(master).catch(blame('the master at', master));
    }
    return client;
  } catch (error) {
    const { username, password } = target;
    if (username === null || password !== null || !(error instanceof RefusedError)) throw error;
    // Ruby's and Java's clients read `redis://secret@host` as a password, and others as a user without one.
    return await connectRedis({ ...target, username: null, password: username }, signal, machine).catch(() =>
      Promise.reject(error),
    );
  } finally {
    signal.removeEventListener('abort', abort);
    dialer.closeAllBut(client);
  }
}
