import { UsageError } from '../../../errors.ts';
import type { Connection, OpenSource } from '../../../model/source.ts';
import { checkParams } from '../../../transports/address.ts';
import { ContainerConnection } from '../../kit/containers/connection.ts';
import { keeperParams, param, readKeeperOptions } from '../../kit/keeper-options.ts';
import { dockerControls } from './controls.ts';
import { type Endpoint, explainFailure, findEndpoint, openApi } from './endpoint.ts';
import { Engine } from './engine.ts';
import { DockerRuntime, RememberedByDocker } from './runtime.ts';

export const open: OpenSource = (address, options) => {
  checkParams(address, ['project', 'label', ...keeperParams]);
  const { endpoints, path, params, label } = address;
  if (endpoints.length > 1 || (endpoints.length > 0 && path.length > 1))
    throw new UsageError(`${label}: name one engine, as in docker:///var/run/docker.sock or docker://host:2376`);
  const selection = {
    project: param(address, 'project'),
    labels: param(address, 'label') ? params.getAll('label') : [],
  };
  const keeperOptions = { ...readKeeperOptions(address, options), needs: options.needs };
  const remembered = new RememberedByDocker();
  /** Found once, so that `docker context use` does not move a running session to another engine. */
  let endpoint: Endpoint | undefined;

  async function connect(signal: AbortSignal): Promise<Connection> {
    endpoint ??= await findEndpoint(address, options);
    let runtime: DockerRuntime | undefined;
    signal.addEventListener('abort', () => runtime?.close());
    try {
      const engine = new Engine(await openApi(endpoint, options.machine));
      runtime = new DockerRuntime(engine, selection, remembered, options.intervalMs);
      signal.throwIfAborted();
      await engine.greet();
      return new ContainerConnection(runtime, dockerControls(runtime), remembered, keeperOptions);
    } catch (error) {
      runtime?.close();
      throw explainFailure(error, endpoint);
    }
  }

  return { name: label, kind: 'docker', looksFor: 'containers', connect };
};
