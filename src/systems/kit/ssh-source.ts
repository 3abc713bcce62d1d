import { getOrAdd } from '../../collections.ts';
import { describeError, RefusedError, SourceError } from '../../errors.ts';
import type { Machine } from '../../model/machine.ts';
import type { Connection, Source } from '../../model/source.ts';
import { sleep } from '../../time.ts';
import type { Destination } from '../../transports/ssh/destination.ts';
import { SshMachine } from './ssh-machine.ts';

/** By destination, so that all sources on a host share one login. */
const machines = new Map<string, { readonly machine: SshMachine; readonly sources: Set<Source> }>();

/** ssh says why a link broke just after it has. */
const reasonLagMs = 100;
/** How adapters word a link that closed, to the end of their advice. */
const hangUp =
  /(?:the server closed|no MQTT session|socket hang up|(?:the )?connection (?:is |was )?(?:closed|lost)).*/i;

/** Through a tunnel every failure looks like a server that hung up, so ssh's reason is put in its place. */
async function explained<T>(machine: SshMachine, work: () => Promise<T>): Promise<T> {
  const [startedAt, login] = [performance.now(), machine.logins.latest];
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

/** Opens a source on another machine, and waits for the first login, whose prompts must come before the screen. */
export async function openThroughSsh(destination: Destination, open: (machine: Machine) => Source): Promise<Source> {
  const { name } = destination;
  const { machine, sources } = getOrAdd(machines, name, () => ({
    machine: new SshMachine(destination),
    sources: new Set<Source>(),
  }));
  const source = open(machine);
  sources.add(source);
  // A failure is the first connect's to report.
  await machine.logins.connect().catch(() => {});
  return {
    ...source,
    // It stays a URL that leads to the source, as an undo file needs.
    name: `${source.name}${source.name.includes('?') ? '&' : '?'}ssh=${name}`,
    machine,
    async connect(signal): Promise<Connection> {
      await machine.logins.connect();
      signal.throwIfAborted();
      const connection = await explained(machine, () => source.connect(signal));
      const [poll, ping] = [connection.poll.bind(connection), connection.ping?.bind(connection)];
      return Object.assign(connection, {
        poll: () => explained(machine, poll),
        ping: ping && (() => explained(machine, ping)),
      });
    },
    close() {
      source.close?.();
      if (!sources.delete(source) || sources.size > 0) return;
      machines.delete(name);
      machine.logins.close();
    },
  };
}
