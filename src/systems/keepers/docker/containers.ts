import { groupBy, unique } from '../../../collections.ts';
import type { ServiceObservation } from '../../../model/observation.ts';
import { describeExit } from '../../kit/containers/connection.ts';
import { type Container, runId } from '../../kit/containers/runtime.ts';
import type { RemoteClock } from '../../kit/remote-clock.ts';
import type { Details } from './details.ts';
import { isRunning, type Runs, wasStopped } from './runs.ts';

export type DockerContainer = Container & {
  readonly details: Details;
  /** It was stopped by hand, or never started, so it is not missing. */
  readonly isParked: boolean;
};

type Naming = Pick<Container, 'service' | 'program' | 'host'>;

const longestTaskMs = 300_000;

function conditionOf(details: Details, runs: Runs): Pick<DockerContainer, 'state' | 'reason' | 'isParked'> {
  const { status, health, error, exitCode, isOutOfMemory, startedAt } = details;
  if (isRunning(details)) {
    const isParked = false;
    if (status === 'paused') return { state: 'stuck', reason: 'paused', isParked };
    if (runs.isLeaving(details)) return { state: 'draining', reason: 'it has had its stop signal', isParked };
    if (health === 'unhealthy') return { state: 'stuck', reason: 'its health check fails', isParked };
    if (health === 'starting') return { state: 'starting', reason: 'its health check has not passed yet', isParked };
    return { state: 'running', isParked };
  }
  if (error) return { state: 'failed', reason: `it did not start: ${error}`, isParked: false };
  if (startedAt === null) return { state: 'stopped', reason: 'not started', isParked: true };
  const end = runs.endOf(details);
  const { reason } = describeExit(exitCode, end?.isOutOfMemory ?? isOutOfMemory);
  const isParked = status === 'removing' || wasStopped(details, end);
  return {
    state: isParked || exitCode === 0 ? 'stopped' : 'failed',
    reason: status === 'restarting' ? `${reason}; Docker will start it again` : reason,
    isParked,
  };
}

export function toContainer(details: Details, naming: Naming, runs: Runs, clock: RemoteClock): DockerContainer {
  const { id, name, image, command, mayBeWrapped, hidesExit, startedAt, stopSignal, hasOwnPids, pid } = details;
  return {
    ...{ details, name, image, command, mayBeWrapped, hidesExit, stopSignal, hasOwnPids },
    ...naming,
    ...conditionOf(details, runs),
    id: runId(id, startedAt ?? 0),
    place: id,
    identity: details.sharesHostName
      ? { host: details.hostname, pid: hasOwnPids ? null : pid, sharesHostName: true }
      : { host: details.hostname, pid: null },
    startedAt: startedAt && clock.toLocal(startedAt),
    isRunning: isRunning(details),
    staysDown: !isRunning(details) && details.status !== 'restarting',
    facts: {
      Container: `${id.slice(0, 12)}${pid === null ? '' : `, pid ${pid} on its machine`}`,
      Restarts: `${details.restarts} by its policy (${details.restartPolicy})`,
    },
  };
}

export function asSilent(container: DockerContainer): DockerContainer {
  const state = container.state === 'running' ? 'stuck' : container.state;
  return { ...container, state, reason: 'Docker does not answer for it', isSilent: true };
}

/** It ran briefly and well, as a migration does, and nothing about it says that it is a worker. */
function isFinishedTask({ details, service, command }: DockerContainer): boolean {
  const { status, exitCode, startedAt, finishedAt } = details;
  const isBrief = status === 'exited' && exitCode === 0 && (finishedAt ?? 0) - (startedAt ?? 0) < longestTaskMs;
  return isBrief && !command?.profile && !/work|queue|consum|job/i.test(service);
}

/** `restarting` holds the places that are down for a moment in a restart of ours. */
export function servicesOf(
  containers: readonly DockerContainer[],
  runs: Runs,
  restarting: ReadonlySet<string>,
): ServiceObservation[] {
  return Array.from(
    groupBy(containers, ({ service }) => service),
    ([name, own]) => {
      const isUp = own.some((container) => container.isRunning);
      // With its events gone, a clean exit beside running workers is taken for a scaling down.
      const mayBeParked = ({ details }: DockerContainer): boolean =>
        isUp && details.status === 'exited' && details.exitCode === 0 && runs.endOf(details)?.asked === null;
      const expected = own.filter(
        (one) => restarting.has(one.place) || !(one.isParked || isFinishedTask(one) || mayBeParked(one)),
      );
      const projects = unique(own.flatMap(({ details }) => details.project ?? [])).join(', ');
      const facts = { Containers: String(own.length), ...(projects && { 'Compose project': projects }) };
      return { name, expectedWorkers: expected.length, facts };
    },
  );
}
