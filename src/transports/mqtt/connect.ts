import { connect as connectSocket, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { connect, type IClientOptions, MqttClient } from 'mqtt';
import { describeError, RefusedError, SourceError } from '../../errors.ts';
import type { SourceAddress } from '../../model/address.ts';
import type { Machine, Place } from '../../model/machine.ts';
import type { TlsOptions } from '../../model/source.ts';
import { cleanName } from '../../text/clean.ts';
import { urlHost } from '../endpoints.ts';
import { socketOptions } from '../sockets.ts';
import { nodeTlsOptions } from '../tls.ts';
import { Link } from './link.ts';
import { mqttPorts } from './ports.ts';
import { type OpenSocket, pacedSocket, Transport } from './transport.ts';

/** How long one member of a cluster is tried alone before the next one is tried as well. */
const headStartMs = 500;

/** Causes that trying again cannot help. */
function refusalFor(code: string, { scheme, username }: SourceAddress): string | null {
  if (code === '134' || code === '135') {
    return username === null
      ? `the broker wants a user name and password: ${scheme}://user:password@host`
      : 'the broker refused the user name or password';
  }
  if (code === '1' || code === '132') return 'the broker does not speak MQTT 5';
  if (/SELF_SIGNED|UNABLE_TO_(GET|VERIFY)/.test(code)) {
    return "the broker's certificate is not trusted; name its authority with --ca FILE, or skip the check with --insecure";
  }
  if (code === 'CERT_HAS_EXPIRED') return "the broker's certificate has expired";
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID')
    return "the broker's certificate is for another host name; --insecure skips the check";
  if (/CERTIFICATE_REQUIRED|UNKNOWN_CA/.test(code)) {
    return 'the broker wants a client certificate that it trusts: give --cert and --key';
  }
  return null;
}

/** `error.code` is a reason code of MQTT, or the name of a system or TLS error. */
function explain(error: Error | undefined, address: SourceAddress): SourceError {
  const code = String((error as { code?: unknown } | undefined)?.code);
  const refusal = refusalFor(code, address);
  if (refusal) return new RefusedError(refusal);
  const hungUp = /^(undefined|129|ECONNRESET|EPIPE|EPROTO|HPE_.*|ERR_SSL_WRONG_VERSION_NUMBER)$/.test(code);
  if (!hungUp) return new SourceError(cleanName(describeError(error)));
  return new SourceError(
    `no MQTT session came about; is ${address.scheme}:// right for that port (mqtt, mqtts, ws or wss)?`,
  );
}

/** A broker, and where to connect to get to it. */
type Broker = { readonly host: string; readonly port: number; readonly place: Place };

function createClient(address: SourceAddress, { host, port, place }: Broker, tls: TlsOptions): MqttClient {
  const options: IClientOptions = {
    protocolVersion: 5,
    clientId: `hivetop-${process.pid}-${Math.random().toString(36).slice(2, 10)}`,
    username: address.username ?? undefined,
    password: address.password ?? undefined,
    reconnectPeriod: 0,
    resubscribe: false,
    // The cache of encoded numbers takes 20 ms to fill.
    writeCache: false,
    log: () => {},
  };
  const openTls = (): Socket =>
    connectTls({ ...nodeTlsOptions(tls), host, ...socketOptions(place), servername: isIP(host) ? undefined : host });
  if (address.scheme === 'ws' || address.scheme === 'wss') {
    return connect({
      ...options,
      ...(nodeTlsOptions(tls) as IClientOptions),
      protocol: address.scheme,
      host: urlHost(host),
      port,
      path: address.path,
      ...('socketPath' in place && {
        wsOptions: { createConnection: address.scheme === 'wss' ? openTls : () => connectSocket(place.socketPath) },
      }),
    });
  }
  const secureSocket: OpenSocket = (take) => openTls().setNoDelay().on('data', take);
  return new MqttClient(() => new Transport(address.scheme === 'mqtts' ? secureSocket : pacedSocket(place)), options);
}

/** Connects to the first host of the address that lets us in. Rejects with a SourceError that names the cause. */
export async function connectLink(
  address: SourceAddress,
  tls: TlsOptions,
  signal: AbortSignal,
  machine?: Machine,
): Promise<Link> {
  const untried = await Promise.all(
    address.endpoints.map(async ({ host, port }): Promise<Broker> => {
      const named = { host, port: port ?? mqttPorts[address.scheme] ?? 0 };
      return { ...named, place: (await machine?.reach(named)) ?? named };
    }),
  );
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const trying = new Set<MqttClient>();
    const causes: SourceError[] = [];
    let timer: NodeJS.Timeout | undefined;

    const finish = (outcome: Link | Error): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
      const losers = [...trying];
      trying.clear();
      for (const client of losers) client.end(true);
      if (outcome instanceof Link) resolve(outcome);
      else reject(outcome);
    };
    const abort = (): void => finish(signal.reason);

    const tryNext = (): void => {
      clearTimeout(timer);
      const broker = untried.shift();
      if (!broker) {
        // A member that turned us away says more than one that is down.
        const cause = causes.find((error) => error instanceof RefusedError) ?? causes[0];
        if (cause && trying.size === 0) finish(cause);
        return;
      }
      const client = createClient(address, broker, tls);
      const failed = (error?: Error): void => {
        if (!trying.delete(client)) return;
        client.end(true);
        causes.push(explain(error, address));
        tryNext();
      };
      trying.add(client);
      client.on('error', failed).on('close', failed);
      client.once('connect', () => trying.delete(client) && finish(new Link(client)));
      timer = setTimeout(tryNext, headStartMs);
    };

    signal.addEventListener('abort', abort);
    tryNext();
  });
}
