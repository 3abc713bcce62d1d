import { sleep } from '../../../time.ts';
import { isLate, type ReceivedStatus } from './channel.ts';

/** A pool reports every second, and tries to reconnect as often. Still short of what makes a source stale. */
const returnMs = 2500;

function isExpectedBack(heard: ReceivedStatus): boolean {
  return !isLate(heard) && heard.status.services.some(({ keeping }) => keeping && keeping.count > 0);
}

/**
 * Reads all pools. A broker that restarts or loses its data forgets them for a moment, and a rollout would
 * take their workers for gone. So a pool that was at work the last time is waited for before it is left out.
 * `expected` holds the ids of those, and must outlive the link.
 */
export async function rollCall(
  expected: Set<string>,
  read: () => Promise<readonly ReceivedStatus[]>,
): Promise<readonly ReceivedStatus[]> {
  const deadline = performance.now() + returnMs;
  for (;;) {
    const pools = await read();
    const present = new Set(pools.map(({ status }) => status.id));
    if ([...expected].every((id) => present.has(id)) || performance.now() > deadline) {
      expected.clear();
      for (const { status } of pools.filter(isExpectedBack)) expected.add(status.id);
      return pools;
    }
    await sleep(100);
  }
}
