import { HivetopError } from '../../../../errors.ts';
import type { WorkerObservation } from '../../../../model/observation.ts';
import { isRefusal, type PlannedWrite, type Refusal } from '../../../../model/write.ts';
import { cleanName } from '../../../../text/clean.ts';
import { plural } from '../../../../text/format.ts';
import { asFields } from '../../../../text/wire.ts';
import { waitFor } from '../../../kit/wait-for.ts';
import type { Worker } from '../worker.ts';
import { askWorker, errorIn, type Remote, reachAlone } from './remote.ts';
import { poolOf } from './survey.ts';

const resizeMs = 30_000;

const fixedPools = {
  autoscale: 'it runs with --autoscale, which sizes its pool',
  solo: 'a solo pool has no processes to add or remove',
  other: 'only a prefork pool can be resized',
};

const processes = (count: number): string => plural(count, 'process', 'processes');

async function awaitSize(remote: Remote, worker: Worker, size: number, signal: AbortSignal): Promise<void> {
  const hasSize = async (): Promise<boolean> => {
    const [[stats] = []] = await askWorker(remote, worker, [['stats']], signal);
    return poolOf(asFields(stats) ?? {})?.size === size;
  };
  if (!(await waitFor(hasSize, { timeoutMs: resizeMs, everyMs: 250, signal })))
    throw new HivetopError(`${cleanName(worker.node)} agreed, but its pool was not seen to have ${processes(size)}`);
}

/** `by` is negative to shrink it. */
export async function planResize(
  remote: Remote,
  observed: WorkerObservation,
  by: number,
): Promise<PlannedWrite | Refusal> {
  const worker = reachAlone(remote, observed);
  if (isRefusal(worker)) return worker;
  const [node, pool] = [cleanName(worker.node), worker.answers?.pool];
  if (!pool) return { refusal: `${node} did not say how large its pool is; try again` };
  if (pool.kind !== 'prefork') return { refusal: `${node}: ${fixedPools[pool.kind]}` };
  const size = pool.size + by;
  if (size < 1) return { refusal: `${node} has ${processes(pool.size)}, and needs at least one` };
  return {
    effects: [`The pool of ${node} goes from ${processes(pool.size)} to ${size}, until the worker is restarted.`],
    async apply(signal) {
      const [answers] = await askWorker(
        remote,
        worker,
        [[by > 0 ? 'pool_grow' : 'pool_shrink', { n: Math.abs(by) }]],
        signal,
      );
      const error = errorIn(answers);
      if (error) throw new HivetopError(`${node} refused: ${error}`);
      await awaitSize(remote, worker, size, signal);
      return `${node} has ${processes(size)}`;
    },
  };
}
