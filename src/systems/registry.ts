import { unique } from '../collections.ts';
import { UsageError } from '../errors.ts';
import type { SourceAddress } from '../model/address.ts';
import type { Machine } from '../model/machine.ts';
import type { OpenSource, Source, SourceOptions } from '../model/source.ts';
import { localMachine } from '../process/local-machine.ts';
import { logNameOf } from '../protocols/beekeeper/names.ts';
import { suggestion } from '../text/suggest.ts';
import { canonicalHost, parseAddress, sharesEndpoint } from '../transports/address.ts';
import { mayBeSameNamespace, splitCluster } from '../transports/cluster-address.ts';
import { defaultPorts } from '../transports/endpoints.ts';
import { mqttPorts } from '../transports/mqtt/ports.ts';
import { redisSchemes, sameRedisDatabase } from '../transports/redis/url.ts';
import {
  type Destination,
  parseDestination,
  splitDestinations,
  withoutLoopback,
} from '../transports/ssh/destination.ts';

/** All that the rest of the program knows of a kind of source. */
export type Adapter = {
  readonly schemes: readonly string[];
  /** Put into a URL that names no port, before the adapter sees it. */
  readonly defaultPort?: (scheme: string) => number | undefined;
  /** For the help: an example URL, and what is found there. */
  readonly help: readonly [url: string, finds: string];
  /** Whether two of its URLs lead to one server. Without it, hosts and ports or paths are compared. */
  readonly isSameServer?: (first: SourceAddress, second: SourceAddress) => boolean;
  /** What a URL picks out at its server. Without it, the path and the parameters. */
  readonly selection?: (address: SourceAddress) => unknown;
  /** The name that a service logs under, where that is not the name that it is listed under. */
  readonly logName?: (service: string) => string;
  /** It logs failed jobs under the names of the fleet's rows, so its logs need the fleet too. */
  readonly logsNeedFleet?: true;
  /** The URLs that the system's own config files name, for when the user gives none. */
  readonly findSources?: () => Promise<{ urls: readonly string[]; file: string } | null>;
  /** It loads on first use, so a command pays only for the client library that it needs. */
  readonly load: () => Promise<{ open: OpenSource }>;
};

export const adapters: readonly Adapter[] = [
  {
    schemes: redisSchemes,
    help: ['redis://host:6379/0', 'Sidekiq, BullMQ, Celery, Laravel, Horizon, hivetop run'],
    isSameServer: sameRedisDatabase,
    selection: ({ params, username }) => [username, [...params].filter(([name]) => name !== 'db')],
    logsNeedFleet: true,
    load: () => import('./redis/source.ts'),
  },
  {
    schemes: Object.keys(mqttPorts),
    defaultPort: (scheme) => mqttPorts[scheme],
    help: ['mqtt://user:pass@host:1883?bus=backend', 'Beekeeper, hivetop run'],
    selection: ({ params }) => params.get('role') ?? params.get('bus') ?? 'backend',
    logName: logNameOf,
    findSources: async () => (await import('./jobs/beekeeper/bus-config.ts')).findBusSources(),
    load: () => import('./mqtt/source.ts'),
  },
  {
    schemes: ['beanstalk'],
    defaultPort: () => defaultPorts.beanstalk,
    help: ['beanstalk://host:11300', 'Beanstalkd'],
    load: () => import('./jobs/beanstalk/source.ts'),
  },
  {
    schemes: ['supervisor'],
    defaultPort: () => defaultPorts.supervisor,
    help: ['supervisor://user:pass@host:9001', 'Supervisord; supervisor:///path for a socket'],
    load: () => import('./keepers/supervisord/source.ts'),
  },
  {
    schemes: ['nats'],
    defaultPort: () => defaultPorts.nats,
    help: ['nats://host:4222?monitor=8222', 'Hemera'],
    load: () => import('./jobs/hemera/source.ts'),
  },
  {
    schemes: ['pm2'],
    help: ['pm2:///path/to/home', 'pm2'],
    load: () => import('./keepers/pm2/source.ts'),
  },
  {
    schemes: ['systemd'],
    help: ['systemd://?unit=PATTERN', 'systemd units'],
    load: () => import('./keepers/systemd/source.ts'),
  },
  {
    schemes: ['docker'],
    help: ['docker:///path/to/socket?project=NAME', 'Docker and Compose'],
    load: () => import('./keepers/docker/source.ts'),
  },
  {
    schemes: ['kubernetes'],
    help: ['kubernetes://CONTEXT/NAMESPACE?selector=LABELS', 'Kubernetes'],
    isSameServer: (first, second) => mayBeSameNamespace(first.path, second.path),
    load: () => import('./keepers/kubernetes/source.ts'),
  },
  {
    schemes: ['recording'],
    help: ['recording:///path', 'what hivetop record or export saved'],
    load: () => import('./recording/source.ts'),
  },
  {
    schemes: ['file', 'stdin'],
    help: ['file:///var/log/shop/*.log', 'log files; - reads standard input'],
    load: () => import('./files/source.ts'),
  },
];

type Resolved = {
  readonly adapter: Adapter;
  readonly address: SourceAddress;
  readonly ssh: readonly Destination[];
  /** The CONTEXT/NAMESPACE that its server is inside of. */
  readonly cluster: string | null;
};

/** Throws a UsageError for a URL that no adapter takes. */
function resolve(url: string): Resolved {
  const { address: seen, ssh } = splitDestinations(parseAddress(url));
  const { address, cluster } = splitCluster(seen);
  const adapter = adapters.find(({ schemes }) => schemes.includes(address.scheme));
  if (!adapter) {
    const hint =
      suggestion(
        address.scheme,
        adapters.flatMap(({ schemes }) => schemes),
      ) || `; known: ${adapters.map(({ schemes }) => schemes[0]).join(', ')}`;
    throw new UsageError(`unknown source type "${address.scheme}"${hint}`);
  }
  const usualPort = adapter.defaultPort?.(address.scheme) ?? null;
  const endpoints = address.endpoints.map(({ host, port }) => ({ host, port: port ?? usualPort }));
  return { adapter, address: { ...address, endpoints }, ssh, cluster };
}

export async function openSource(url: string, options: Omit<SourceOptions, 'machine'>): Promise<Source> {
  const { adapter, address, ssh, cluster } = resolve(url);
  const { open } = await adapter.load();
  const direct = (machine: Machine): Source => open(address, { ...options, machine });
  const openOn = cluster === null ? direct : (await import('./kit/cluster-source.ts')).inCluster(cluster, direct);
  return ssh.length > 0 ? (await import('./kit/ssh-source.ts')).openThroughSsh(ssh, openOn) : openOn(localMachine);
}

function leadToOneServer(first: Resolved, second: Resolved): boolean {
  const { isSameServer = sharesEndpoint } = first.adapter;
  if (first.adapter !== second.adapter || !mayBeSameNamespace(first.cluster ?? '', second.cluster ?? '')) return false;
  const [one, other] = [withoutLoopback(first.address, first.ssh[0]), withoutLoopback(second.address, second.ssh[0])];
  // A path, like loopback, means something else on each machine.
  const isSameMachine =
    canonicalHost(first.ssh[0]?.host ?? 'localhost') === canonicalHost(second.ssh[0]?.host ?? 'localhost');
  return (isSameMachine || (one.endpoints.length > 0 && other.endpoints.length > 0)) && isSameServer(one, other);
}

/**
 * Whether two URLs lead to one server, however each is spelled or reached, and whoever logs in.
 * The first is taken through each of `destinations`, unless it names its own.
 */
export function sameServer(firstUrl: string, secondUrl: string, destinations: readonly string[] = []): boolean {
  try {
    const [first, second] = [resolve(firstUrl), resolve(secondUrl)];
    const ways =
      first.ssh.length > 0 || destinations.length === 0
        ? [first.ssh]
        : destinations.map((name) => [parseDestination(name)]);
    return ways.some((ssh) => leadToOneServer({ ...first, ssh }, second));
  } catch (error) {
    // A URL that cannot be read leads nowhere, and is reported when it is used.
    if (error instanceof UsageError) return false;
    throw error;
  }
}

/** Leaves out each URL that would show the same things as an earlier one, and so count them twice. */
export function distinctSources(urls: readonly string[]): string[] {
  const selectionOf = (url: string): string => {
    const { adapter, address, ssh, cluster } = resolve(url);
    return JSON.stringify([
      cluster,
      ssh.map(({ name }) => name),
      adapter.selection?.(address) ?? [address.path, [...address.params]],
    ]);
  };
  return urls.filter(
    (url, at) =>
      !urls.slice(0, at).some((earlier) => sameServer(earlier, url) && selectionOf(earlier) === selectionOf(url)),
  );
}

/** Throws a UsageError for a URL that no adapter takes. */
export function logsNeedFleet(url: string): boolean {
  return resolve(url).adapter.logsNeedFleet === true;
}

/** Every name that a service may log under. */
export function logNamesOf(service: string): string[] {
  return unique([service, ...adapters.flatMap(({ logName }) => logName?.(service) ?? [])]);
}
