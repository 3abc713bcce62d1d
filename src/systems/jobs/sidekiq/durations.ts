import type { Percentiles } from '../../../model/observation.ts';
import type { Keyspace } from './keyspace.ts';

/** Where each slot of Sidekiq's histograms ends, in milliseconds. One more slot holds the rest. */
const slotEnds = [
  20, 30, 45, 65, 100, 150, 225, 335, 500, 750, 1100, 1700, 2500, 3800, 5750, 8500, 13_000, 20_000, 30_000, 45_000,
  65_000, 100_000, 150_000, 225_000, 335_000,
];

/** Taken to be spread evenly within a slot. In the last slot, which has no end, it gives the start. */
function percentile(counts: readonly number[], share: number): number {
  let rest = share * counts.reduce((sum, count) => sum + count, 0);
  for (const [slot, end] of slotEnds.entries()) {
    const [count, start] = [counts[slot] ?? 0, slotEnds[slot - 1] ?? 0];
    if (count >= rest) return start + ((end - start) * rest) / count;
    rest -= count;
  }
  return slotEnds.at(-1) ?? 0;
}

/** How long the successful runs in some histograms took. Each is a string of 16-bit counts. */
export async function readDurations(space: Keyspace, keys: readonly string[]): Promise<Percentiles | undefined> {
  const histograms = await Promise.all(
    keys.map((key) =>
      space.read(
        'the durations of job classes',
        space.client.getrangeBuffer(space.key(key), 0, 2 * slotEnds.length + 1),
      ),
    ),
  );
  const counts: number[] = Array(slotEnds.length + 1).fill(0);
  for (const bytes of histograms)
    for (let at = 0; bytes && at + 1 < bytes.length; at += 2)
      counts[at / 2] = (counts[at / 2] ?? 0) + bytes.readUInt16BE(at);
  return counts.some(Boolean) ? { p50Ms: percentile(counts, 0.5), p95Ms: percentile(counts, 0.95) } : undefined;
}
