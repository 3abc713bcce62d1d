import type { QueueObservation, WorkerObservation } from '../../../model/observation.ts';
import { keepUnchanged } from '../../kit/unchanged.ts';

/** A job that has waited this long shows that no thread of its queue has been free. */
const backlogSec = 2;

const approximate = keepUnchanged(
  (worker: WorkerObservation): WorkerObservation => ({ ...worker, bounds: { loadPercent: 'about' } }),
);

/** A heartbeat counts the threads that are busy at one instant. While jobs come and go, that is only a sample. */
export function markSampledLoad(
  workers: readonly WorkerObservation[],
  queues: readonly QueueObservation[],
): WorkerObservation[] {
  const backedUp = new Set(
    queues.filter(({ oldestWaitSec }) => (oldestWaitSec ?? 0) >= backlogSec).map(({ name }) => name),
  );
  return workers.map((worker) => (worker.queues?.some((name) => backedUp.has(name)) ? worker : approximate(worker)));
}
