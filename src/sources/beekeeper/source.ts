import { busOf } from '../mqtt/bus.ts';
import { connectLink } from '../mqtt/connect.ts';
import { Rpc } from '../mqtt/rpc.ts';
import type { Report } from '../report.ts';
import type { Connection, OpenSource } from '../source.ts';
import { readLogs } from './logs.ts';
import { Roster } from './roster.ts';
import { StatusReader } from './status-reader.ts';

function openConnection(rpc: Rpc, roster: Roster, once: boolean): Connection {
  const beekeeper = new StatusReader(rpc, roster);
  let last: readonly Report[] = [];
  return {
    async poll() {
      const own = await beekeeper.poll();
      if (once) beekeeper.checkAnswered();
      if (own !== last[0]) last = [own];
      return last;
    },
    ping: () => rpc.link.ping(),
    readLogs: (request) => readLogs(rpc, request, async () => []),
    close: () => rpc.link.close(),
  };
}

export const open: OpenSource = (address, { tls, once }) => {
  const bus = busOf(address);
  const roster = new Roster();
  return {
    name: address.label,
    kind: 'beekeeper',
    looksFor: 'Beekeeper workers, hivetop run pools',
    connect: async (signal) => openConnection(new Rpc(await connectLink(address, tls, signal), bus), roster, once),
  };
};
