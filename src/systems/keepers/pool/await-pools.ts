import { waitFor } from '../../kit/wait-for.ts';
import { isLate, type ReceivedStatus } from './channel.ts';

/** A pool reports every second, and tries to reconnect as often. Still short of what makes a source stale. */
const returnMs = 2500;

function isExpectedBack(received: ReceivedStatus): boolean {
  return !isLate(received) && received.status.services.some(({ keeping }) => keeping && keeping.count > 0);
}

/**
 * Reads all pools. A broker that restarts or loses its data forgets them for a moment, and a rollout would
 * take their workers for gone. So a pool that was at work the last time is waited for before it is left out.
 * `expected` holds the ids of those, and must outlive the link.
 */
export async function awaitPools(
  expected: Set<string>,
  read: () => Promise<readonly ReceivedStatus[]>,
): Promise<readonly ReceivedStatus[]> {
  let pools: readonly ReceivedStatus[] = [];
  const areAllBack = async (): Promise<boolean> => {
    pools = await read();
    const present = new Set(pools.map(({ status }) => status.id));
    return [...expected].every((id) => present.has(id));
  };
  await waitFor(areAllBack, { timeoutMs: returnMs });
  expected.clear();
  for (const { status } of pools.filter(isExpectedBack)) expected.add(status.id);
  return pools;
}
