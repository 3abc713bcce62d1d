import type { Connection, OpenSource } from '../../../model/source.ts';
import { checkParams } from '../../../transports/address.ts';
import { parseClusterAddress } from '../../../transports/cluster-address.ts';
import { Kubectl } from '../../../transports/kubectl.ts';
import { ContainerConnection, Remembered } from '../../kit/containers/connection.ts';
import { keeperParams, param, readKeeperOptions } from '../../kit/keeper-options.ts';
import { Cluster } from './cluster.ts';
import { kubernetesControls } from './controls.ts';
import { KubernetesRuntime } from './runtime.ts';

export const open: OpenSource = (address, options) => {
  checkParams(address, ['selector', 'container', ...keeperParams]);
  const kubectl = new Kubectl(options.machine, parseClusterAddress(address.path));
  const selection = { selector: param(address, 'selector'), container: param(address, 'container') };
  const keeperOptions = { ...readKeeperOptions(address, options), needs: options.needs };
  const remembered = new Remembered();

  async function connect(signal: AbortSignal): Promise<Connection> {
    const closed = new AbortController();
    const close = (): void => closed.abort();
    signal.addEventListener('abort', close);
    try {
      // Both take about as long. Where both fail, the reason of the first is the clearer one.
      const starting = kubectl.proxy(closed.signal, options.readOnly === true);
      starting.catch(close);
      await kubectl.resolve(signal);
      const cluster = new Cluster(kubectl, await starting, remembered.clock);
      closed.signal.addEventListener('abort', () => cluster.api.close());
      const runtime = new KubernetesRuntime(cluster, selection, remembered, close);
      return new ContainerConnection(runtime, kubernetesControls(runtime), remembered, keeperOptions);
    } catch (error) {
      close();
      throw error;
    }
  }

  return { name: address.label, kind: 'kubernetes', looksFor: 'pods', connect };
};
