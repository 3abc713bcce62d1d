import { UsageError } from '../../../errors.ts';
import type { SourceAddress } from '../../../model/address.ts';
import type { Connection, OpenSource } from '../../../model/source.ts';
import { cleanName } from '../../../text/clean.ts';
import { checkParams } from '../../../transports/address.ts';
import { defaultPorts } from '../../../transports/endpoints.ts';
import { BurialLog } from './burials.ts';
import { Client } from './client.ts';
import { TubeCounters } from './counters.ts';
import { jobControls } from './jobs/controls.ts';
import { Poller } from './poller.ts';
import { isTubeName } from './replies.ts';

/** Beanstalkd answers in its only thread, so one with many tubes is asked less often. */
const pollMsPerTube = 0.5;
const longestPollMs = 10_000;

function watchedTubes({ params, label }: SourceAddress): string[] {
  // A query turns "+" into a space, which no tube name has.
  const names = params
    .getAll('watch')
    .flatMap((list) => list.split(',').map((name) => name.trim().replaceAll(' ', '+')));
  const bad = names.find((name) => !isTubeName(name));
  if (bad !== undefined) throw new UsageError(`${label}: "${cleanName(bad)}" in watch= is not a tube name`);
  return names;
}

export const open: OpenSource = (address, { intervalMs, machine }) => {
  const { label, endpoints } = address;
  const [endpoint] = endpoints;
  checkParams(address, ['watch']);
  if (!endpoint || endpoints.length > 1 || address.path.length > 1) {
    throw new UsageError(`${label}: name one server and no path, as in beanstalk://host:11300`);
  }
  if (address.username !== null || address.password !== null) {
    throw new UsageError(`${label}: Beanstalkd has no users or passwords; take them out of the URL`);
  }
  const watched = watchedTubes(address);
  const burials = new BurialLog(intervalMs);

  async function connect(signal: AbortSignal, host: string, port: number): Promise<Connection> {
    const place = await machine.reach({ host, port });
    signal.throwIfAborted();
    const client = new Client(place);
    const abort = (): void => client.close();
    signal.addEventListener('abort', abort);
    try {
      await client.serverStats();
      await Promise.all(watched.map((tube) => client.send(`watch ${tube}`)));
    } catch (error) {
      client.close();
      throw error;
    } finally {
      signal.removeEventListener('abort', abort);
    }
    const counters = new TubeCounters();
    const controls = { jobs: jobControls(client, (tube) => counters.restart(tube)) };
    const poller = new Poller(client, counters, watched);
    let tubes = 0;
    return {
      get bytesReceived() {
        return client.bytesReceived;
      },
      get pollMs() {
        return Math.min(longestPollMs, Math.max(1000, tubes * pollMsPerTube));
      },
      async poll() {
        const observation = await poller.poll();
        tubes = observation.queues?.length ?? 0;
        return [observation];
      },
      controls: () => controls,
      ping: async () => void (await client.serverStats()),
      readLogs: (request) => burials.read(client, request),
      close: () => client.close(),
    };
  }

  return {
    name: label,
    kind: 'beanstalk',
    looksFor: 'Beanstalkd tubes',
    connect: (signal) => connect(signal, endpoint.host, endpoint.port ?? defaultPorts.beanstalk),
  };
};
