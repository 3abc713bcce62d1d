import { UsageError } from '../errors.ts';
import type { SourceAddress } from '../model/address.ts';
import { parseAddress } from '../transports/address.ts';
import { defaultPortOf } from '../transports/endpoints.ts';

/** Puts in each `${NAME}`. In credentials and parameters the value is escaped, so it may hold any character. */
export function expandVariables(url: string, whenUnset: (name: string) => string): string {
  return url.replace(/\$\{(\w+)\}/g, (_, name: string, offset: number) => {
    const value = process.env[name] || whenUnset(name);
    const before = url.slice(0, offset);
    const isData = before.includes('?') || (before.includes('://') && url.includes('@', offset));
    return isData ? encodeURIComponent(value) : value;
  });
}

/** A comma parts two URLs only ahead of a scheme: one URL may list several hosts. */
export function splitSources(list: string): string[] {
  return list.split(/[\s,]*\s[\s,]*|,(?=[a-z][a-z\d+]*:\/\/|$)/i).filter(Boolean);
}

function places({ scheme, endpoints, path }: SourceAddress): string[] {
  if (endpoints.length === 0) return [path.replace(/\/+/g, '/')];
  const isRedis = scheme.startsWith('redis');
  const usualPort = defaultPortOf(scheme);
  // The databases of one Redis often serve different fleets. No path means database 0.
  const database = isRedis ? path.replace(/\/$/, '').replace(/\/0*(\d*)$/, (_, digits) => digits && `/${digits}`) : '';
  return endpoints.map(({ host, port }) => {
    const name = host.toLowerCase().replace(/\.$/, '');
    return `${/^(?:127\.0\.0\.1|::1|0\.0\.0\.0)$/.test(name) ? 'localhost' : name}:${port ?? usualPort}${database}`;
  });
}

/** Whether two URLs lead to one server, however each is spelled and whoever logs in. */
export function sameServer(first: string, second: string): boolean {
  try {
    const known = places(parseAddress(first));
    return places(parseAddress(second)).some((place) => known.includes(place));
  } catch (error) {
    // A URL that cannot be read leads nowhere, and is reported when it is used.
    if (error instanceof UsageError) return false;
    throw error;
  }
}

const publicParams = ['bus', 'role', 'prefix', 'monitor'];

/** For printing: says that there is a password or a secret parameter, but not what it is. */
export function maskUrl(url: string): string {
  const { label, username, password, params } = parseAddress(url);
  // A user name on its own is often a token.
  const login = password === null ? username && '***@' : `${encodeURIComponent(username ?? '')}:***@`;
  const query = [...params].map(([name, value]) => {
    // `monitor` may be a URL with a login of its own.
    const isPublic = publicParams.includes(name) && !value.includes('@');
    return `${encodeURIComponent(name)}=${isPublic ? encodeURIComponent(value) : '***'}`;
  });
  return label.replace('://', `://${login ?? ''}`) + (query.length > 0 ? `?${query.join('&')}` : '');
}
