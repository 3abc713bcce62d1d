import { getOrAdd, inBatches } from '../../../collections.ts';
import { type Past, pastMs } from '../../../model/past.ts';
import { asAmount } from '../../../text/wire.ts';
import { type Listing, readHash } from '../../../transports/redis/collections.ts';
import { known, tryReply } from '../../../transports/redis/replies.ts';
import { Steps } from '../../kit/past-samples.ts';
import { maxFields, minuteKeys, minuteMs, spanSince } from './class-metrics.ts';
import { dialects } from './dialects.ts';
import { explained } from './error-shares.ts';
import type { JobSet } from './job-set.ts';
import type { Keyspace } from './keyspace.ts';
import type { Roster } from './roster.ts';
import type { Counts } from './throughput.ts';

/** About 3 MB. With very many classes, the past is then shorter. */
const mostFields = 100_000;
const fieldBytes = 30;
const minutesAtOnce = 10;
const mostQueues = 200;

/** Runs and failures by minute, from the metrics of Sidekiq 7 and 8. Empty where there are none. */
async function readMinutes({ client, link, prefix }: Keyspace, steps: Steps): Promise<(Counts | undefined)[]> {
  const minutes: (Counts | undefined)[] = [];
  let [fields, largest] = [0, 30];
  const read = async (hash: string): Promise<Listing<Map<string, string>> | null> =>
    link.bulk.run(
      largest * fieldBytes,
      () => tryReply(readHash(client, prefix + hash, maxFields)).then(known),
      (reply) => (reply?.items.size ?? 0) * fieldBytes,
    );
  const readMinute = async (step: number): Promise<void> => {
    const hashes = await Promise.all(minuteKeys(steps.span(step).from).map(({ hash }) => read(hash)));
    const all = hashes.flatMap((hash) => [...(hash?.items ?? [])]);
    const sum = (end: string): number =>
      all.reduce((total, [field, value]) => total + (field.endsWith(end) ? (asAmount(value) ?? 0) : 0), 0);
    if (hashes.every((hash) => hash && !hash.cut)) minutes[step] = { jobs: sum('|p'), errors: sum('|f') };
    fields += all.length;
    largest = Math.max(largest, all.length);
  };
  const [latest, ...earlier] = Array.from({ length: steps.count }, (_, step) => step).reverse();
  for (const batch of [[latest ?? 0], ...inBatches(earlier, minutesAtOnce)]) {
    if (fields + largest * batch.length <= mostFields) await Promise.all(batch.map(readMinute));
  }
  return fields > 0 ? minutes : [];
}

/** By queue, when the stored jobs first and last failed. Their other attempts, and jobs that got through, leave no trace. */
function failureTimes(sets: readonly JobSet[]): Map<string, number[]> {
  const times = new Map<string, number[]>();
  for (const { queue, time, firstTime } of sets.flatMap(({ index }) => index.entries)) {
    const own = getOrAdd(times, queue, () => []);
    own.push(time);
    if (firstTime < time - 1000) own.push(firstTime);
  }
  return times;
}

/** The last hour by the minute: all jobs together from the metrics, and each queue's failures from the stored jobs. */
export async function readPast(
  space: Keyspace,
  roster: Roster,
  failed: readonly JobSet[],
  queues: readonly string[],
): Promise<Past> {
  // Workers name the minutes, and stamp failures, by their own clocks.
  const { skewMs } = roster;
  const now = roster.workerNow();
  const clock = { toLocal: (time: number): number => space.toLocal(time - skewMs) };
  const steps = new Steps(Math.ceil((now - pastMs) / minuteMs) * minuteMs, now, minuteMs);
  const beats = (roster.live ?? []).map(({ beat }) => beat);
  const lastStep = steps.count - 1;
  const flushedMs = spanSince(steps.span(lastStep).from - skewMs, beats);
  const times = failureTimes(failed);
  const minutes = await readMinutes(space, steps);

  const stored = steps.tally([...times.values()].flat());
  const isPartial = beats.some(({ dialect }) => dialect !== dialects.sidekiq7);
  const whole = steps.samples(clock, (step, seconds) => {
    const [counted, countedSec] = [minutes[step], step < lastStep ? seconds : (flushedMs ?? 0) / 1000];
    if (!counted || countedSec === 0) return null;
    // The metrics miss a job that fails before it starts, as one of an unknown class does.
    const [errors, kept] = [counted.errors / countedSec, (stored[step] ?? 0) / seconds];
    const missed = kept > 2 * errors ? kept - errors : 0;
    return {
      jobsPerSec: counted.jobs / countedSec + missed,
      errorsPerSec: errors + missed,
      ...((isPartial || missed > 0) && { isPartial: true }),
    };
  });
  const failing = queues.toSorted((a, b) => (times.get(b)?.length ?? 0) - (times.get(a)?.length ?? 0));
  const byQueue = failing.slice(0, mostQueues).map((queue) => {
    const own = steps.tally(times.get(queue) ?? []);
    const samples = steps.samples(clock, (step, seconds) => {
      const isAll =
        !isPartial && (stored[step] ?? 0) >= explained * (minutes[step]?.errors ?? Number.POSITIVE_INFINITY);
      return seconds < 5 ? null : { errorsPerSec: (own[step] ?? 0) / seconds, ...(!isAll && { isPartial: true }) };
    });
    return { queue, samples };
  });
  return {
    series: [...(whole.length > 0 ? [{ samples: whole }] : []), ...(whole.length + times.size > 0 ? byQueue : [])],
  };
}
