import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import type { Place } from '../model/machine.ts';

/** As `net.connect` and `tls.connect` take it. TLS still checks the certificate against a `host` beside the path. */
export function socketOptions(place: Place): { path: string } | { host: string; port: number } {
  return 'socketPath' in place ? { path: place.socketPath } : place;
}

/**
 * For a client library that can only connect to a port. Every user of this machine could use that port, so it
 * takes one connection and closes.
 */
export async function asPort(place: Place, signal: AbortSignal): Promise<{ host: string; port: number }> {
  if ('host' in place) return place;
  const server = createServer({ noDelay: true }, (socket) => {
    server.close();
    pipeline(socket, connect(place.socketPath), socket, () => {});
  });
  const host = '127.0.0.1';
  await once(server.listen({ host, port: 0, signal }).unref(), 'listening');
  return { host, port: (server.address() as AddressInfo).port };
}
