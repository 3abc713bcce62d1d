import { parseAddress } from '../transports/address.ts';
import { isAlwaysLocal, isSharedServer, parseDestination } from '../transports/ssh/destination.ts';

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
  return list.split(/[\s,]*\s[\s,]*|,(?=[a-z][a-z\d+-]*:\/\/|$)/i).filter(Boolean);
}

/**
 * The URL once for each SSH destination, unless it names its own or is always read here. A server that they all share
 * stays one source, or its jobs would be counted once for each.
 */
export function onEachHost(url: string, destinations: readonly string[]): string[] {
  if (destinations.length === 0) return [url];
  const address = parseAddress(url);
  if (address.params.has('ssh') || isAlwaysLocal(address.scheme)) return [url];
  const start = address.params.size > 0 ? url.trim().replace(/&?$/, '&') : url.trim().replace(/[?&]?$/, '?');
  const params = destinations.map((name) => `ssh=${encodeURIComponent(parseDestination(name).name)}`);
  return (isSharedServer(address) ? [params.join('&')] : params).map((param) => start + param);
}

const publicParams = ['bus', 'role', 'prefix', 'monitor', 'db', 'service', 'host', 'queues', 'family'];

/** For printing: says that there is a password or a secret parameter, but not what it is. */
export function maskUrl(url: string): string {
  const { label, username, password, params } = parseAddress(url);
  // A user name on its own is often a token.
  const login = password === null ? username && '***@' : `${encodeURIComponent(username ?? '')}:***@`;
  const query = [...params].map(([name, value]) => {
    // `monitor` may be a URL with a login of its own.
    const isPublic = name === 'ssh' ? !/:.*@/s.test(value) : publicParams.includes(name) && !value.includes('@');
    return `${encodeURIComponent(name)}=${isPublic ? encodeURIComponent(value).replaceAll('%40', '@') : '***'}`;
  });
  return label.replace('://', `://${login ?? ''}`) + (query.length > 0 ? `?${query.join('&')}` : '');
}
