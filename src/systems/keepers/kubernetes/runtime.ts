import { compareText, groupBy } from '../../../collections.ts';
import { HivetopError } from '../../../errors.ts';
import type { ServiceObservation } from '../../../model/observation.ts';
import { cleanName } from '../../../text/clean.ts';
import { hasStatus } from '../../../transports/json-api.ts';
import type { Remembered } from '../../kit/containers/connection.ts';
import {
  type ContainerExit,
  longestDrainSec,
  type OutputQuery,
  type OutputStream,
  type Runtime,
  type StopPurpose,
  type Usage,
} from '../../kit/containers/runtime.ts';
import { type Cluster, explainFailure } from './cluster.ts';
import { type Pod, readPod } from './pods.ts';
import { PodUsage } from './usage.ts';
import { WatchedList } from './watched-list.ts';
import { readWorkload, scalableKinds, type Workload } from './workloads.ts';

export type Selection = { readonly selector: string | undefined; readonly container: string | undefined };

/** The pods of one namespace, and the workloads that keep them. */
export class KubernetesRuntime implements Runtime<Pod> {
  readonly #pods: WatchedList<Pod>;
  #workloads: readonly WatchedList<Workload>[];
  readonly #usage: PodUsage;
  readonly #exits: ContainerExit[] = [];
  #listed = { revision: -1, pods: [] as readonly Pod[] };
  #notices: string[] = [];
  #isFresh = true;

  constructor(
    readonly cluster: Cluster,
    { selector, container }: Selection,
    readonly remembered: Remembered,
    readonly close: () => void,
  ) {
    const { api, kubectl } = cluster;
    this.#pods = new WatchedList(api, cluster.path('pods'), selector, (object) => {
      const { pod, exits } = readPod(object, remembered.clock, container);
      this.#exits.push(...exits);
      return pod;
    });
    this.#workloads = Object.entries(scalableKinds).map(([kind, plural]) => {
      const read = (object: unknown): Workload => readWorkload(kind as Workload['kind'], object, selector);
      return new WatchedList(api, cluster.path(plural, 'apis/apps/v1'), undefined, read);
    });
    this.#usage = new PodUsage(api, remembered.clock, kubectl.namespace, selector);
  }

  get bytesReceived(): number {
    return this.cluster.api.bytesReceived;
  }

  get revision(): number {
    return [this.#pods, this.#usage, ...this.#workloads].reduce((sum, { revision }) => sum + revision, 0);
  }

  get containers(): readonly Pod[] {
    const { revision, items } = this.#pods;
    if (this.#listed.revision !== revision) {
      const pods = [...items.values()].filter(({ isOver }) => !isOver);
      this.#listed = {
        revision,
        pods: pods.sort((a, b) => a.name.length - b.name.length || compareText(a.name, b.name)),
      };
    }
    return this.#listed.pods;
  }

  async open(): Promise<void> {
    const openIfAllowed = (list: WatchedList<Workload>): Promise<unknown> =>
      list.open().catch((error) => {
        if (!hasStatus(error, 403)) throw error;
        list.failure = error;
      });
    try {
      await this.cluster.ping();
      await Promise.all([this.#pods.open(), ...this.#workloads.map(openIfAllowed)]);
      if (this.#pods.items.size === 0) await this.cluster.checkNamespace();
    } catch (error) {
      throw explainFailure(error);
    }
  }

  async refresh(): Promise<ContainerExit[]> {
    try {
      if (!this.#isFresh) await this.cluster.ping();
      this.#isFresh = false;
      const allowed = this.#workloads.filter(({ failure }) => !hasStatus(failure, 403));
      if (allowed.length < this.#workloads.length)
        this.#notices = ['missing pods may go unnoticed, as you may not list and watch deployments and statefulsets'];
      this.#workloads = allowed;
      for (const { failure } of [this.#pods, ...allowed]) if (failure) throw failure;
      return this.#exits.splice(0);
    } catch (error) {
      throw explainFailure(error);
    }
  }

  measure(): Promise<void> {
    return this.#usage.update();
  }

  usageOf(pod: Pod): Usage | undefined {
    return this.#usage.of(pod);
  }

  /** Only one whose pods are all selected. */
  workloadOf(service: string): Workload | undefined {
    return this.#selectedWorkloads().find(({ name }) => name === service);
  }

  describe(): ReturnType<Runtime['describe']> {
    const { kubectl, version } = this.cluster;
    const place = cleanName(`${kubectl.context ?? ''}/${kubectl.namespace}`);
    const services = new Map<string, ServiceObservation>();
    for (const [name, [first]] of groupBy(this.containers, ({ service }) => service)) {
      const isLone = first?.kind === null && first.restartsInPlace;
      services.set(name, { name, expectedWorkers: isLone ? 1 : undefined, facts: { Kind: first?.kind ?? 'Pod' } });
    }
    for (const { name, kind, replicas } of this.#selectedWorkloads())
      services.set(name, { name, expectedWorkers: replicas, facts: { Kind: kind } });
    const { whyUnknown } = this.#usage;
    return {
      system: { id: `kubernetes ${place}`, name: 'Kubernetes', role: 'keeper' },
      services: [...services.values()],
      unknown: { cpuPercent: whyUnknown, memoryBytes: whyUnknown },
      notices: this.#notices,
      facts: { Kubernetes: `${version}, ${place}` },
    };
  }

  output(pod: Pod, query: OutputQuery): AsyncIterable<OutputStream> {
    return this.cluster.output(pod, query);
  }

  runScript(pod: Pod, script: string, signal?: AbortSignal): Promise<string> {
    return this.cluster.runScript(pod, script, signal);
  }

  requestStop(pod: Pod, purpose: StopPurpose): Promise<void> {
    return this.#evict(pod, purpose, longestDrainSec);
  }

  forceStop(pod: Pod, purpose: StopPurpose): Promise<void> {
    if (pod.kind === null) throw new HivetopError('its first process stays on, and nothing would replace its pod');
    return this.#evict(pod, purpose, 1);
  }

  /**
   * Scaling down alone would give the pod only its own grace period. So it is evicted first, and the scaling takes
   * back the replacement, which has not started by then.
   */
  async #evict(pod: Pod, purpose: StopPurpose, graceSec: number): Promise<void> {
    const isFirst = this.#pods.items.get(pod.place)?.isDeleted === false;
    await this.cluster.evict(pod, graceSec);
    const workload = purpose === 'remove' && isFirst && this.workloadOf(pod.service);
    if (workload) await this.cluster.scale(workload, (replicas) => Math.max(0, replicas - 1));
  }

  #selectedWorkloads(): Workload[] {
    return this.#workloads.flatMap(({ items }) => [...items.values()].filter(({ isSelected }) => isSelected));
  }
}
