import { getOrAdd } from '../../collections.ts';
import { RefusedError, type SourceError } from '../../errors.ts';
import type { Machine, Place } from '../../model/machine.ts';
import type { Connection, Source } from '../../model/source.ts';
import { cleanName } from '../../text/clean.ts';
import { parseClusterAddress } from '../../transports/cluster-address.ts';
import { Kubectl } from '../../transports/kubectl.ts';

/** The forwards of one connection. Each is tied to one pod and outlives it, so no later connection uses it. */
class Forwards {
  readonly closed = new AbortController();
  /** Why one could not be started. */
  failure: SourceError | undefined;
  readonly #places = new Map<string, Promise<Place>>();

  constructor(private readonly kubectl: Kubectl) {}

  async reach(place: Place): Promise<Place> {
    try {
      if ('socketPath' in place) throw new RefusedError('a socket in a cluster cannot be reached');
      const { host, port } = place;
      const start = async (): Promise<Place> => (await this.kubectl.forward(host, port, this.closed.signal)).place;
      return await getOrAdd(this.#places, `${host} ${port}`, start);
    } catch (error) {
      this.failure = error as SourceError;
      throw error;
    }
  }
}

/** A cluster's network: its services can be reached, and no more. */
function clusterNetwork(name: string, { clock }: Machine, reach: Machine['reach']): Machine {
  const whyNoShell = 'it is reached by port-forward; add its kubernetes:// source';
  const refuse = (): never => {
    throw new RefusedError(whyNoShell);
  };
  return {
    ...{ isLocal: false, host: `the cluster ${name}`, home: '/', uid: null, whyNoShell, clock, reach },
    ...{ variable: () => undefined, run: refuse, stream: refuse, processes: refuse, signal: refuse, readFile: refuse },
  };
}

/** Opens a source whose server is inside a cluster, through the `kubectl port-forward` of the machine that it is given. */
export function inCluster(cluster: string, open: (machine: Machine) => Source): (machine: Machine) => Source {
  return (outside) => {
    const [kubectl, name] = [new Kubectl(outside, parseClusterAddress(cluster)), cleanName(cluster)];
    let latest = new Forwards(kubectl);
    const source = open(clusterNetwork(name, outside, (place) => latest.reach(place)));
    return {
      ...source,
      // It stays a URL that leads to the source, as an undo file needs.
      name: `${source.name}${source.name.includes('?') ? '&' : '?'}kubernetes=${name}`,
      machines: [],
      async connect(signal): Promise<Connection> {
        const forwards = new Forwards(kubectl);
        const end = (): void => forwards.closed.abort();
        latest = forwards;
        signal.addEventListener('abort', end);
        try {
          await kubectl.resolve(signal);
          const connection = await source.connect(signal);
          forwards.closed.signal.addEventListener('abort', connection.close.bind(connection));
          if (signal.aborted) connection.close();
          return Object.assign(connection, { close: end });
        } catch (error) {
          end();
          throw forwards.failure ?? error;
        }
      },
    };
  };
}
