import { unique } from '../../../collections.ts';
import { HivetopError } from '../../../errors.ts';
import type { Controls, RestartSteps } from '../../../model/controls.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import { isRefusal, type PlannedWrite, type Refusal } from '../../../model/write.ts';
import { formatList, plural } from '../../../text/format.ts';
import { hasStatus } from '../../../transports/json-api.ts';
import { placeOf } from '../../kit/containers/runtime.ts';
import type { ContainerStop } from '../../kit/containers/stop-plan.ts';
import { machineLeases } from '../../kit/machine-leases.ts';
import { leastDrains } from '../../kit/stop-assessment.ts';
import type { DockerContainer } from './containers.ts';
import { describeStartError } from './details.ts';
import type { DockerRuntime } from './runtime.ts';

/** Long enough to see a replacement that dies after a few seconds. */
const settleMs = 5000;
/** A health check runs for the first time after 30 s, unless it says otherwise. */
const timeoutMs = 120_000;
/** How long a container that was started must stay up. */
const stayUpMs = 1500;

const swarmRefusal = { refusal: 'it is a task of Swarm, which replaces those itself; use docker service update' };

function names(containers: readonly DockerContainer[]): string {
  return formatList(containers.map(({ name }) => name));
}

function refuseSilent(containers: readonly DockerContainer[]): Refusal | undefined {
  const silent = containers.filter(({ isSilent }) => isSilent);
  return silent.length > 0 ? { refusal: `Docker does not answer for ${names(silent)}` } : undefined;
}

async function requestStart(
  { engine }: DockerRuntime,
  { place, name }: DockerContainer,
  signal: AbortSignal,
): Promise<void> {
  try {
    await engine.start(place, signal);
  } catch (error) {
    if (!hasStatus(error, 400, 404, 409, 500)) throw error;
    throw new HivetopError(`${name} did not start: ${describeStartError(error.message)}`);
  }
}

/** `id` is the run that is to be replaced, which may have ended. */
function restartSteps(runtime: DockerRuntime, container: DockerContainer, id: string): RestartSteps | Refusal {
  const { stops, restarting } = runtime.remembered;
  const { place, service, details, startedAt } = container;
  if (details.isSwarmTask) return swarmRefusal;
  if (details.status === 'paused') return { refusal: 'it is paused; use docker unpause' };
  const stop = container.isRunning ? stops.assess(container) : null;
  if (stop && isRefusal(stop)) return stop;
  if (details.removesItself && (stop?.way === 'inside' || stop?.needsForce))
    return { refusal: 'it was started with --rm, and would be removed as its worker leaves' };
  return {
    order: 'stop-first',
    summary: stop
      ? `${stop.action}, wait until it has gone, start the same container again`
      : 'start the container that is down',
    drains: stop?.drains ?? 'yes',
    respawns: true,
    warnings: stop?.warnings,
    unlessQuieted: stop?.unlessQuieted,
    settleMs,
    timeoutMs,
    recovery: `See hivetop logs for ${service}; once it is fixed, run the restart again`,
    // Oldest first, so that a second run goes on where the first one stopped.
    turn: startedAt ?? 0,
    async stop(signal) {
      if (container.id !== id || !container.isRunning) return;
      if (!restarting.has(place)) restarting.set(place, Promise.resolve());
      await stops.begin(runtime, container, 'restart', signal);
    },
    async start(signal) {
      await restarting.get(place);
      await requestStart(runtime, container, signal);
    },
    kill: async () => (container.id === id ? runtime.engine.kill(place) : undefined),
    isReplacement: (candidate) => placeOf(candidate.id) === place,
  };
}

function startChange(runtime: DockerRuntime, targets: readonly DockerContainer[]): PlannedWrite {
  async function start(target: DockerContainer, signal: AbortSignal): Promise<void> {
    await requestStart(runtime, target, signal);
    const began = performance.now();
    let run: string | undefined;
    await runtime.remembered.stops.waitUntil(signal, (containers) => {
      const now = containers.find(({ place }) => place === target.place);
      if (now?.id === target.id) return false;
      run ??= now?.id;
      if (!now?.isRunning || now.id !== run)
        throw new HivetopError(
          `${target.name} did not stay up${now?.reason ? `: ${now.reason}` : ''}; see hivetop logs`,
        );
      return now.state === 'running' && performance.now() - began > stayUpMs;
    });
  }
  return {
    effects: [`start ${names(targets)}`],
    async apply(signal, progress) {
      progress(`starting ${names(targets)}`);
      // The first shows whether they can run at all.
      for (const some of [targets.slice(0, 1), targets.slice(1)])
        await Promise.all(some.map((one) => start(one, signal)));
      return `${names(targets)} running`;
    },
  };
}

function assessRemoval({ remembered }: DockerRuntime, target: DockerContainer): ContainerStop | Refusal {
  const { isSwarmTask, removesItself, restartPolicy } = target.details;
  if (isSwarmTask) return swarmRefusal;
  if (removesItself) return { refusal: `${target.name} was started with --rm, so it could not be started again` };
  const stop = remembered.stops.assess(target);
  if (isRefusal(stop) || stop.way !== 'inside' || !target.isRunning || restartPolicy === 'no') return stop;
  return {
    refusal: `Docker's own signal would not drain ${target.name}, and after ours its restart policy would start it again; make the worker its first process, with the right STOPSIGNAL`,
  };
}

function stopChange(runtime: DockerRuntime, targets: readonly DockerContainer[]): PlannedWrite | Refusal {
  const { stops, restarting } = runtime.remembered;
  const assessed = targets.map((target) => assessRemoval(runtime, target));
  const refusal = assessed.find(isRefusal);
  if (refusal) return refusal;
  const running = (assessed as ContainerStop[]).filter((_, at) => targets[at]?.isRunning);
  return {
    effects: [
      `stop ${names(targets)}${running[0] ? `: ${running[0].action}, and wait until it has gone` : ''}`,
      'it stays stopped until it is started, as by docker compose up',
    ],
    warnings: unique(running.flatMap(({ warnings }) => warnings)),
    stops: { workerIds: targets.flatMap(({ id, isRunning }) => (isRunning ? id : [])), drains: leastDrains(running) },
    async apply(signal, progress) {
      for (const { place, name } of targets) {
        progress(`waiting for ${name} to finish`);
        restarting.delete(place);
        await stops.remove(place, signal);
      }
      return `${names(targets)} stopped`;
    },
  };
}

function killChange(runtime: DockerRuntime, target: DockerContainer): PlannedWrite | Refusal {
  if (!target.isRunning) return { refusal: `${target.name} is not running` };
  return {
    effects: [`kill ${target.name}`, 'Docker does not start it again; use hivetop worker start'],
    warnings: ['a job in hand is cut short'],
    async apply(signal) {
      await runtime.engine.kill(target.place);
      await runtime.remembered.stops.awaitGone(target, signal);
      return `${target.name} has ended`;
    },
  };
}

/** The engine knows no size of a service, so this starts and stops the containers that there are. */
function scaleChange(runtime: DockerRuntime, service: string, count: number): PlannedWrite | Refusal {
  const own = runtime.containers.filter((container) => container.service === service);
  const refusal = own.some(({ details }) => details.isSwarmTask) ? swarmRefusal : refuseSilent(own);
  if (refusal) return refusal;
  if (own.some(({ program }) => program !== undefined))
    return { refusal: `the containers of ${service} run different commands; start or stop them one by one` };
  if (count > own.length)
    return {
      refusal: `${service} has only ${plural(own.length, 'container')}; make more, as with docker compose up --scale`,
    };
  const draining = own.filter(({ state }) => state === 'draining');
  if (draining.length > 0) return { refusal: `${names(draining)} is still draining; try again when it has gone` };
  const ranked = own.toSorted((a, b) => Number(b.isRunning) - Number(a.isRunning));
  const starts = ranked.slice(0, count).filter(({ isRunning }) => !isRunning);
  const stops = ranked.slice(count).filter(({ isRunning, details }) => isRunning || details.status === 'restarting');
  const stop = stops.length > 0 ? stopChange(runtime, stops.reverse()) : null;
  if (stop && isRefusal(stop)) return stop;
  const changes = [starts.length > 0 ? startChange(runtime, starts) : null, stop].filter((change) => change !== null);
  return {
    ...stop,
    effects: changes.length > 0 ? changes.flatMap(({ effects }) => effects) : ['nothing needs to change'],
    async apply(signal, progress) {
      for (const change of changes) await change.apply(signal, progress);
      return `${service} has ${plural(count, 'worker')} of ${plural(own.length, 'container')}`;
    },
  };
}

export function dockerControls(runtime: DockerRuntime): Controls {
  function withContainer<T>({ id }: WorkerObservation, plan: (container: DockerContainer) => T): T | Refusal {
    const container = runtime.containers.find(({ place }) => place === placeOf(id));
    if (!container) return { refusal: 'Docker no longer has that container' };
    return refuseSilent([container]) ?? plan(container);
  }
  const start = (one: DockerContainer): PlannedWrite | Refusal =>
    one.isRunning ? { refusal: `${one.name} runs already` } : startChange(runtime, [one]);

  return {
    prepare: (signal, workers) => runtime.remembered.stops.prepare(runtime, signal, workers),
    restart: (worker) => withContainer(worker, (container) => restartSteps(runtime, container, worker.id)),
    leases: machineLeases(() => `docker ${runtime.engine.id}`),
    scale: async (service, count) => scaleChange(runtime, service, count),
    workerActions: {
      start: async (worker) => withContainer(worker, start),
      stop: async (worker) => withContainer(worker, (container) => stopChange(runtime, [container])),
      kill: async (worker) => withContainer(worker, (container) => killChange(runtime, container)),
    },
  };
}
