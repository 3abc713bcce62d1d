import { hostname } from 'node:os';
import { UsageError } from '../../../errors.ts';
import type { SourceAddress } from '../../../model/address.ts';
import type { Connection, OpenSource } from '../../../model/source.ts';
import { signalNumber } from '../../../process/signals.ts';
import { cleanName } from '../../../text/clean.ts';
import { checkParams } from '../../../transports/address.ts';
import { keeperParams, param, readKeeperOptions } from '../../kit/keeper-options.ts';
import { keepUnchanged } from '../../kit/unchanged.ts';
import { Client, type Listener } from './client.ts';
import { supervisordControls } from './controls.ts';
import { Daemon } from './daemon.ts';
import { SlotHistory } from './history.ts';
import { JobCounts } from './job-counts.ts';
import { findLeaving, observe } from './observation.ts';
import { LogTail } from './output/log-tail.ts';
import { StopsUnderWay } from './run-stop.ts';
import { SentSignals } from './sent-signals.ts';

/** Supervisord lists its processes slowly and in its only thread, so a large one is asked less often. */
const pollMsPerSlot = 2;
const longestPollMs = 10_000;

function listenerOf({ endpoints, path, username, password, label }: SourceAddress): Listener {
  const auth = username === null && password === null ? null : `${username ?? ''}:${password ?? ''}`;
  const [endpoint, second] = endpoints;
  if (!endpoint && path.length > 1) return { place: { socketPath: path }, auth };
  if (endpoint && !second && /^\/?(?:RPC2)?$/.test(path)) {
    return { place: { host: endpoint.host, port: endpoint.port as number }, auth };
  }
  throw new UsageError(
    `${label}: name one server, as in supervisor://host:9001 or supervisor:///var/run/supervisor.sock`,
  );
}

function stopSignalOf(address: SourceAddress): number | undefined {
  const name = param(address, 'stopsignal');
  const signal = name === undefined ? undefined : signalNumber(name);
  if (name !== undefined && !signal) throw new UsageError(`${address.label}: stopsignal= takes a signal, such as TERM`);
  return signal;
}

/** A name for a machine that is not this one. Two containers behind loopback ports must not share it. */
function farHost({ place }: Listener): string {
  if ('socketPath' in place) return place.socketPath;
  const isOurs = /^(?:localhost$|127\.|::1$)/.test(place.host) || place.host === hostname();
  return isOurs ? `${place.host}:${place.port}` : place.host;
}

export const open: OpenSource = (address, options) => {
  checkParams(address, ['host', 'stopsignal', ...keeperParams]);
  const listener = listenerOf(address);
  const named = param(address, 'host');
  const [here, there] = [hostname(), cleanName(named ?? farHost(listener))];
  const hostOf = (daemon: Daemon): string => (daemon.local ? here : there);
  const { matchers, queuesOf } = readKeeperOptions(address, options);
  const daemonOptions = {
    label: address.label,
    host: named,
    stopSignal: stopSignalOf(address),
    defersSettings: options.once && options.needs !== 'workers',
    sentSignals: new SentSignals(),
  };
  const stops = new StopsUnderWay();
  const history = new SlotHistory();
  const tail = new LogTail(matchers, hostOf);

  function connect(): Connection {
    const client = new Client(listener);
    const daemon = new Daemon(client, daemonOptions);
    const controls = supervisordControls(daemon, stops);
    const counts = new JobCounts(matchers);
    const observeOnChange = keepUnchanged(
      (_: Daemon, _slots: unknown, leaving: ReturnType<typeof findLeaving> | null) => [
        observe({ daemon, history, counts, queuesOf }, hostOf(daemon), leaving ?? new Map()),
      ],
    );

    async function refresh(): Promise<boolean> {
      const sendLines = await tail.read(daemon);
      try {
        return await daemon.refresh();
      } finally {
        sendLines();
      }
    }

    return {
      get pollMs() {
        const shortestMs = tail.isFollowing(daemon) && !options.once ? 500 : 1000;
        return Math.min(longestPollMs, Math.max(shortestMs, daemon.slots.length * pollMsPerSlot));
      },
      get bytesReceived() {
        return client.bytesReceived;
      },
      async poll() {
        if (await counts.update(daemon, refresh)) await history.update(daemon, counts);
        stops.use(daemon);
        const leaving = findLeaving(daemon);
        return observeOnChange(daemon, daemon.slots, leaving.size > 0 || counts.isCounting ? leaving : null);
      },
      controls: () => controls,
      ping: async () => void (await refresh()),
      readLogs: (request) => tail.open(daemon, request),
      close() {
        client.close();
        counts.close();
      },
    };
  }

  // HTTP needs no greeting, so the first poll is what finds out whether the server is there.
  return { name: address.label, kind: 'supervisor', looksFor: 'Supervisord programs', connect: async () => connect() };
};
