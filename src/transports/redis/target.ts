import { UsageError } from '../../errors.ts';
import type { SourceAddress } from '../../model/address.ts';
import type { TlsOptions } from '../../model/source.ts';
import { checkParams } from '../address.ts';
import { defaultPorts } from '../endpoints.ts';

export type Credentials = { readonly username: string | null; readonly password: string | null };
export type HostPort = { readonly host: string; readonly port: number };
export type ServerAddress = HostPort | { readonly path: string };

/** What a Redis URL names. */
export type RedisTarget = Credentials & {
  readonly mode: 'standalone' | 'sentinel' | 'cluster';
  /** The server, the sentinels, or some nodes of the cluster. */
  readonly servers: readonly ServerAddress[];
  readonly db: number;
  readonly tls: TlsOptions | null;
  readonly prefix: string | null;
  /** The name that the sentinels know the master by. */
  readonly master: string | null;
  readonly sentinelCredentials: Credentials | null;
};

const commonParams = ['prefix', 'db'];
const sentinelParams = ['master', 'sentinelUsername', 'sentinelPassword'];

/** Throws a UsageError for a URL that cannot be used. */
export function parseRedisTarget(address: SourceAddress, tls: TlsOptions): RedisTarget {
  const { scheme, endpoints, path, params, label } = address;
  const mode = scheme.endsWith('+sentinel') ? 'sentinel' : scheme.endsWith('+cluster') ? 'cluster' : 'standalone';
  checkParams(address, mode === 'sentinel' ? [...commonParams, ...sentinelParams] : commonParams);
  if (mode === 'standalone' && endpoints.length > 1) {
    throw new UsageError(`${label}: several hosts need ${scheme}+sentinel:// or ${scheme}+cluster://`);
  }

  const isSocket = mode === 'standalone' && endpoints.length === 0 && !/^\/?\d*$/.test(path);
  const segments = isSocket ? [] : path.split('/').filter(Boolean);
  const master =
    mode === 'sentinel' ? (params.get('master') ?? (/\D/.test(segments[0] ?? '') ? segments.shift() : null)) : null;
  const db = params.get('db') ?? (segments.join('/') || '0');
  if (!/^\d{1,9}$/.test(db)) throw new UsageError(`${label}: the database must be a number, as in redis://host:6379/0`);
  if (mode === 'cluster' && Number(db) !== 0) throw new UsageError(`${label}: a cluster has only database 0`);
  if (params.get('prefix') === '') throw new UsageError(`${label}: ?prefix= is empty`);

  const defaultPort = mode === 'sentinel' ? defaultPorts.sentinel : defaultPorts.redis;
  const hosts = endpoints.length > 0 ? endpoints : [{ host: 'localhost', port: null }];
  const sentinelPassword = params.get('sentinelPassword');
  return {
    mode,
    servers: isSocket ? [{ path }] : hosts.map(({ host, port }) => ({ host, port: port ?? defaultPort })),
    db: Number(db),
    username: address.username,
    password: address.password,
    tls: scheme.startsWith('rediss') ? tls : null,
    prefix: params.get('prefix'),
    master: master ?? null,
    sentinelCredentials: sentinelPassword
      ? { username: params.get('sentinelUsername'), password: sentinelPassword }
      : null,
  };
}
