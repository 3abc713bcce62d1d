import type { SourceAddress } from '../../model/address.ts';
import { canonicalHost } from '../address.ts';
import { defaultPorts } from '../endpoints.ts';

/* Where a Redis URL leads, in the spellings of the common clients. It loads no client, and refuses nothing. */

export type HostPort = { readonly host: string; readonly port: number };
export type ServerAddress = HostPort | { readonly path: string };

export const redisSchemes: readonly string[] = [
  ...['redis', 'rediss', 'valkey', 'valkeys'].flatMap((name) => [name, `${name}+sentinel`, `${name}+cluster`]),
  ...['redis+unix', 'valkey+unix', 'redis+socket', 'redis-socket', 'unix', 'redis+ssl', 'redis+tls', 'tcp', 'tls'],
  ...['sentinel', 'redis-sentinel', 'rediss-sentinel'],
];

export type RedisLocation = {
  readonly mode: 'standalone' | 'sentinel' | 'cluster';
  /** The server, the sentinels, or some nodes of the cluster. */
  readonly servers: readonly ServerAddress[];
  /** As written. */
  readonly db: string;
  /** The name that the sentinels know the master by. */
  readonly master: string | null;
};

/** Clients write one parameter as `key_prefix`, `keyPrefix` or `ssl[cafile]`; only its letters count. */
export function paramLetters(name: string): string {
  return name.toLowerCase().replace(/[^a-z]/g, '');
}

/** The value of the first of `names` that the URL has. */
export function findParam({ params }: SourceAddress, names: readonly string[]): string | null {
  const values = new Map([...params].map(([name, value]) => [paramLetters(name), value]));
  return names.map((name) => values.get(paramLetters(name))).find((value) => value !== undefined) ?? null;
}

export const locationParams = {
  db: ['db', 'database', 'virtual_host'],
  master: ['master', 'master_name', 'sentinelMasterId', 'service', 'name'],
  socket: ['path'],
  /** go-redis lists further nodes or sentinels so. */
  servers: ['addr'],
} as const;

export function locateRedis(address: SourceAddress): RedisLocation {
  const { scheme, endpoints, params } = address;
  const [path = '', fragment] = address.path.split('#');
  const further = params.getAll('addr').map((text) => {
    const [, host = text, port] = /^\[?(.*?)\]?:(\d+)$/.exec(text) ?? [];
    return { host, port: port ? Number(port) : null };
  });
  const isSentinel = scheme.endsWith('sentinel') || params.has('master_name');
  const mode = isSentinel ? 'sentinel' : scheme.endsWith('cluster') || further.length > 0 ? 'cluster' : 'standalone';
  const isSocketPath = mode === 'standalone' && endpoints.length === 0 && !/^\/?\d*$/.test(path);
  const socket = isSocketPath ? address.path : findParam(address, locationParams.socket);
  const segments = isSocketPath ? [] : path.split('/').filter(Boolean);
  const named = isSentinel && /\D/.test(segments[0] ?? '') ? segments.shift() : fragment;
  const usualPort = isSentinel ? defaultPorts.sentinel : defaultPorts.redis;
  const hosts = [...(endpoints.length > 0 ? endpoints : [{ host: 'localhost', port: null }]), ...further];
  return {
    mode,
    servers: socket ? [{ path: socket }] : hosts.map(({ host, port }) => ({ host, port: port ?? usualPort })),
    db: findParam(address, locationParams.db) || segments.join('/') || '0',
    master: isSentinel ? (findParam(address, locationParams.master) ?? named ?? null) : null,
  };
}

/** One key for each server of the URL, with the database. */
function serverKeys(address: SourceAddress): string[] {
  const { servers, db } = locateRedis(address);
  return servers.map((server) => {
    if ('path' in server) return `${new URL(`file:///${server.path}`).pathname.replace(/\/+/g, '/')}/${Number(db)}`;
    return `${canonicalHost(server.host)}:${server.port}/${Number(db)}`;
  });
}

/** However each is spelled. A Sentinel's URL that names no master may lead to any of its masters. */
export function sameRedisDatabase(first: SourceAddress, second: SourceAddress): boolean {
  const [one, other] = [locateRedis(first).master, locateRedis(second).master];
  const keys = serverKeys(first);
  return (one ?? other) === (other ?? one) && serverKeys(second).some((key) => keys.includes(key));
}
