import { describeError } from '../../../errors.ts';
import { asDate, asList, valueAt } from '../../../text/json-values.ts';
import { asName } from '../../../text/wire.ts';
import { hasStatus, type JsonApi } from '../../../transports/json-api.ts';
import type { Usage } from '../../kit/containers/runtime.ts';
import type { RemoteClock } from '../../kit/remote-clock.ts';
import { waitAtMost } from '../../kit/wait-at-most.ts';
import type { Pod } from './pods.ts';

/** metrics-server renews its figures every 15 s at best. */
const restMs = 10_000;
const firstWaitMs = 1500;

const decimalSuffixes = 'num kMGTPE';
const binarySuffixes = ' KMGTPE';

/** A number with a suffix, as Kubernetes writes it: 250m, 247474n, 13576Ki, 1e3. */
export function parseQuantity(value: unknown): number | null {
  const [, digits, binary, decimal] =
    /^(\d+(?:\.\d+)?(?:e[+-]?\d+)?)(?:([KMGTPE])i|([numkMGTPE]))?$/.exec(asName(value) ?? '') ?? [];
  const unit = binary ? 1024 ** binarySuffixes.indexOf(binary) : 1000 ** (decimalSuffixes.indexOf(decimal ?? ' ') - 3);
  const amount = Number(digits) * unit;
  return Number.isFinite(amount) ? amount : null;
}

/** CPU and memory from the cluster's metrics-server. */
export class PodUsage {
  revision = 0;
  whyUnknown = 'metrics-server has no figures yet for a pod that has just started';
  /** By pod and container. `at` is on our clock. */
  #readings = new Map<string, { readonly usage: Usage; readonly at: number }>();
  #nextAt = 0;

  constructor(
    private readonly api: JsonApi,
    private readonly clock: RemoteClock,
    private readonly namespace: string,
    private readonly labelSelector: string | undefined,
  ) {}

  /** A reading from before its start is of the run before. */
  of({ name, containerName, startedAt }: Pod): Usage | undefined {
    const reading = this.#readings.get(`${name} ${containerName}`);
    return reading && reading.at >= (startedAt ?? 0) ? reading.usage : undefined;
  }

  /** Only the first reading is waited for. */
  async update(): Promise<void> {
    if (performance.now() < this.#nextAt) return;
    const isFirst = this.#nextAt === 0;
    this.#nextAt = performance.now() + restMs;
    const reading = this.#read();
    if (isFirst) await waitAtMost(firstWaitMs, reading);
  }

  async #read(): Promise<void> {
    const readings = new Map<string, { usage: Usage; at: number }>();
    try {
      const path = `/apis/metrics.k8s.io/v1beta1/namespaces/${this.namespace}/pods`;
      const signal = AbortSignal.timeout(restMs);
      const reply = await this.api.call(path, { query: { labelSelector: this.labelSelector }, signal });
      for (const pod of asList(valueAt(reply, 'items'))) {
        const at = this.clock.toLocal(asDate(valueAt(pod, 'timestamp')) ?? 0);
        for (const container of asList(valueAt(pod, 'containers'))) {
          const [cores = null, memoryBytes = null] = ['cpu', 'memory'].map((key) =>
            parseQuantity(valueAt(container, 'usage', key)),
          );
          const key = `${asName(valueAt(pod, 'metadata', 'name'))} ${asName(valueAt(container, 'name'))}`;
          readings.set(key, { usage: { cpuPercent: cores && cores * 100, memoryBytes }, at });
        }
      }
    } catch (error) {
      this.whyUnknown = hasStatus(error, 404)
        ? 'the cluster has no metrics-server, which measures it'
        : `metrics-server cannot be read: ${describeError(error)}`;
    }
    this.#readings = readings;
    this.revision++;
  }
}
