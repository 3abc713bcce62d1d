import { longestDrainSec } from '../../kit/containers/runtime.ts';
import { waitFor } from '../../kit/wait-for.ts';
import { OverBudget } from './cluster.ts';
import type { Pod } from './pods.ts';
import type { KubernetesRuntime } from './runtime.ts';

/** A budget counts a replacement a moment after that is ready. */
const patienceMs = 8000;

/** Throws if the pod could not be evicted now. It changes nothing. */
export function checkEviction({ cluster }: KubernetesRuntime, pod: Pod): Promise<void> {
  return cluster.evict(pod, longestDrainSec, { dryRun: true });
}

/** Comes before any stop, since a worker that is quieted or restarted in place is out of service too. */
export async function awaitBudget(runtime: KubernetesRuntime, pod: Pod, signal: AbortSignal): Promise<void> {
  let refusal: OverBudget | undefined;
  const isAllowed = (): Promise<boolean> =>
    checkEviction(runtime, pod).then(
      () => true,
      (error) => {
        if (!(error instanceof OverBudget)) throw error;
        refusal = error;
        return false;
      },
    );
  if (!(await waitFor(isAllowed, { timeoutMs: patienceMs, everyMs: 500, signal }))) throw refusal;
}
