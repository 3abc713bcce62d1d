import type { NatsConnection } from '@nats-io/transport-node';
import { describeError, SourceError } from '../../../errors.ts';
import type { Controls } from '../../../model/controls.ts';
import type { Place } from '../../../model/machine.ts';
import type { Connection, OpenSource } from '../../../model/source.ts';
import type { Fields } from '../../../text/wire.ts';
import { planKill, planScale } from './actions.ts';
import { Controlplane } from './controlplane.ts';
import { Forks } from './forks.ts';
import { openLink } from './link.ts';
import { Listener } from './listener.ts';
import { LocalPids } from './local-pids.ts';
import { Monitor, reachMonitors } from './monitor.ts';
import { Poller } from './poller.ts';
import { type Replacements, restartSteps } from './restart.ts';
import { Roster } from './roster.ts';
import { readSettings, type Server } from './settings.ts';
import { StatsReader } from './stats.ts';

/** The instances' figures need neither the servers' own nor the client port, so those are asked less often. */
const checkServersMs = 2500;

function hemeraControls(forks: Forks, roster: Roster, replacements: Replacements): Controls {
  return {
    restart(worker) {
      const { id, service } = worker;
      const refusal = roster.whyNotRestartable(service, id);
      if (refusal) return { refusal };
      const leftovers = forks.leftovers.among(roster.instancesOf(service));
      return restartSteps(forks, worker, roster.placeOf(service, id), replacements, leftovers);
    },
    scale: (service, count) => planScale(forks, service, count),
    killByPid: (service, pid) => planKill(forks, service, pid),
    workerActions: {
      kill: async ({ service, pid }) =>
        pid === null
          ? {
              refusal: `NATS does not tell its pid; pick one of the forks of ${service} with worker kill --service --pid`,
            }
          : planKill(forks, service, pid),
    },
  };
}

export const open: OpenSource = (address, options) => {
  const { tls, machine } = options;
  const settings = readSettings(address);
  const startedPids = new Map<string, number>();
  const replacements: Replacements = new Map();
  let attempts = 0;

  function serve(link: NatsConnection, monitors: ReadonlyMap<URL, Place>): Connection {
    const monitor = new Monitor(monitors, link.info, tls);
    const stats = new StatsReader(link);
    const localPids = new LocalPids(machine.isLocal ? settings.servers.map(({ port }) => port) : []);
    const namesFor = (service: string): string[] => [
      ...(stats.controlNames.get(service) ?? []),
      ...settings.controlNames,
    ];
    const forks = new Forks(new Controlplane(link, monitor, namesFor), monitor, localPids, startedPids);
    const roster = new Roster(forks);
    const listener = settings.listen ? new Listener(link) : null;
    const controls = hemeraControls(forks, roster, replacements);
    const poller = new Poller({
      stats,
      localPids,
      roster,
      listener,
    });

    async function ping(): Promise<void> {
      await link.flush().catch(async (error) => {
        const cause = link.isClosed() ? await link.closed() : error;
        throw new SourceError(cause ? describeError(cause) : 'the server closed the connection');
      });
    }
    let servers: Fields[] = [];
    let checkedAt = Number.NEGATIVE_INFINITY;
    async function readServers(): Promise<Fields[]> {
      // While listening, a link that has stalled would read as no errors.
      if (!listener && !link.isClosed() && performance.now() - checkedAt < checkServersMs) return servers;
      [servers] = await Promise.all([monitor.servers(), ping()]);
      checkedAt = performance.now();
      return servers;
    }
    return {
      poll: async () => poller.observe(...(await Promise.all([monitor.instances(), readServers()]))),
      controls: () => controls,
      get bytesReceived() {
        return monitor.bytesReceived;
      },
      ping,
      close() {
        monitor.close();
        void link.close();
      },
    };
  }

  return {
    name: address.label,
    kind: 'nats',
    looksFor: 'Hemera services',
    async connect(signal) {
      const server = settings.servers[attempts++ % settings.servers.length] as Server;
      const monitors = await reachMonitors(settings.monitors, machine);
      return serve(await openLink(address, server, options, signal), monitors);
    },
  };
};
