import { unique } from '../../../collections.ts';
import { describeError, HivetopError } from '../../../errors.ts';
import { isRefusal, type PlannedWrite, type Refusal } from '../../../model/write.ts';
import { formatList, plural } from '../../../text/format.ts';
import type { ContainerStop } from '../../kit/containers/stop-plan.ts';
import { leastDrains } from '../../kit/stop-assessment.ts';
import { awaitBudget, checkEviction } from './budget.ts';
import type { Pod } from './pods.ts';
import type { KubernetesRuntime } from './runtime.ts';
import type { Workload } from './workloads.ts';

function scaleUp(
  { cluster, remembered, containers }: KubernetesRuntime,
  workload: Workload,
  count: number,
): PlannedWrite {
  const { name, kind, replicas } = workload;
  const known = new Set(containers.map(({ place }) => place));
  return {
    effects: [
      count === replicas ? 'nothing needs to change' : `set the ${kind} ${name} from ${replicas} to ${count} replicas`,
    ],
    async apply(signal, progress) {
      await cluster.scale(workload, () => count);
      progress('waiting for the new pods');
      await remembered.stops.waitUntil(signal, (pods) => {
        const added = pods.filter(({ service, place }) => service === name && !known.has(place));
        const failed = added.find(({ state }) => state === 'failed');
        if (failed) throw new HivetopError(`${failed.name} did not come up (${failed.reason}); see hivetop logs`);
        return added.filter(({ state }) => state === 'running').length >= count - replicas;
      });
      return `${name} has ${plural(count, 'replica')}`;
    },
  };
}

async function scaleDown(
  runtime: KubernetesRuntime,
  workload: Workload,
  count: number,
): Promise<PlannedWrite | Refusal> {
  const { stops } = runtime.remembered;
  const { name, kind, replicas } = workload;
  const own = runtime.containers.filter((pod) => pod.service === name && !pod.isDeleted);
  const serving = own.filter(({ state }) => state === 'running');
  // Otherwise its controller would choose a pod of its own to delete, with that pod's short grace period.
  if (own.length !== replicas || own.some((pod) => pod.isRunning && pod.state !== 'running'))
    return {
      refusal: `${name} has ${plural(serving.length, 'ready pod')} of ${replicas}; try again when it has settled`,
    };
  // A StatefulSet loses its highest numbers.
  const ranked = kind === 'StatefulSet' ? own : [...serving, ...own.filter((pod) => !serving.includes(pod))];
  const leaving = ranked.slice(count).reverse();
  const running = leaving.filter(({ isRunning }) => isRunning);
  const assessed = running.map((pod) => stops.assess(pod));
  const refusal = assessed.find(isRefusal);
  if (refusal) return refusal;
  const plans = assessed as ContainerStop[];
  if (plans.some(({ way }) => way === 'inside'))
    return {
      refusal: `an eviction may cut the jobs of ${name}, as it has sidecars or a wrapper that takes the signal; quiet its workers, and use kubectl scale`,
    };
  await checkEviction(runtime, leaving[0] as Pod);
  return {
    effects: [
      `evict ${formatList(leaving.map((pod) => pod.name))}${plans[0] ? `: ${plans[0].action}, and wait until it has gone` : ''}`,
      `set the ${kind} ${name} from ${replicas} to ${plural(count, 'replica')}`,
    ],
    warnings: unique(plans.flatMap(({ warnings }) => warnings)),
    stops: { workerIds: running.map(({ id }) => id), drains: leastDrains(plans) },
    async apply(signal, progress) {
      for (const [done, pod] of leaving.entries()) {
        progress(`waiting for ${pod.name} to finish`);
        await awaitBudget(runtime, pod, signal);
        await stops.remove(pod.place, signal);
        const isSettled = (pods: readonly { service: string }[]): boolean =>
          pods.filter(({ service }) => service === name).length < replicas - done;
        await stops.waitUntil(signal, isSettled);
      }
      return `${name} has ${plural(count, 'replica')}`;
    },
  };
}

export async function scaleChange(
  runtime: KubernetesRuntime,
  service: string,
  count: number,
): Promise<PlannedWrite | Refusal> {
  const workload = runtime.workloadOf(service);
  if (!workload) return { refusal: `${service} is no Deployment or StatefulSet that can be seen with all its pods` };
  try {
    const autoscaler = await runtime.cluster.autoscalerOf(workload);
    if (autoscaler) return { refusal: `the autoscaler ${autoscaler} sets the size of ${service}; change its limits` };
    await runtime.cluster.scale(workload, () => count, { dryRun: true });
    return count < workload.replicas ? await scaleDown(runtime, workload, count) : scaleUp(runtime, workload, count);
  } catch (error) {
    if (error instanceof HivetopError) return { refusal: describeError(error) };
    throw error;
  }
}
