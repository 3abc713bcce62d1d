import { Agent } from 'node:http';
import { HivetopError, RefusedError, SourceError } from '../../../errors.ts';
import { asDate, asList, valueAt } from '../../../text/json-values.ts';
import { asAmount, asName, parseFields } from '../../../text/wire.ts';
import { hasStatus, JsonApi, nullOn } from '../../../transports/json-api.ts';
import { type Kubectl, kubectlFailure, type Listener } from '../../../transports/kubectl.ts';
import { refuseMissingShell } from '../../kit/containers/missing-shell.ts';
import type { OutputQuery, OutputStream } from '../../kit/containers/runtime.ts';
import type { RemoteClock } from '../../kit/remote-clock.ts';
import type { Pod } from './pods.ts';
import { scalableKinds, type Workload } from './workloads.ts';

/** A disruption budget allows no eviction at the moment. */
export class OverBudget extends HivetopError {}

/** Says what the cluster's answer means. Other errors stay as they are. */
export function explainFailure(error: unknown): unknown {
  if (hasStatus(error, 401)) return new RefusedError("the cluster does not accept kubectl's login; log in again");
  if (hasStatus(error, 400, 403)) return new RefusedError(error.message);
  return hasStatus(error, 500, 502, 503) ? new SourceError(`the cluster cannot be reached: ${error.message}`) : error;
}

/** The requests that one namespace of a cluster takes. */
export class Cluster {
  readonly api: JsonApi;
  version = 'unknown version';
  #proxyEnd: SourceError | undefined;

  constructor(
    readonly kubectl: Kubectl,
    proxy: Listener,
    private readonly clock: RemoteClock,
  ) {
    this.api = new JsonApi(new Agent({ keepAlive: true }), proxy.place);
    void proxy.ended.then((reason) => {
      this.#proxyEnd = reason;
    });
  }

  /** The path of a kind of object in the namespace. */
  path(plural: string, group = 'api/v1'): string {
    return `/${group}/namespaces/${this.kubectl.namespace}/${plural}`;
  }

  /** Also reads the cluster's clock. */
  async ping(): Promise<void> {
    if (this.#proxyEnd) throw this.#proxyEnd;
    const askedAt = Date.now();
    const reply = await this.api.open('/version');
    const time = asDate(reply.headers.date);
    if (time !== null) this.clock.observe(time, { askedAt, resolutionMs: 1000 });
    this.version = asName(parseFields(await this.api.read(reply))?.gitVersion) ?? this.version;
  }

  /** Pods are listed without complaint in a namespace that is not there. */
  async checkNamespace(): Promise<void> {
    const { namespace } = this.kubectl;
    const found = await this.api.call(`/api/v1/namespaces/${namespace}`).catch((error) => !hasStatus(error, 404));
    if (found === false) throw new RefusedError(`the cluster has no namespace ${namespace}`);
  }

  /** The kubelet keeps the output of the present run and of the one before. */
  async *output(pod: Pod, { follow, tail, sinceSec, signal }: OutputQuery): AsyncIterable<OutputStream> {
    const sinceTime = sinceSec === undefined ? undefined : new Date(sinceSec * 1000).toISOString();
    const query = { container: pod.containerName, timestamps: true, tailLines: tail, sinceTime };
    const path = this.path(`pods/${pod.name}/log`);
    const hasReadEarlierRun = sinceSec !== undefined && this.clock.toLocal(sinceSec * 1000) > (pod.startedAt ?? 0);
    const queries = pod.restarts > 0 && !hasReadEarlierRun ? [{ previous: true }, { follow }] : [{ follow }];
    for (const which of queries) {
      const opening = this.api.open(path, { query: { ...query, ...which }, signal });
      const reply = await ('previous' in which ? opening.catch(nullOn(400, 500)) : opening);
      if (reply) yield reply.setEncoding('utf8').map((text: string) => ({ text }));
    }
  }

  async runScript({ name, containerName }: Pod, script: string, signal?: AbortSignal): Promise<string> {
    const target = [`--namespace=${this.kubectl.namespace}`, `--container=${containerName}`, `pod/${name}`];
    const result = await this.kubectl.run(['exec', ...target, '--', 'sh', '-c', `${script}\nexit 0`], signal);
    if (result.code === 0) return result.stdout;
    refuseMissingShell(result.stderr);
    throw /forbidden/i.test(result.stderr) ? new RefusedError('you may not use pods/exec') : kubectlFailure(result);
  }

  /** Deletes a pod if its disruption budget allows. Does nothing if it has gone, or another has taken its name. */
  async evict({ name, place }: Pod, graceSec: number, { dryRun = false } = {}): Promise<void> {
    const deleteOptions = {
      gracePeriodSeconds: graceSec,
      preconditions: { uid: place },
      dryRun: dryRun ? ['All'] : [],
    };
    const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name }, deleteOptions };
    try {
      await this.api.call(this.path(`pods/${name}/eviction`), { method: 'POST', body }).catch(nullOn(404, 409));
    } catch (error) {
      throw hasStatus(error, 429)
        ? new OverBudget(`the disruption budget of ${name} allows no eviction now`)
        : explainFailure(error);
    }
  }

  /** With no grace at all, the pod would be forgotten while it may still run. */
  async kill({ name, place }: Pod): Promise<void> {
    const body = { gracePeriodSeconds: 1, preconditions: { uid: place } };
    await this.api.call(this.path(`pods/${name}`), { method: 'DELETE', body }).catch(nullOn(404, 409));
  }

  /** `change` gives the new number of replicas for the present one. */
  async scale({ kind, name }: Workload, change: (replicas: number) => number, { dryRun = false } = {}): Promise<void> {
    const path = this.path(`${scalableKinds[kind]}/${name}/scale`, 'apis/apps/v1');
    const replicas = change(asAmount(valueAt(await this.api.call(path), 'spec', 'replicas')) ?? 0);
    await this.api.call(path, {
      method: 'PATCH',
      body: { spec: { replicas } },
      query: { dryRun: dryRun ? 'All' : undefined },
    });
  }

  /** The name of the autoscaler that sets its size. Undefined too where those may not be listed. */
  async autoscalerOf({ kind, name }: Workload): Promise<string | undefined> {
    const reply = await this.api
      .call(this.path('horizontalpodautoscalers', 'apis/autoscaling/v1'))
      .catch(nullOn(403, 404));
    const own = asList(valueAt(reply, 'items')).find((one) => {
      const target = valueAt(one, 'spec', 'scaleTargetRef');
      return valueAt(target, 'kind') === kind && valueAt(target, 'name') === name;
    });
    return asName(valueAt(own, 'metadata', 'name')) ?? undefined;
  }
}
