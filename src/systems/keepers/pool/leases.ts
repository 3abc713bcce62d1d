import type { Leases } from '../../../model/controls.ts';
import { command, type PoolChannel } from './channel.ts';
import { poolServices, refusalOf } from './pool-services.ts';

/** Every pool of a service holds the lease itself, so that it knows when an operator has gone. */
export function poolLeases(channel: PoolChannel): Leases {
  const ask = async (action: 'lease' | 'release', service: string, holder: string): Promise<string | null> => {
    const parts = poolServices(await channel.read(), service).filter((part) => !refusalOf(part));
    const [first, ...others] = parts.map(({ received }) => received.status.id).sort();
    const askOne = async (id: string): Promise<string | undefined> =>
      (await command(channel, id, { action, service, holder })).heldBy;
    if (first === undefined) return null;
    // Two operators meet at the same first pool, so one of them gets it all.
    return (await askOne(first)) ?? (await Promise.all(others.map(askOne))).find(Boolean) ?? null;
  };
  return {
    take: (service, holder) => ask('lease', service, holder),
    release: async (service, holder) => void (await ask('release', service, holder)),
  };
}
