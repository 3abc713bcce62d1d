import { getOrAdd } from '../../collections.ts';
import { describeError, RefusedError, SourceError } from '../../errors.ts';
import type { Machine } from '../../model/machine.ts';
import type { Connection, Source } from '../../model/source.ts';
import { sleep } from '../../time.ts';
import type { Destination } from '../../transports/ssh/destination.ts';
import { SshMachine } from './ssh-machine.ts';

/** By destination, so that all sources on a host share one login. */
const machines = new Map<string, { readonly machine: SshMachine; readonly sources: Set<Source> }>();

/** How often a host that no connection goes through is logged in to again, if it is lost. */
const spareLoginMs = 5000;
/** ssh says why a link broke just after it has. */
const reasonLagMs = 100;
/** How adapters word a link that closed, to the end of their advice. */
const hangUp =
  /(?:(?:the )?\w+ closed the connection|no MQTT session|socket hang up|(?:the )?connection (?:is |was )?(?:closed|lost)).*/i;

/** Through a tunnel every failure looks like a server that hung up, so ssh's reason is put in its place. */
async function explained<T>(machine: SshMachine, work: () => Promise<T>, startedAt: number): Promise<T> {
  const login = machine.logins.latest;
  try {
    return await work();
  } catch (error) {
    if (error instanceof RefusedError) throw error;
    await sleep(reasonLagMs, login?.ended);
    login?.ended.throwIfAborted();
    const [reason, message] = [login?.forwardFailureSince(startedAt), describeError(error)];
    throw reason && hangUp.test(message) ? new SourceError(message.replace(hangUp, () => reason)) : error;
  }
}

/** A source as one host sees it. */
type Route = { readonly machine: SshMachine; readonly source: Source; failure: string | null };

function openRoute(destination: Destination, open: (machine: Machine) => Source): Route {
  const { machine, sources } = getOrAdd(machines, destination.name, () => ({
    machine: new SshMachine(destination),
    sources: new Set<Source>(),
  }));
  const source = open(machine);
  sources.add(source);
  return { machine, source, failure: null };
}

function closeRoute({ machine, source }: Route): void {
  const { name } = machine.destination;
  const sources = machines.get(name)?.sources;
  source.close?.();
  if (!sources?.delete(source) || sources.size > 0) return;
  machines.delete(name);
  machine.logins.close();
}

async function logIn(route: Route): Promise<Route> {
  try {
    await route.machine.logins.connect();
    route.failure = null;
    return route;
  } catch (error) {
    route.failure = describeError(error);
    throw error;
  }
}

/**
 * Opens a source on another machine, and waits for the first logins, whose prompts must come before the screen.
 * Of several hosts it uses the first that is logged in, and keeps the others for their workers' processes.
 */
export async function openThroughSsh(
  destinations: readonly Destination[],
  open: (machine: Machine) => Source,
): Promise<Source> {
  const routes = destinations.map((destination) => openRoute(destination, open));
  const [{ source: first }] = routes as [Route];
  const logInToAll = (): Promise<unknown> => Promise.allSettled(routes.map(logIn));
  // A failure is the first connect's to report.
  await logInToAll();
  const spares = routes.length > 1 ? setInterval(logInToAll, spareLoginMs).unref() : undefined;
  const query = destinations.map(({ name }) => `ssh=${name}`).join('&');
  return {
    ...first,
    // It stays a URL that leads to the source, as an undo file needs.
    name: `${first.name}${first.name.includes('?') ? '&' : '?'}${query}`,
    machines: routes.map(({ machine }) => machine),
    get notices() {
      const failed = routes.filter(({ failure }) => failure !== null);
      return failed.length < routes.length
        ? failed.map(({ machine, failure }) => `${machine.destination.name} is left out: ${failure}`)
        : [];
    },
    async connect(signal): Promise<Connection> {
      const { machine, source } = await Promise.any(routes.map(logIn)).catch(({ errors }: AggregateError) => {
        throw errors.find((error) => !(error instanceof RefusedError)) ?? errors[0];
      });
      signal.throwIfAborted();
      // A forwarded connection opens at once, so the reason for its end may come before the first poll.
      let goodAt = performance.now();
      const ask = async <T>(work: () => Promise<T>): Promise<T> => {
        const answer = await explained(machine, work, goodAt);
        goodAt = performance.now();
        return answer;
      };
      const connection = await explained(machine, () => source.connect(signal), goodAt);
      const [poll, ping] = [connection.poll.bind(connection), connection.ping?.bind(connection)];
      return Object.assign(connection, {
        poll: () => ask(poll),
        ping: ping && (() => ask(ping)),
      });
    },
    close() {
      clearInterval(spares);
      for (const route of routes) closeRoute(route);
    },
  };
}
