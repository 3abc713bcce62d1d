import { randomBytes } from 'node:crypto';
import { connect as connectSocket, isIP } from 'node:net';
import { AuthorizationError, connect, type NatsConnection } from '@nats-io/transport-node';
import { describeError, RefusedError, SourceError } from '../../../errors.ts';
import type { SourceAddress } from '../../../model/address.ts';
import type { Place } from '../../../model/machine.ts';
import type { SourceOptions } from '../../../model/source.ts';
import { cleanName } from '../../../text/clean.ts';
import { type Fields, parseFields } from '../../../text/wire.ts';
import { asPort, socketOptions } from '../../../transports/sockets.ts';
import { hostAndPort, type Server } from './settings.ts';

/** NATS speaks first, and at once. */
const greetingMs = 3000;
const maxGreetingLength = 65_536;

/** The client library cannot abort a connect, and keeps its socket to a silent server open. So ours goes first. */
function readGreeting(place: Place, signal: AbortSignal): Promise<Fields> {
  const socket = connectSocket({ ...socketOptions(place), signal }).setEncoding('utf8');
  return new Promise<Fields>((resolve, reject) => {
    let text = '';
    socket.setTimeout(greetingMs, () => {
      const cause = socket.connecting
        ? 'connection timed out'
        : `no greeting within ${greetingMs / 1000} s; is it NATS?`;
      reject(new SourceError(cause));
    });
    socket.on('error', reject);
    socket.on('close', () => reject(new SourceError('the server closed the connection at once; is it NATS?')));
    socket.on('data', (more) => {
      text += more;
      const mayBeInfo = 'INFO '.startsWith(text.slice(0, 5));
      if (mayBeInfo && !text.includes('\n') && text.length < maxGreetingLength) return;
      const info = mayBeInfo && parseFields(text.slice(5, text.indexOf('\n')));
      if (info) resolve(info);
      else reject(new RefusedError(`this is not a NATS server: it said "${cleanName(text.slice(0, 40))}"`));
    });
  }).finally(() => socket.destroy());
}

function credentials({ username, password }: SourceAddress): { user?: string; pass?: string; token?: string } {
  if (username !== null && password !== null) return { user: username, pass: password };
  return { token: username ?? password ?? undefined };
}

export async function openLink(
  address: SourceAddress,
  server: Server,
  { tls, machine }: SourceOptions,
  signal: AbortSignal,
): Promise<NatsConnection> {
  const place = await machine.reach(server);
  const greeting = await readGreeting(place, signal);
  // Without `host`, the certificate of a server named by its IP address is checked against "localhost".
  const tlsForHost = {
    ...tls,
    rejectUnauthorized: !tls.insecure,
    host: server.host,
    servername: isIP(server.host) ? undefined : server.host,
  };
  try {
    const link = await connect({
      ...credentials(address),
      servers: hostAndPort(await asPort(place, signal)),
      name: 'hivetop',
      reconnect: false,
      ignoreClusterUpdates: true,
      noEcho: true,
      noAsyncTraces: true,
      ...(Boolean(greeting.tls_required || greeting.tls_available) && { tls: tlsForHost }),
    });
    if (signal.aborted) await link.close();
    return link;
  } catch (error) {
    if (!(error instanceof AuthorizationError)) throw new SourceError(describeError(error));
    const given = address.username !== null || address.password !== null;
    throw new RefusedError(
      given ? 'wrong user, password or token' : 'the server needs a user and password, or a token',
    );
  }
}

/** Every field is needed: Hemera 5 and later crash on a request that lacks `request`. */
export function encodeRequest(pattern: Fields & { readonly topic: string; readonly cmd: string }): string {
  const request = { id: randomBytes(16).toString('hex'), type: 'request' };
  return JSON.stringify({ pattern, meta: {}, delegate: {}, trace: {}, request });
}
