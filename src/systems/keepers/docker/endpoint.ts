import { createHash } from 'node:crypto';
import { Agent } from 'node:http';
import { join } from 'node:path/posix';
import { describeError, RefusedError } from '../../../errors.ts';
import type { SourceAddress } from '../../../model/address.ts';
import type { Machine, Place } from '../../../model/machine.ts';
import type { SourceOptions, TlsOptions } from '../../../model/source.ts';
import { cleanName } from '../../../text/clean.ts';
import { valueAt } from '../../../text/json-values.ts';
import { asName, parseFields } from '../../../text/wire.ts';
import { JsonApi } from '../../../transports/json-api.ts';
import { nodeTlsOptions } from '../../../transports/tls.ts';

/** Where an engine listens. `tls` is null for plain HTTP. */
export type Endpoint = { readonly place: Place; readonly tls: TlsOptions | null };

const defaultSocket = '/var/run/docker.sock';
const [plainPort, tlsPort] = [2375, 2376];

async function readIfThere(machine: Machine, ...path: string[]): Promise<string | undefined> {
  try {
    return await machine.readFile(join(...path));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw new RefusedError(`cannot read ${cleanName(join(...path))}: ${describeError(error)}`);
  }
}

async function readCertificates(machine: Machine, folder: string): Promise<TlsOptions> {
  const [ca, cert, key] = await Promise.all(
    ['ca', 'cert', 'key'].map((name) => readIfThere(machine, folder, `${name}.pem`)),
  );
  return { ca, cert, key };
}

/** `url` is as the docker command takes it, and `origin` says where it was found. */
function parseHost(url: string, origin: string, tls: TlsOptions | null): Endpoint {
  const [, scheme = 'tcp', rest = ''] = /^(?:(\w+):\/\/)?(.*)$/s.exec(url) ?? [];
  if (scheme === 'unix') return { place: { socketPath: rest || defaultSocket }, tls: null };
  if (scheme === 'ssh') throw new RefusedError(`${origin} leads through SSH; write docker://?ssh=DESTINATION`);
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([\w.-]+))(?::(\d{1,5}))?\/?$/.exec(rest) ?? [];
  const host = bracketed ?? plain;
  if (scheme !== 'tcp' || !host) throw new RefusedError(`${origin} is neither unix:///path nor tcp://host:port`);
  return { place: { host, port: Number(port ?? (tls ? tlsPort : plainPort)) }, tls };
}

/** The engine that the docker command would use. */
async function findDefault({ machine, tls }: SourceOptions): Promise<Endpoint> {
  if (machine.whyNoShell !== null) return { place: { socketPath: defaultSocket }, tls: null };
  const folder = machine.variable('DOCKER_CONFIG') || join(machine.home, '.docker');
  const host = machine.variable('DOCKER_HOST');
  if (host) {
    const certificates = machine.variable('DOCKER_CERT_PATH') || folder;
    const own = machine.variable('DOCKER_TLS_VERIFY') ? await readCertificates(machine, certificates) : null;
    return parseHost(host, 'DOCKER_HOST', own && { ...own, insecure: tls.insecure });
  }
  const context =
    machine.variable('DOCKER_CONTEXT') ||
    asName(parseFields((await readIfThere(machine, folder, 'config.json')) ?? '')?.currentContext);
  if (!context || context === 'default') return { place: { socketPath: defaultSocket }, tls: null };
  const [id, origin] = [createHash('sha256').update(context).digest('hex'), `the Docker context ${cleanName(context)}`];
  const meta = parseFields((await readIfThere(machine, folder, 'contexts/meta', id, 'meta.json')) ?? '');
  const url = valueAt(meta, 'Endpoints', 'docker', 'Host');
  if (typeof url !== 'string') throw new RefusedError(`${origin} is not there; see docker context ls`);
  const own = await readCertificates(machine, join(folder, 'contexts/tls', id, 'docker'));
  const insecure = tls.insecure || valueAt(meta, 'Endpoints', 'docker', 'SkipTLSVerify') === true;
  return parseHost(url, origin, own.ca || own.cert ? { ...own, insecure } : null);
}

export async function findEndpoint(
  { endpoints: [named], path }: SourceAddress,
  options: SourceOptions,
): Promise<Endpoint> {
  if (!named) return path.length > 1 ? { place: { socketPath: path }, tls: null } : findDefault(options);
  const tls = named.port === tlsPort || options.tls.cert ? options.tls : null;
  return { place: { host: named.host, port: named.port ?? (tls ? tlsPort : plainPort) }, tls };
}

export async function openApi({ place, tls }: Endpoint, machine: Machine): Promise<JsonApi> {
  const reached = await machine.reach(place);
  if (!tls) return new JsonApi(new Agent({ keepAlive: true }), reached);
  const https = await import('node:https');
  return new JsonApi(new https.Agent({ keepAlive: true, ...nodeTlsOptions(tls) }), {
    ...place,
    ...reached,
    protocol: 'https:',
  });
}

/** Says what is wrong with a socket in Docker's terms. Other errors stay as they are. */
export function explainFailure(error: unknown, { place }: Endpoint): unknown {
  const { code = '' } = error as NodeJS.ErrnoException;
  if (code.startsWith('HPE_')) return new RefusedError('what answers there is not a Docker engine');
  const where = 'socketPath' in place ? cleanName(place.socketPath) : null;
  if (where && code === 'EACCES')
    return new RefusedError(`permission denied on ${where}; join the docker group, or run as root`);
  const isDown = where && (code === 'ENOENT' || code === 'ECONNREFUSED');
  return isDown ? new Error(`nothing listens on ${where}; is Docker running?`) : error;
}
