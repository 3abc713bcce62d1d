import { UsageError } from '../../../errors.ts';
import type { SourceAddress } from '../../../model/address.ts';
import type { Machine } from '../../../model/machine.ts';
import type { Connection, OpenSource } from '../../../model/source.ts';
import { cleanName } from '../../../text/clean.ts';
import { checkParams } from '../../../transports/address.ts';
import { defaultPorts } from '../../../transports/endpoints.ts';
import { givenStopSignal, keeperParams, param, readKeeperOptions } from '../../kit/keeper-options.ts';
import { SlotControls } from '../../kit/slots/controls.ts';
import { findLeaving, type Leaving } from '../../kit/slots/leaving.ts';
import { SentSignals } from '../../kit/slots/sent-signals.ts';
import { keepUnchanged } from '../../kit/unchanged.ts';
import { Client, type Listener } from './client.ts';
import { Daemon } from './daemon.ts';
import { SlotHistory } from './history.ts';
import { JobCounts } from './job-counts.ts';
import { keeperOf } from './keeper.ts';
import { observe } from './observation.ts';
import { LogTail } from './output/log-tail.ts';

/** Supervisord lists its processes slowly and in its only thread, so a large one is asked less often. */
const pollMsPerSlot = 2;
const longestPollMs = 10_000;

function listenerOf({ endpoints, path, username, password, label }: SourceAddress): Listener {
  const auth = username === null && password === null ? null : `${username ?? ''}:${password ?? ''}`;
  const [endpoint, second] = endpoints;
  if (!endpoint && path.length > 1) return { place: { socketPath: path }, auth };
  if (endpoint && !second && /^\/?(?:RPC2)?$/.test(path)) {
    return { place: { host: endpoint.host, port: endpoint.port ?? defaultPorts.supervisor }, auth };
  }
  throw new UsageError(
    `${label}: name one server, as in supervisor://host:9001 or supervisor:///var/run/supervisor.sock`,
  );
}

/** A name for a daemon whose processes cannot be seen. Two containers behind loopback ports must not share it. */
function farHost({ place }: Listener, machine: Machine): string {
  const isOwn = 'socketPath' in place || /^(?:localhost$|127\.|::1$)/.test(place.host) || place.host === machine.host;
  if (!isOwn) return place.host;
  if (!machine.isLocal) return machine.host;
  return 'socketPath' in place ? place.socketPath : `${place.host}:${place.port}`;
}

export const open: OpenSource = (address, options) => {
  checkParams(address, ['host', 'stopsignal', ...keeperParams]);
  const listener = listenerOf(address);
  const named = param(address, 'host');
  const { machine } = options;
  const hostOf = (daemon: Daemon): string =>
    daemon.local ? machine.host : cleanName(named ?? farHost(listener, machine));
  const { matchers, queuesOf } = readKeeperOptions(address, options);
  const daemonOptions = {
    machine,
    label: address.label,
    host: named,
    stopSignal: givenStopSignal(address),
    defersSettings: options.once && options.needs !== 'workers',
    sentSignals: new SentSignals('supervisord'),
  };
  const slotControls = new SlotControls();
  const history = new SlotHistory();
  const tail = new LogTail(matchers, hostOf);

  async function connect(): Promise<Connection> {
    const client = new Client({ ...listener, place: await machine.reach(listener.place) });
    const daemon = new Daemon(client, daemonOptions);
    const keeper = keeperOf(daemon);
    const controls = slotControls.for(keeper);
    const counts = new JobCounts(matchers);
    const observeOnChange = keepUnchanged(
      (_: Daemon, _slots: unknown, leaving: ReadonlyMap<string, Leaving> | null) => [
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
        if (await counts.update(daemon, refresh)) await history.update(daemon, keeper, counts);
        slotControls.use(keeper);
        const leaving = await findLeaving(keeper);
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
  return { name: address.label, kind: 'supervisor', looksFor: 'Supervisord programs', connect };
};
