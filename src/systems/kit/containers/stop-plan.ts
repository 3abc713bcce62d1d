import { constants } from 'node:os';
import { basename } from 'node:path';
import type { ProcessStat } from '../../../model/process.ts';
import { isRefusal, type Refusal } from '../../../model/write.ts';
import type { ProcessList } from '../../../process/process-list.ts';
import { catches } from '../../../process/signals.ts';
import { type JobHolder, planStop, type StopOptions, type StopPlan } from '../../../process/stop/plan.ts';
import { shellArguments } from '../../../process/stop/shell-script.ts';
import { readCommand } from '../../profiles/command.ts';
import { assessCommand, assessPlan, type StopAssessment, stopSignalOf } from '../stop-assessment.ts';
import type { Container } from './runtime.ts';

/**
 * `keeper`: the keeper's own stop reaches the worker. `inside`: the worker is signalled in its container, which then
 * ends by itself. `both`: the first process is a shell that drops the keeper's signal, so one is sent inside as well.
 */
export type StopWay = 'keeper' | 'inside' | 'both';

export type ContainerStop = StopAssessment & {
  readonly way: StopWay;
  /** Null where its processes cannot be seen. */
  readonly plan: StopPlan | null;
  /** The worker is pid 1 and has no handler, and Linux drops such a signal. */
  readonly needsForce?: boolean;
};

const init = /^(?:tini(?:-static)?|docker-init|catatonit|dumb-init)$/;
/** Each gives its workers a time limit of its own. */
const innerKeeper = /(?:^|[ /])(supervisord|pm2-runtime|pm2-docker|s6-svscan|runsvdir|systemd|foreman)(?:[ :]|$)/;

export function stopOptions({ stopSignal }: Container): StopOptions {
  return { signal: stopSignal, drainOf: (command) => readCommand(command).profile?.drain, keeperSignalsRoot: true };
}

/** Whether all above it pass a signal on once, and to it alone. */
function isReachedFromAbove(processes: ProcessList, holder: ProcessStat): boolean {
  for (let above = processes.find(holder.parent); above; above = processes.find(above.parent)) {
    const [program = '', ...options] = processes.table.words(above.pid);
    const signalsGroup = basename(program) === 'dumb-init' || options[0] === '-g';
    if (!init.test(basename(program)) || (signalsGroup && processes.childrenOf(holder.pid).length > 0)) return false;
  }
  return true;
}

function wayFor(container: Container, { holders }: StopPlan, processes: ProcessList, root: ProcessStat): StopWay {
  const [only, second] = holders;
  if (container.isBetterStoppedInside) return 'inside';
  if (only?.signal === container.stopSignal && !second && isReachedFromAbove(processes, only.stat)) return 'keeper';
  const dropsSignal = shellArguments(processes.table.words(1)) !== null && !catches(root, container.stopSignal);
  return dropsSignal && !container.hasStopHook ? 'both' : 'inside';
}

function refuseHolder({ command, looping, drain }: JobHolder): string | undefined {
  const keeper = innerKeeper.exec(command.split(' ', 2).join(' '))?.[1];
  if (keeper) return `it runs ${keeper}, which kills its workers at a time limit of its own; restart them through that`;
  if (looping)
    return "a shell loop would start the worker again, and the container's end would cut that job; leave the restarts to the container's policy";
  if (drain?.childFinishes)
    return 'its job would end with the container, as the listener leaves at once; use queue:work';
  return undefined;
}

/** For a container whose processes have been read. */
export function assessInside(container: Container, processes: ProcessList): ContainerStop | Refusal {
  const plan = planStop(1, stopOptions(container), processes);
  const root = processes.find(1);
  if (isRefusal(plan) || !root) {
    const isForbidden = processes.table.pids().some((pid) => !processes.table.maySignal(pid));
    return isRefusal(plan) && !isForbidden
      ? plan
      : { refusal: "it runs behind a wrapper, as another user than the container's; start the worker itself" };
  }
  const refusal = plan.holders.map(refuseHolder).find(Boolean);
  if (refusal) return { refusal };
  const needsForce = plan.holders.some(({ stat, effect }) => stat.pid === 1 && effect === 'dies');
  const way = needsForce ? 'keeper' : wayFor(container, plan, processes, root);
  const assessment = assessPlan(container.service, plan, container.stopSignal, plan.drains);
  return { ...assessment, ...(needsForce && { action: 'kill it' }), way, plan, needsForce };
}

/** For one whose processes cannot be read, for this reason. */
export function assessFromOutside(container: Container, reason: string): ContainerStop | Refusal {
  const { command, mayBeWrapped, stopSignal } = container;
  const unseen = `its processes cannot be seen (${reason})`;
  if (mayBeWrapped) return { refusal: `it may run behind a wrapper, and ${unseen}; start the worker itself` };
  if (stopSignalOf(command, stopSignal) !== stopSignal && stopSignal !== constants.signals.SIGKILL)
    return { refusal: `its stop signal is not the one that drains ${command?.profile?.framework}, and ${unseen}` };
  const assessment = assessCommand(command, stopSignal);
  const warnings = assessment.drains === 'yes' ? [] : [...assessment.warnings, `${container.service}: ${unseen}`];
  return { ...assessment, warnings, way: 'keeper', plan: null };
}
