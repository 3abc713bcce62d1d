import { isIP } from 'node:net';
import { type ConnectionOptions, checkServerIdentity } from 'node:tls';
import type { RedisTarget, ServerAddress } from './target.ts';

/**
 * Sentinels and clusters mostly name their servers by IP address, which certificates seldom list. Such a server
 * may instead prove to be one of the hosts in the URL, which the user trusts already.
 */
export function tlsFor({ tls, servers }: RedisTarget, server: ServerAddress): ConnectionOptions | undefined {
  if (!tls || !('host' in server)) return tls ?? undefined;
  if (!isIP(server.host)) return { ...tls, servername: server.host };
  return {
    ...tls,
    checkServerIdentity: (_, certificate) =>
      servers.some((given) => 'host' in given && !checkServerIdentity(given.host, certificate))
        ? undefined
        : checkServerIdentity(server.host, certificate),
  };
}
