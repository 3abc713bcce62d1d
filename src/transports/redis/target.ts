import { readFileSync } from 'node:fs';
import { describeError, UsageError } from '../../errors.ts';
import type { SourceAddress } from '../../model/address.ts';
import type { TlsOptions } from '../../model/source.ts';
import { cleanName } from '../../text/clean.ts';
import { checkParams } from '../address.ts';
import { findParam, locateRedis, locationParams, paramLetters, type RedisLocation } from './url.ts';

export type Credentials = { readonly username: string | null; readonly password: string | null };

export type RedisTls = TlsOptions & {
  /** The name to expect in the certificate, where it is not the host's. */
  readonly servername?: string;
  /** The authority is checked, and the name is not. */
  readonly anyName?: boolean;
};

/** What a Redis URL names. */
export type RedisTarget = Credentials &
  Omit<RedisLocation, 'db'> & {
    readonly db: number;
    /** 4 or 6 for one kind of IP address, 0 for either. */
    readonly family: number;
    readonly tls: RedisTls | null;
    readonly prefix: string | null;
    /** Queues to read even if no search finds them. */
    readonly queues: readonly string[];
    /** Horizon's own key prefix, where `prefix` is Laravel's. */
    readonly horizonPrefix: string | null;
    /** Workers may be asked questions while they are only watched. */
    readonly inspect: boolean;
    readonly sentinelCredentials: Credentials | null;
  };

/** Each parameter that hivetop acts on, under the names that the common clients give it. */
const params = {
  ...locationParams,
  prefix: ['prefix', 'keyPrefix', 'global_keyprefix', 'namespace'],
  queues: ['queues'],
  horizon: ['horizon'],
  inspect: ['inspect'],
  username: ['username', 'user'],
  password: ['password', 'auth', 'pass'],
  sentinelUsername: ['sentinelUsername'],
  sentinelPassword: ['sentinelPassword'],
  family: ['family'],
  tls: ['tls', 'ssl'],
  verify: [
    'ssl_cert_reqs',
    'verifyPeer',
    'ssl[verify_peer]',
    'ssl_verify',
    'verify_mode',
    'ssl_params[verify_mode]',
    'rejectUnauthorized',
    'tls[rejectUnauthorized]',
  ],
  skipVerify: ['skip_verify', 'insecure'],
  verifyName: ['ssl_check_hostname', 'ssl[verify_peer_name]'],
  servername: ['servername', 'sni', 'ssl[peer_name]', 'tls[servername]'],
  ca: ['ssl_ca_certs', 'ssl[cafile]'],
  cert: ['ssl_certfile', 'ssl[local_cert]'],
  key: ['ssl_keyfile', 'ssl[local_pk]'],
} as const;

const knownLetters = new Set(Object.values(params).flat().map(paramLetters));

/** Parameters that tune the application's own client. They change neither which data is meant nor what is checked. */
const clientTuning =
  /timeout|retr[yi]|backoff|pool|keepalive|idle|conn|health|protocol|client|cod(e|ing)|charset|delay|buffer|cach[ei]|persist|readonly|route|redirect|serializ|compress|driver|alias|^(enable|disable|auto|max|min|lib|show|string|unstable|socket|allow|ssl.|tls.|id$)/;

const isOff = (value: string | null): boolean => /^(?:(?:cert_|verify_)?none|false|no|off|0)$/i.test(value ?? '');
const isOn = (value: string | null): boolean => value !== null && !isOff(value);

function tlsOf(address: SourceAddress, given: TlsOptions): RedisTls | null {
  const param = (name: keyof typeof params): string | null => findParam(address, params[name]);
  if (!/^(?:rediss|valkeys)|(?:ssl|tls)$/.test(address.scheme) && !isOn(param('tls'))) return null;
  const pem = (name: 'ca' | 'cert' | 'key'): string | undefined => {
    const file = param(name);
    try {
      return given[name] ?? (file ? readFileSync(file, 'utf8') : undefined);
    } catch (error) {
      throw new UsageError(`${address.label}: cannot read ${cleanName(file ?? '')}: ${describeError(error)}`);
    }
  };
  return {
    ca: pem('ca'),
    cert: pem('cert'),
    key: pem('key'),
    insecure:
      given.insecure || isOff(param('verify')) || isOn(param('skipVerify')) || address.path.endsWith('#insecure'),
    anyName: isOff(param('verifyName')) || param('verify') === 'CA',
    servername: param('servername') ?? undefined,
  };
}

/** Throws a UsageError for a URL that cannot be used. */
export function parseRedisTarget(address: SourceAddress, tls: TlsOptions): RedisTarget {
  const { label } = address;
  const param = (name: keyof typeof params): string | null => findParam(address, params[name]);
  const unknown = [...address.params].filter(
    ([name]) => !knownLetters.has(paramLetters(name)) && !clientTuning.test(paramLetters(name)),
  );
  checkParams({ ...address, params: new URLSearchParams(unknown) }, [
    'prefix',
    'db',
    'queues',
    'master',
    'password',
    'horizon',
    'inspect',
  ]);

  const { db, ...location } = locateRedis(address);
  if (location.mode === 'standalone' && location.servers.length > 1)
    throw new UsageError(`${label}: several hosts need redis+sentinel:// or redis+cluster://`);
  if (location.mode !== 'sentinel' && address.params.has('master'))
    throw new UsageError(`${label}: ?master= needs redis+sentinel://`);
  if (!/^\d{1,9}$/.test(db)) throw new UsageError(`${label}: the database must be a number, as in redis://host:6379/0`);
  if (location.mode === 'cluster' && Number(db) !== 0) throw new UsageError(`${label}: a cluster has only database 0`);
  if (param('prefix') === '') throw new UsageError(`${label}: ?prefix= is empty`);
  const family = /^(?:ipv)?([046])$/i.exec(param('family') ?? '0')?.[1];
  if (!family) throw new UsageError(`${label}: ?family= must be 0, 4 or 6`);

  const sentinelPassword = param('sentinelPassword');
  return {
    ...location,
    db: Number(db),
    family: Number(family),
    username: address.username ?? param('username'),
    password: address.password ?? param('password'),
    tls: tlsOf(address, tls),
    prefix: param('prefix'),
    queues: param('queues')?.split(',').filter(Boolean) ?? [],
    horizonPrefix: param('horizon'),
    inspect: isOn(param('inspect')),
    sentinelCredentials: sentinelPassword ? { username: param('sentinelUsername'), password: sentinelPassword } : null,
  };
}
