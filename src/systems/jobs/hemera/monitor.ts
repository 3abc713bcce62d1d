import { Agent } from 'node:http';
import { Agent as SecureAgent } from 'node:https';
import { urlToHttpOptions } from 'node:url';
import type { ServerInfo } from '@nats-io/transport-node';
import { describeError, SourceError } from '../../../errors.ts';
import type { Machine, Place } from '../../../model/machine.ts';
import type { TlsOptions } from '../../../model/source.ts';
import { asAmount, asFields, type Fields, parseFields } from '../../../text/wire.ts';
import { HttpClient, isNotHttp } from '../../../transports/http-client.ts';
import { nodeTlsOptions } from '../../../transports/tls.ts';
import { connectionId, controlTopic, fieldsIn, type Instance, toInstance } from './instances.ts';

const pageSize = 1024;
/** A client that leaves moves the later ones up, so pages overlap. */
const pageOverlap = 64;

/** The monitor ports, each with where to connect to get to it. */
export async function reachMonitors(urls: readonly URL[], machine: Machine): Promise<Map<URL, Place>> {
  const reach = (url: URL): Promise<Place> =>
    machine.reach({
      host: urlToHttpOptions(url).hostname ?? '',
      port: Number(url.port) || (url.protocol === 'https:' ? 443 : 80),
    });
  return new Map(await Promise.all(urls.map(async (url) => [url, await reach(url)] as const)));
}

function clientFor(url: URL, place: Place, tls: TlsOptions): HttpClient {
  const keepAlive = { keepAlive: true, noDelay: true };
  const agent =
    url.protocol === 'https:' ? new SecureAgent({ ...nodeTlsOptions(tls), ...keepAlive }) : new Agent(keepAlive);
  return new HttpClient(agent, { ...urlToHttpOptions(url), ...place });
}

/** Reads the HTTP monitor ports of NATS servers. */
export class Monitor {
  private readonly urls: readonly URL[];
  readonly #clients: ReadonlyMap<URL, HttpClient>;
  /** By monitor address. A server from before May 2020 leaves its id out of `subsz`. */
  readonly #serverIds = new Map<URL, string>();

  constructor(
    places: ReadonlyMap<URL, Place>,
    private readonly linked: ServerInfo | undefined,
    tls: TlsOptions,
  ) {
    this.urls = [...places.keys()];
    this.#clients = new Map(Array.from(places, ([url, place]) => [url, clientFor(url, place, tls)]));
  }

  get bytesReceived(): number {
    return [...this.#clients.values()].reduce((sum, client) => sum + client.bytesReceived, 0);
  }

  close(): void {
    for (const client of this.#clients.values()) client.close();
  }

  /** Each server's own figures. */
  async servers(): Promise<Fields[]> {
    const servers = await Promise.all(this.urls.map((url) => this.#get(url, 'varz')));
    const { server_id: id, cluster } = this.linked ?? {};
    const isOurs = (server: Fields): boolean =>
      server.server_id === id || (!!cluster && asFields(server.cluster)?.name === cluster);
    // Instances would be counted on one server and controlled on another.
    if (!servers.some(isOurs))
      throw new SourceError(`monitor port ${this.urls[0]?.host} belongs to another NATS server`);
    return servers;
  }

  async instances(): Promise<Instance[]> {
    const found = (await Promise.all(this.urls.map((url) => this.#instancesAt(url)))).flat();
    // Two addresses may lead to one server.
    return [...new Map(found.map((instance) => [instance.id, instance])).values()];
  }

  /** How many controlplane requests each instance has been given, by its id. */
  async controlCounts(): Promise<Map<string, number>> {
    const pages = await Promise.all(
      this.urls.map((url) => this.#get(url, `subsz?subs=1&limit=100000&test=${controlTopic}`)),
    );
    const members = pages.flatMap((page) =>
      fieldsIn(page.subscriptions_list)
        .filter(({ qgroup }) => qgroup)
        .map(({ cid, msgs }) => [connectionId(page.server_id, cid), asAmount(msgs) ?? 0] as const),
    );
    return new Map(members);
  }

  async #instancesAt(url: URL): Promise<Instance[]> {
    const instances: Instance[] = [];
    for (let [offset, lastCid] = [0, 0]; ; ) {
      const page = await this.#get(url, `connz?subs=detail&sort=cid&limit=${pageSize}&offset=${offset}`);
      const connections = fieldsIn(page.connections);
      const cids = connections.map(({ cid }) => asAmount(cid) ?? 0);
      if (offset > 0 && (cids[0] ?? Number.POSITIVE_INFINITY) > lastCid) {
        // More have left than the overlap covers.
        offset = Math.max(0, offset - pageSize / 2);
        continue;
      }
      const receivedAt = Date.now();
      const unseen = connections.filter((_, at) => (cids[at] ?? 0) > lastCid);
      instances.push(...unseen.flatMap((connection) => toInstance(connection, page, receivedAt) ?? []));
      if (connections.length === 0 || offset + connections.length >= (asAmount(page.total) ?? 0)) return instances;
      lastCid = Math.max(lastCid, ...cids);
      offset += Math.max(1, connections.length - pageOverlap);
    }
  }

  async #get(base: URL, path: string): Promise<Fields> {
    try {
      const client = this.#clients.get(base) as HttpClient;
      const { status, body } = await client.get(`${base.pathname.replace(/\/$/, '')}/${path}`);
      if (status !== 200) throw new Error(`it answered HTTP ${status}`);
      const page = parseFields(body);
      if (!page && body.startsWith('{') && body.length > 2 ** 21) throw new Error('a reply holds too many values');
      const id = page && (page.server_id ?? ('num_subscriptions' in page && this.#serverIds.get(base)));
      if (typeof id !== 'string') throw new Error('it is not the monitor of a NATS server');
      this.#serverIds.set(base, id);
      return { ...page, server_id: id };
    } catch (error) {
      const { code = '' } = error as NodeJS.ErrnoException;
      let cause = describeError(error);
      if (code === 'ECONNREFUSED') cause = 'connection refused; start nats-server with -m PORT and add ?monitor=PORT';
      if (code === 'ECONNRESET' && !this.#serverIds.has(base)) cause += '; is it the port that nats-server has as -m?';
      if (isNotHttp(error)) cause = 'it does not speak HTTP; ?monitor= takes the port that nats-server has as -m';
      throw new SourceError(`monitor port ${base.host}: ${cause}`);
    }
  }
}
