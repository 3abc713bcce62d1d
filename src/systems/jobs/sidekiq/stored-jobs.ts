import { groupBy } from '../../../collections.ts';
import { type JobSet, scoreBound } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';
import { glance, Payload } from './payload.ts';
import type { Entry } from './segments.ts';

const batchJobs = 250;
const batchLength = 4 << 20;
const tiePage = 250;

/** A job in a sorted set, with the exact bytes that name it there. */
export type StoredJob = { readonly entry: Entry; readonly bytes: Buffer; readonly payload: Payload };

/** The jobs that have the set, the score and the queue of `entry`, from place `from` on; at most `limit`. */
async function fetchAlike(space: Keyspace, entry: Entry, limit: number, from: number): Promise<StoredJob[]> {
  const score = scoreBound(entry.score);
  const jobs: StoredJob[] = [];
  for (let offset = from; jobs.length < limit; offset += tiePage) {
    const page = await space.client.zrangebyscoreBuffer(entry.set.key, score, score, 'LIMIT', offset, tiePage);
    for (const bytes of page) {
      const text = bytes.toString();
      if (jobs.length < limit && glance(text).queue === entry.queue)
        jobs.push({ entry, bytes, payload: new Payload(text) });
    }
    if (page.length < tiePage) break;
  }
  // They have moved up if jobs ahead of them have gone.
  return jobs.length < limit && from > 0 ? fetchAlike(space, entry, limit, 0) : jobs;
}

/** Fetches the jobs of `entries`, in their order and in batches of bounded size. Those that have gone are left out. */
export async function* fetchJobs(space: Keyspace, entries: readonly Entry[]): AsyncGenerator<StoredJob[]> {
  const groups = groupBy(entries, ({ set, score, queue }) => `${set.name} ${score} ${queue}`);
  let batch: Promise<StoredJob[]>[] = [];
  let length = 0;
  for (const group of groups.values()) {
    const [entry] = group;
    const from = group.reduce((least, { place }) => Math.min(least, place), Number.POSITIVE_INFINITY);
    if (entry) batch.push(fetchAlike(space, entry, group.length, from));
    length += (entry?.length ?? 0) * group.length;
    if (batch.length < batchJobs && length < batchLength) continue;
    yield (await Promise.all(batch)).flat();
    batch = [];
    length = 0;
  }
  yield (await Promise.all(batch)).flat();
}

/** Brings the sets up to date, and gives the entries of one queue or of all: failures newest first, others as they are due. */
export async function currentEntries(sets: readonly JobSet[], queue?: string): Promise<Entry[]> {
  await Promise.all(sets.map((set) => set.readThrough()));
  const entries = sets.flatMap(({ byQueue }) =>
    queue === undefined ? [...byQueue.values()].flat() : (byQueue.get(queue) ?? []),
  );
  return entries.sort((a, b) => (a.set.state === 'scheduled' ? a.time - b.time : b.time - a.time));
}
