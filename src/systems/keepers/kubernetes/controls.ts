import { groupBy } from '../../../collections.ts';
import { describeError, RefusedError } from '../../../errors.ts';
import type { Controls, RestartSteps } from '../../../model/controls.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import { isRefusal, type PlannedWrite, type Refusal } from '../../../model/write.ts';
import { longestDrainSec, placeOf } from '../../kit/containers/runtime.ts';
import { machineLeases } from '../../kit/machine-leases.ts';
import { awaitBudget, checkEviction } from './budget.ts';
import type { Pod } from './pods.ts';
import type { KubernetesRuntime } from './runtime.ts';
import { scaleChange } from './scale.ts';

/** Long enough to see a replacement that dies after a few seconds. */
const settleMs = 5000;
/** A new pod may need a node, and its image. */
const timeoutMs = 300_000;

function restartSteps(
  runtime: KubernetesRuntime,
  pod: Pod | undefined,
  worker: WorkerObservation,
): RestartSteps | Refusal {
  const { stops } = runtime.remembered;
  const place = placeOf(worker.id);
  if (pod?.kind === 'Job') return { refusal: 'it belongs to a Job, which would count that as a failure' };
  const stop = pod && stops.assess(pod);
  if (stop && isRefusal(stop)) return stop;
  const isInPlace = stop?.way === 'inside' && pod?.isRunning === true;
  if (pod?.kind === null && !isInPlace && worker.state !== 'draining')
    return { refusal: 'nothing would replace its pod, and its worker cannot be restarted in place' };
  const known = new Set(runtime.containers.map((one) => one.place));
  const cause =
    pod?.kind === null
      ? 'a bare pod'
      : pod?.isBetterStoppedInside
        ? 'its sidecars stay up'
        : 'an eviction would not drain it';
  return {
    order: 'stop-first',
    summary: isInPlace
      ? `${stop.action}, and the kubelet starts its container again (in place: ${cause})`
      : `evict the pod: ${stop?.action ?? 'it has gone'}; Kubernetes makes a new one`,
    drains: stop?.drains ?? 'yes',
    respawns: true,
    warnings: stop?.warnings,
    unlessQuieted: stop?.unlessQuieted,
    settleMs,
    timeoutMs,
    recovery: `See hivetop logs for ${worker.service}; once it is fixed, run the restart again`,
    // Oldest first, so that a second run goes on where the first one stopped.
    turn: pod?.startedAt ?? 0,
    async stop(signal) {
      if (pod?.id !== worker.id || pod.isDeleted) return;
      await awaitBudget(runtime, pod, signal);
      await stops.begin(runtime, pod, 'restart', signal);
    },
    // One that is down would wait out its back-off.
    async start() {
      const isStillDown = pod?.state === 'failed' && pod.kind !== null && worker.state === 'failed';
      if (isStillDown) await runtime.cluster.evict(pod, longestDrainSec);
    },
    kill: pod?.kind === null ? undefined : async () => (pod?.id === worker.id ? runtime.cluster.kill(pod) : undefined),
    isReplacement: ({ id }) => placeOf(id) === place || (!isInPlace && !known.has(placeOf(id))),
  };
}

function killChange({ cluster, remembered }: KubernetesRuntime, pod: Pod): PlannedWrite {
  return {
    effects: [
      `delete the pod ${pod.name} with 1 s of grace, whatever its disruption budget`,
      pod.kind === null ? 'nothing makes another' : `its ${pod.kind} makes another`,
    ],
    warnings: ['a job in hand is cut short'],
    async apply(signal) {
      await cluster.kill(pod);
      await remembered.stops.waitUntil(signal, (pods) => pods.every(({ place }) => place !== pod.place));
      return `${pod.name} has gone`;
    },
  };
}

export function kubernetesControls(runtime: KubernetesRuntime): Controls {
  const { kubectl } = runtime.cluster;
  /** By service: why its pods could not be evicted when the write was planned. */
  const refusals = new Map<string, string>();
  const podOf = ({ id }: WorkerObservation): Pod | undefined =>
    runtime.containers.find(({ place }) => place === placeOf(id));

  async function checkService([service, pods]: [string, readonly Pod[]]): Promise<void> {
    refusals.delete(service);
    try {
      await checkEviction(runtime, pods[0] as Pod);
    } catch (error) {
      // Replacing a pod that is down may make room in the budget.
      if (error instanceof RefusedError || pods.every(({ state }) => state === 'running'))
        refusals.set(service, describeError(error));
    }
  }

  return {
    async prepare(signal, workers) {
      const wanted = runtime.containers.filter(
        (pod) => workers?.some(({ service }) => service === pod.service) ?? true,
      );
      const checks = Array.from(
        groupBy(wanted, ({ service }) => service),
        checkService,
      );
      await Promise.all([runtime.remembered.stops.prepare(runtime, signal, workers), ...checks]);
    },
    restart(worker) {
      const refusal = refusals.get(worker.service);
      return refusal ? { refusal } : restartSteps(runtime, podOf(worker), worker);
    },
    leases: machineLeases(() => `kubernetes ${kubectl.server} ${kubectl.namespace}`),
    scale: (service, count) => scaleChange(runtime, service, count),
    workerActions: {
      async kill(worker) {
        const pod = podOf(worker);
        return pod ? killChange(runtime, pod) : { refusal: 'its pod has gone' };
      },
    },
  };
}
