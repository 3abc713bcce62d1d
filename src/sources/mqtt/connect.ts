import { connect, type IClientOptions, MqttClient } from 'mqtt';
import { describeError, SourceError } from '../../errors.ts';
import { cleanName } from '../../text/clean.ts';
import type { Endpoint, SourceAddress } from '../address.ts';
import type { TlsOptions } from '../source.ts';
import { Link } from './link.ts';
import { pacedSocket } from './paced-socket.ts';

const defaultPorts: Readonly<Record<string, number>> = { mqtt: 1883, mqtts: 8883, ws: 80, wss: 443 };
/** How long one member of a cluster is tried alone before the next one is tried as well. */
const headStartMs = 500;

function explain(error: Error | undefined, { scheme, username }: SourceAddress): string {
  const { code } = (error ?? {}) as { code?: unknown };
  if (code === 0x86 || code === 0x87) {
    return username === null
      ? `the broker wants a user name and password: ${scheme}://user:password@host`
      : 'the broker refused the user name or password';
  }
  if (code === 0x01 || code === 0x84) return 'the broker does not speak MQTT 5';
  if (/SELF_SIGNED|UNABLE_TO_(GET|VERIFY)/.test(String(code))) {
    return "the broker's certificate is not trusted; name its authority with --ca FILE";
  }
  if (/CERTIFICATE_REQUIRED/.test(String(code))) return 'the broker wants a client certificate: give --cert and --key';
  const hungUp = /^(undefined|129|ECONNRESET|EPIPE|EPROTO|HPE_.*|ERR_SSL_WRONG_VERSION_NUMBER)$/.test(String(code));
  if (!hungUp) return cleanName(describeError(error));
  return `no MQTT session came about; is ${scheme}:// right for that port (mqtt, mqtts, ws or wss)?`;
}

function createClient(address: SourceAddress, endpoint: Endpoint, tls: TlsOptions): MqttClient {
  const port = endpoint.port ?? defaultPorts[address.scheme] ?? 0;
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
  if (address.scheme === 'mqtt') return new MqttClient(() => pacedSocket(endpoint.host, port), options);
  const isWebSocket = address.scheme.startsWith('ws');
  const host = isWebSocket && endpoint.host.includes(':') ? `[${endpoint.host}]` : endpoint.host;
  const protocol = address.scheme as IClientOptions['protocol'];
  return connect({ ...options, ...tls, protocol, host, port, ...(isWebSocket && { path: address.path }) });
}

/** Connects to the first host of the address that lets us in. Rejects with a SourceError that names the cause. */
export function connectLink(address: SourceAddress, tls: TlsOptions, signal: AbortSignal): Promise<Link> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const untried = [...address.endpoints];
    const trying = new Set<MqttClient>();
    const causes = new Set<string>();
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
      const endpoint = untried.shift();
      if (!endpoint) {
        if (trying.size === 0) finish(new SourceError([...causes].join('; ')));
        return;
      }
      const client = createClient(address, endpoint, tls);
      const failed = (error?: Error): void => {
        if (!trying.delete(client)) return;
        client.end(true);
        causes.add(explain(error, address));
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
