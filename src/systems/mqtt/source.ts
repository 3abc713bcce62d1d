import type { Connection, OpenSource } from '../../model/source.ts';
import { busOf } from '../../protocols/beekeeper/bus.ts';
import { Rpc } from '../../protocols/beekeeper/rpc.ts';
import { connectLink } from '../../transports/mqtt/connect.ts';
import { type LogReaders, readLogs } from '../jobs/beekeeper/logs.ts';
import { system } from '../jobs/beekeeper/observation.ts';
import { Roster } from '../jobs/beekeeper/roster.ts';
import { StatusReader } from '../jobs/beekeeper/status-reader.ts';
import { MqttPoolReader } from '../keepers/pool/mqtt-reader.ts';

type Connect = LogReaders['connect'];

function openConnection(
  rpc: Rpc,
  connect: Connect,
  roster: Roster,
  expectedPools: Set<string>,
  once: boolean,
): Connection {
  const closed = new AbortController();
  const beekeeper = new StatusReader(rpc, roster);
  const pools = new MqttPoolReader(rpc, expectedPools);
  return {
    async poll() {
      const [own, ofPools] = await Promise.all([beekeeper.poll(), pools.poll()]);
      if (once && ofPools.length === 0) beekeeper.checkAnswered();
      return beekeeper.isEmpty && ofPools.length > 0 ? ofPools : [own, ...ofPools];
    },
    controls: (id) => (id === system.id ? beekeeper.controls : pools.controls(id)),
    get pollMs() {
      return beekeeper.pollMs;
    },
    get bytesReceived() {
      return rpc.link.bytesReceived;
    },
    ping: () => rpc.link.ping(),
    readLogs: (request) =>
      readLogs(
        { rpc, connect, closed: closed.signal, poolHistory: (count) => pools.history(count, request.notice) },
        request,
      ),
    close() {
      closed.abort();
      rpc.link.close();
    },
  };
}

export const open: OpenSource = (address, { tls, once, machine }) => {
  const bus = busOf(address);
  const roster = new Roster();
  const expectedPools = new Set<string>();
  const connect: Connect = (signal) => connectLink(address, tls, signal, machine);
  return {
    name: address.label,
    kind: 'beekeeper',
    looksFor: 'Beekeeper workers, hivetop run pools',
    connect: async (signal) =>
      openConnection(new Rpc(await connect(signal), bus), connect, roster, expectedPools, once),
  };
};
