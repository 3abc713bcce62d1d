import { groupBy, unique } from '../../../collections.ts';
import { type Past, type PastSample, pastMs } from '../../../model/past.ts';
import { asAmount } from '../../../text/wire.ts';
import type { FailedIndex } from './failed-index.ts';
import type { Keyspace } from './keyspace.ts';
import { parseSnapshot } from './throughput.ts';

/** Failures have exact times, so they are drawn finer than the snapshots. */
const stepMs = 15_000;

/** Successes a second, on the application's clock. Null where no snapshot tells. */
type Stretch = { readonly from: number; readonly to: number; readonly perSec: number | null };

/** A snapshot counts the jobs since the one before, so the oldest covers a time that nothing records. */
async function readStretches(space: Keyspace, queue: string, now: number): Promise<Stretch[]> {
  const [members, current] = await Promise.all([
    space.client.zrevrange(space.key(`snapshot:queue:${queue}`), 0, 120),
    space.client.hget(space.key(`queue:${queue}`), 'throughput'),
  ]);
  const ends = [...members.map(parseSnapshot).reverse(), { time: now, jobs: asAmount(current) ?? 0 }];
  return ends.map(({ time: to, jobs }, at) => {
    const from = ends[at - 1]?.time;
    return { from: from ?? 0, to, perSec: from === undefined ? null : (jobs * 1000) / (to - from) };
  });
}

function toSamples({ from, to, perSec }: Stretch, failedAt: readonly number[]): PastSample[] {
  const steps = Math.ceil((to - from) / stepMs);
  const ms = (to - from) / steps;
  const failures = groupBy(failedAt, (time) => Math.floor((time - from) / ms));
  return Array.from({ length: steps }, (_, step) => {
    const errorsPerSec = ((failures.get(step)?.length ?? 0) * 1000) / ms;
    const jobs = perSec !== null && { jobsPerSec: perSec + errorsPerSec };
    return { from: from + step * ms, to: from + (step + 1) * ms, errorsPerSec, ...jobs };
  });
}

/** The last hour of each queue: its successes from Horizon's snapshots, and its errors from the failed jobs. */
export async function readPast(space: Keyspace, failed: FailedIndex, names: readonly string[]): Promise<Past> {
  const { clock } = space.link;
  await failed.settled();
  const [now, queues] = [space.link.now(), unique([...names, ...failed.queues])];
  const stretches = await Promise.all(queues.map((queue) => readStretches(space, queue, now)));
  const failures = groupBy(failed.jobs, ({ queue }) => queue);
  // Before its first failure, Horizon may not have been running.
  let firstFailure = now;
  for (const { time } of failed.jobs) firstFailure = Math.min(firstFailure, time);
  const series = queues.map((queue, at) => {
    const failedAt = (failures.get(queue) ?? []).map(({ time }) => time).filter((time) => time > now - pastMs);
    const samples = (stretches[at] ?? [])
      .map((one) => ({ ...one, from: Math.max(one.perSec === null ? firstFailure : one.from, now - pastMs) }))
      .filter(({ from, to }) => from < to && to <= now)
      .flatMap((stretch) => toSamples(stretch, failedAt));
    return {
      queue,
      samples: samples.map((one) => ({ ...one, from: clock.toLocal(one.from), to: clock.toLocal(one.to) })),
    };
  });
  return { series };
}
