import { isIP } from 'node:net';
import { type ConnectionOptions, checkServerIdentity } from 'node:tls';
import type { RedisTarget } from './target.ts';
import type { ServerAddress } from './url.ts';

/**
 * Sentinels and clusters mostly name their servers by IP address, which certificates seldom list. Such a server
 * may instead prove to be one of the hosts in the URL, which the user trusts already.
 */
export function tlsFor({ tls, servers }: RedisTarget, server: ServerAddress): ConnectionOptions | undefined {
  if (!tls) return undefined;
  const { insecure, anyName, servername, ...files } = tls;
  const options = { ...files, rejectUnauthorized: !insecure };
  if (!('host' in server)) return options;
  const name = servername ?? (isIP(server.host) ? undefined : server.host);
  return {
    ...options,
    servername: name,
    checkServerIdentity: (_, certificate) =>
      anyName || (!name && servers.some((given) => 'host' in given && !checkServerIdentity(given.host, certificate)))
        ? undefined
        : checkServerIdentity(name ?? server.host, certificate),
  };
}
