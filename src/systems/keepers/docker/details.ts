import { createHash } from 'node:crypto';
import { constants } from 'node:os';
import { signalNumber } from '../../../process/signals.ts';
import { asDate, asList, valueAt } from '../../../text/json-values.ts';
import { asAmount, asFields, asName } from '../../../text/wire.ts';
import { type ContainerCommand, readContainerCommand } from '../../kit/containers/runtime.ts';

/** What is kept of the engine's description of a container. Its environment and its arguments are not. Times are the engine's. */
export type Details = ContainerCommand & {
  readonly id: string;
  readonly name: string;
  /** Compose's or Swarm's, where one of them made it. */
  readonly project: string | null;
  readonly service: string;
  /** Whether a label made it part of its service, and not just its name. */
  readonly isLabelled: boolean;
  /** Made by `compose run`. */
  readonly isOneOff: boolean;
  readonly isSwarmTask: boolean;
  readonly image: string;
  /** Tells the containers of a service apart that run different things. */
  readonly commandHash: string;
  readonly hostname: string;
  readonly sharesHostName: boolean;
  readonly hasOwnPids: boolean;
  readonly hasTerminal: boolean;
  readonly removesItself: boolean;
  readonly restartPolicy: string;
  readonly stopSignal: number;
  readonly status: string | null;
  readonly health: string | null;
  readonly pid: number | null;
  readonly startedAt: number | null;
  readonly finishedAt: number | null;
  readonly exitCode: number;
  readonly isOutOfMemory: boolean;
  /** Why it could not be started. */
  readonly error: string | null;
  readonly restarts: number;
};

/** `serviceLabel` names the label whose value is the service of a container that Compose did not make. */
export function readDetails(id: string, reply: unknown, serviceLabel: string | undefined): Details {
  const [whole, config, host, state] = [[], ['Config'], ['HostConfig'], ['State']].map(
    (path) => asFields(valueAt(reply, ...path)) ?? {},
  );
  const label = (key: string): string | null => asName(valueAt(config?.Labels, key));
  const name = asName(whole?.Name)?.replace(/^\//, '') ?? id.slice(0, 12);
  const swarmService = label('com.docker.swarm.service.name');
  const labelled = label('com.docker.compose.service') ?? swarmService ?? (serviceLabel ? label(serviceLabel) : null);
  const [entryPoint, args] = [asList(config?.Entrypoint), asList(config?.Cmd)];
  const words = [...entryPoint, ...args].filter((word) => typeof word === 'string');
  return {
    id,
    name,
    project: label('com.docker.compose.project'),
    service: labelled ?? name.replace(/(?<=.)[-_.]\d+$/, ''),
    isLabelled: labelled !== null,
    isOneOff: label('com.docker.compose.oneoff') === 'True',
    isSwarmTask: swarmService !== null,
    image: asName(config?.Image) ?? 'unknown',
    ...readContainerCommand(entryPoint, args),
    commandHash: createHash('sha256').update(words.join('\0')).digest('hex'),
    hostname: asName(config?.Hostname) ?? id.slice(0, 12),
    sharesHostName: host?.NetworkMode === 'host' || host?.UTSMode === 'host',
    hasOwnPids: !host?.PidMode || host.PidMode === 'private',
    hasTerminal: config?.Tty === true,
    removesItself: host?.AutoRemove === true,
    restartPolicy: asName(valueAt(host?.RestartPolicy, 'Name')) ?? 'no',
    stopSignal: signalNumber(asName(config?.StopSignal) ?? '') ?? constants.signals.SIGTERM,
    status: asName(state?.Status),
    health: asName(valueAt(state?.Health, 'Status')),
    pid: asAmount(state?.Pid) || null,
    startedAt: asDate(state?.StartedAt),
    finishedAt: asDate(state?.FinishedAt),
    exitCode: asAmount(state?.ExitCode) ?? 0,
    isOutOfMemory: state?.OOMKilled === true,
    error: describeStartError(asName(state?.Error)),
    restarts: asAmount(whole?.RestartCount) ?? 0,
  };
}

/** What the engine's list tells of a container, in the shape of a reply for `readDetails`. */
export function asInspected(listed: unknown): unknown {
  const { Names, Labels, Image, State } = asFields(listed) ?? {};
  return { Name: asList(Names)[0], Config: { Labels, Image }, State: { Status: State } };
}

/** The engine's own words are long, and may quote a whole command line. */
export function describeStartError(message: string | null): string | null {
  return (
    message &&
    (
      message
        .replace(/: unknown$/, '')
        .split(': ')
        .at(-1) ?? message
    ).replace(/".*"/, '…')
  );
}
