import { constants } from 'node:os';
import { signalNumber } from '../../../process/signals.ts';
import { asDate, asList, valueAt } from '../../../text/json-values.ts';
import { asAmount, asFields, asName, type Fields } from '../../../text/wire.ts';
import { describeExit } from '../../kit/containers/connection.ts';
import { type Container, type ContainerExit, readContainerCommand, runId } from '../../kit/containers/runtime.ts';
import type { RemoteClock } from '../../kit/remote-clock.ts';

/** A pod's worker. Neither its environment nor its arguments are kept. */
export type Pod = Container & {
  /** The name of the container that is the worker. */
  readonly containerName: string;
  /** What keeps it: Deployment, StatefulSet, Job and so on. Null for a bare pod. */
  readonly kind: string | null;
  readonly restarts: number;
  /** The kubelet starts its container again whenever that ends. */
  readonly restartsInPlace: boolean;
  readonly isDeleted: boolean;
  /** It has ended for good, and is only waiting to be cleared away. */
  readonly isOver: boolean;
};

type Condition = Pick<Pod, 'state' | 'reason'>;

const sidecar =
  /istio|linkerd|envoy|proxy|fluent|vector|promtail|filebeat|datadog|otel|vault|exporter|sidecar|pgbouncer|daprd/;
/** Waiting for anything else is a failure, such as an image that cannot be pulled. */
const usualWaits = ['ContainerCreating', 'PodInitializing'];
/** A pod that is not ready this long after its start has been ready before. */
const firstReadyMs = 5000;

function fieldsAt(value: unknown, ...keys: string[]): Fields {
  return asFields(valueAt(value, ...keys)) ?? {};
}

function named(list: unknown, name: unknown, key = 'name'): Fields | undefined {
  return asList(list).find((item) => valueAt(item, key) === name) as Fields | undefined;
}

/** The one that the user named, kubectl's default, one that runs a known framework, or the first that is no sidecar. */
function chooseContainer({ annotations }: Fields, spec: Fields, wanted: string | undefined): Fields {
  const all = asList(spec.containers).map((one) => asFields(one) ?? {});
  const isWorker = (one: Fields): unknown =>
    readContainerCommand(asList(one.command), asList(one.args)).command?.profile;
  if (all.length === 1) return all[0] as Fields;
  return (
    named(all, wanted ?? null) ??
    all.find(isWorker) ??
    named(all, valueAt(annotations, 'kubectl.kubernetes.io/default-container') ?? null) ??
    all.find(({ name }) => !sidecar.test(asName(name) ?? '')) ??
    all[0] ??
    {}
  );
}

/** A Deployment's pods name only its ReplicaSet, and a CronJob's only one Job. Each adds a suffix to the name. */
function ownerOf({ name, labels, ownerReferences }: Fields): Pick<Pod, 'kind' | 'service'> {
  const owner = named(ownerReferences, true, 'controller');
  const [kind, service] = [asName(owner?.kind), asName(owner?.name) ?? ''];
  if (kind === null || kind === 'Node') return { kind: null, service: asName(name) ?? '' };
  const hash = `-${asName(valueAt(labels, 'pod-template-hash'))}`;
  if (kind === 'ReplicaSet' && service.endsWith(hash))
    return { kind: 'Deployment', service: service.slice(0, -hash.length) };
  return { kind, service: kind === 'Job' ? service.replace(/-\d{8,}$/, '') : service };
}

function endReason({ exitCode, reason }: Fields): string {
  return reason === 'StartError' || reason === 'ContainerCannotRun'
    ? 'its command cannot be run'
    : describeExit(asAmount(exitCode) ?? 0, reason === 'OOMKilled').reason;
}

/** Before the worker's container has ever run. */
function pendingCondition(status: Fields, waiting: string | null): Condition {
  for (const init of asList(status.initContainerStatuses)) {
    const [now, last] = [fieldsAt(init, 'state'), fieldsAt(init, 'lastState')];
    const end = asFields(now.terminated ?? (now.waiting && last.terminated));
    const wait = asName(valueAt(now.waiting, 'reason'));
    const problem = end ? end.exitCode !== 0 && endReason(end) : wait && !usualWaits.includes(wait) && wait;
    if (problem) return { state: 'failed', reason: `init container ${asName(valueAt(init, 'name'))}: ${problem}` };
  }
  if (waiting) return { state: usualWaits.includes(waiting) ? 'starting' : 'failed', reason: waiting };
  const unplaced = asName(named(status.conditions, 'PodScheduled', 'type')?.message);
  return { state: 'starting', reason: unplaced ? `not scheduled: ${unplaced}` : 'Pending' };
}

function runningCondition(status: Fields, startedAt: number): Condition {
  const ready = named(status.conditions, 'Ready', 'type');
  if (ready?.status === 'True') return { state: 'running' };
  const wasReady = (asDate(ready?.lastTransitionTime) ?? 0) > startedAt + firstReadyMs;
  return wasReady ? { state: 'stuck', reason: 'no longer ready' } : { state: 'starting', reason: 'not ready yet' };
}

/** `wanted` names the worker's container in pods that have several. */
export function readPod(object: unknown, clock: RemoteClock, wanted?: string): { pod: Pod; exits: ContainerExit[] } {
  const [metadata, spec, status] = [fieldsAt(object, 'metadata'), fieldsAt(object, 'spec'), fieldsAt(object, 'status')];
  const [place, name, host] = [asName(metadata.uid) ?? '', asName(metadata.name) ?? '', asName(spec.nodeName)];
  const own = chooseContainer(metadata, spec, wanted);
  const ownStatus = named(status.containerStatuses, own.name) ?? {};
  const state = fieldsAt(ownStatus, 'state');
  const [running, ended, last] = [state.running, state.terminated, valueAt(ownStatus.lastState, 'terminated')].map(
    asFields,
  );
  const waiting = asName(valueAt(state.waiting, 'reason'));
  const restarts = asAmount(ownStatus.restartCount) ?? 0;
  // While it waits to be started again, its last state is the run that the count names.
  const end = ended ?? (running ? null : (last ?? null));
  const startedAt = asDate((running ?? end)?.startedAt) ?? asDate(end?.finishedAt);
  const owner = ownerOf(metadata);
  const isDeleted = metadata.deletionTimestamp !== undefined;
  const restartsInPlace = (spec.restartPolicy ?? 'Always') === 'Always';
  const hasEnded = status.phase === 'Succeeded' || status.phase === 'Failed';
  const isRunning = Boolean(running) && !hasEnded;
  const isBetweenRuns =
    end?.exitCode === 0 && restartsInPlace && !hasEnded && (!waiting || waiting === 'CrashLoopBackOff');

  function condition(): Condition {
    if (isDeleted) return { state: 'draining', reason: 'its pod is being deleted' };
    if (isRunning) return runningCondition(status, startedAt ?? 0);
    if (isBetweenRuns) return { state: 'starting', reason: 'exit 0; the kubelet will start it again' };
    if (!end && !hasEnded) return pendingCondition(status, waiting);
    const reason = [waiting ?? asName(status.reason), end && endReason(end)].filter(Boolean).join(': ');
    return { state: end?.exitCode === 0 && !waiting ? 'stopped' : 'failed', reason };
  }

  const hasSidecars = asList(spec.containers).length > 1;
  const pod: Pod = {
    ...{ place, name, host, restarts, restartsInPlace, isDeleted, isRunning },
    ...owner,
    ...condition(),
    ...readContainerCommand(asList(own.command), asList(own.args)),
    id: runId(place, restarts + Number(isBetweenRuns)),
    containerName: asName(own.name) ?? '',
    image: asName(own.image) ?? 'unknown',
    identity:
      spec.hostNetwork === true
        ? { host: host ?? name, pid: null, sharesHostName: true }
        : { host: asName(spec.hostname) ?? name.slice(0, 63).replace(/[-.]+$/, ''), pid: null },
    startedAt: startedAt && clock.toLocal(startedAt),
    // A ReplicaSet does not wait for a pod that is being deleted.
    surplus: (isDeleted && owner.kind !== 'StatefulSet') || undefined,
    isOver: isDeleted ? !isRunning : hasEnded && owner.kind !== null,
    stopSignal: signalNumber(asName(ownStatus.stopSignal) ?? '') ?? constants.signals.SIGTERM,
    hasOwnPids: spec.shareProcessNamespace !== true && spec.hostPID !== true,
    isBetterStoppedInside: restartsInPlace && (owner.kind === null || hasSidecars),
    hasStopHook: valueAt(own, 'lifecycle', 'preStop') !== undefined,
    facts: { Restarts: String(restarts), ...(hasSidecars && { Container: asName(own.name) ?? '' }) },
  };
  const exitOf = ({ exitCode, reason, finishedAt }: Fields, run: number): ContainerExit => ({
    container: pod,
    id: runId(place, run),
    at: clock.toLocal(asDate(finishedAt) ?? clock.now()),
    code: asAmount(exitCode) ?? 0,
    isOutOfMemory: reason === 'OOMKilled',
    asked: isDeleted && run === restarts,
  });
  const earlier = last && last !== end ? [exitOf(last, restarts - 1)] : [];
  // The kubelet makes this state up for a container that it has cleared away.
  const isMadeUp = end?.reason === 'ContainerStatusUnknown';
  return { pod, exits: end && !isMadeUp ? [...earlier, exitOf(end, restarts)] : earlier };
}
