import { constants } from 'node:os';
import type { RestartSteps } from '../../../model/controls.ts';
import type { Refusal } from '../../../model/write.ts';
import { catches } from '../../../process/signals.ts';
import type { Daemon } from './daemon.ts';
import { maySignal, signalName } from './local-processes.ts';
import { type Run, stopSignalOf } from './retire.ts';

/** What asking a run to leave will do. */
export type Outlook = {
  readonly signalName: string;
  /** The worker is a child of the slot's process, and has to go before that does. */
  readonly wrapped: boolean;
  readonly drains: RestartSteps['drains'];
  readonly warnings: readonly string[];
};

const { SIGCONT, SIGKILL } = constants.signals;

/** Supervisord signals only a slot's own process, and cannot see any other. */
export function refuseFromAfar(daemon: Daemon, run: Pick<Run, 'address'>): Refusal | null {
  const command = daemon.local ? undefined : daemon.programOf(run)?.command;
  const advice = 'run hivetop on that machine';
  if (command?.laravel?.mode === 'listen') {
    return { refusal: `the child of queue:listen cannot be seen from here; ${advice}, or use queue:work` };
  }
  return command?.behindShell
    ? {
        refusal: `a signal would end only its shell and leave the worker running; ${advice}, or put exec before the command`,
      }
    : null;
}

export function outlookFor(daemon: Daemon, run: Run): Outlook | Refusal {
  const refusal = refuseFromAfar(daemon, run);
  if (refusal) return refusal;
  const program = daemon.programOf(run);
  const slot = daemon.slotAt(run.address);
  const signal = stopSignalOf(daemon, run);
  const name = signalName(signal);
  const warnings = program ? [] : ["this Supervisord does not tell a program's stop signal, so TERM is sent"];
  const outlook: Outlook = { signalName: name, wrapped: false, drains: 'unknown', warnings };
  if (signal === SIGKILL) return { ...outlook, drains: 'no' };
  if (!daemon.local) {
    return {
      ...outlook,
      warnings: [...warnings, 'from another machine, a child that outlives its worker is not seen'],
    };
  }
  const { workers, others } = daemon.processes.survey(run.pid, signal);
  const wrapped = workers.length > 0 && others.length > 0;
  if (others.length > 0 && ![...workers, ...others].filter(({ pid }) => pid !== run.pid).every(maySignal)) {
    return { refusal: "it runs behind a wrapper, as another user; run hivetop as the worker's user or as root" };
  }
  // One that is starting may not have set its handler yet, and one that is leaving may have taken it down.
  if (workers.length === 0 && others.length > 0 && slot?.state === 'RUNNING' && !daemon.departureOf(run)) {
    return {
      ...outlook,
      drains: 'no',
      warnings: [...warnings, `${slot.group} has no handler for ${name}, so it dies at once`],
    };
  }
  // PHP always seems to catch TERM. Only Laravel's own handlers, which need pcntl, catch CONT as well.
  const mode = program?.command.laravel?.mode;
  const finishes = mode === 'listen' || (mode === 'work' && workers.some((stat) => catches(stat, SIGCONT)));
  return { ...outlook, wrapped, drains: finishes ? 'yes' : 'unknown' };
}
