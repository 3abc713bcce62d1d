import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import type { Leases } from '../../model/controls.ts';

/** By socket name. They outlive a connection to the keeper. */
const held = new Map<string, { readonly holder: string; readonly server: Server }>();

/**
 * For a keeper that cannot hold a lease: keeps out the other operators on this machine, whatever their account.
 * A lease is the name of an abstract socket, which only Linux has, and which is freed when its process ends.
 */
export function machineLeases(keeperId: () => string): Leases | undefined {
  if (process.platform !== 'linux') return undefined;
  const nameOf = (service: string): string =>
    `\0hivetop-lease-${createHash('sha256').update(`${keeperId()}\n${service}`).digest('hex')}`;
  return {
    async take(service, holder) {
      const name = nameOf(service);
      const known = held.get(name);
      if (known) return known.holder === holder ? null : known.holder;
      const server = createServer((socket) => socket.destroy()).unref();
      try {
        await once(server.listen(name), 'listening');
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') return 'another hivetop on this machine';
        throw error;
      }
      held.set(name, { holder, server });
      return null;
    },
    async release(service, holder) {
      const name = nameOf(service);
      if (held.get(name)?.holder !== holder) return;
      held.get(name)?.server.close();
      held.delete(name);
    },
  };
}
