import { constants } from 'node:os';
import type { Drains, Refusal } from '../../model/write.ts';
import { ProcessList } from '../process-list.ts';
import type { ProcessStat } from '../process-table.ts';
import { catches, ignores, provesHandler } from '../signals.ts';
import type { Drain } from './drain.ts';
import { findTrap, hasWorkLoop, hidesExitCode, readScript, runsInBackground, shellArguments } from './shell-script.ts';
import { holdsNoJob, isWrapper, refuseRemoteCommand } from './wrappers.ts';

export type StopOptions = {
  /** The keeper's stop signal. A framework that is known to drain on another gets that one. */
  readonly signal: number;
  /** What is known of a worker by its command line. Asked only of a process that is no shell or wrapper. */
  drainOf?(command: string, pid: number): Drain | undefined;
  /** The keeper can signal its own process for us, so that one may belong to another user. */
  readonly keeperSignalsRoot?: boolean;
  /** The keeper stops reading the output once its own process has gone, though a child may still print. */
  readonly keeperClosesOutput?: boolean;
};

/** What the stop signal does to a process, as far as its masks and its framework tell. Only `handles` is evidence of a drain. */
export type SignalEffect = 'handles' | 'unknown' | 'ignores' | 'dies';

/** A process that holds jobs, or looks after children that do. */
export type JobHolder = {
  readonly stat: ProcessStat;
  /** Not cleaned, and it may hold secrets: for matching, not for showing. */
  readonly command: string;
  /** The stop signal, or the one that a script above it would pass on instead. */
  readonly signal: number;
  readonly effect: SignalEffect;
  readonly drain?: Drain;
  /** A script above it would start it again. */
  readonly looping?: ProcessStat;
  /** A script above it exits with 0 even when it fails. */
  readonly hidesExit?: boolean;
  /** A shell that only waits. Beside a program it is a watchdog or the like, and no worker. */
  readonly isIdleShell?: boolean;
  readonly refusal?: string;
};

export type StopPlan = {
  /** Each gets its signal once. Their children are left to them. Empty if the process has gone. */
  readonly holders: readonly JobHolder[];
  /** The keeper's own process is not among the holders, and must not be signalled before they have gone. */
  readonly wrapped: boolean;
  /** The keeper sees exit code 0 even when the worker fails, as behind a pipe. */
  readonly hidesExit: boolean;
  /** The worst among the holders. */
  readonly effect: SignalEffect;
  /** The reporter or the user may know more. */
  readonly drains: Drains;
};

const { SIGKILL, SIGTERM } = constants.signals;

function effectOn(stat: ProcessStat, signal: number): SignalEffect {
  if (signal === SIGKILL) return 'dies';
  if (!stat.signals) return 'unknown';
  if (ignores(stat, signal)) return 'ignores';
  if (!catches(stat, signal)) return 'dies';
  return provesHandler(stat, signal) ? 'handles' : 'unknown';
}

/** Leaves out those that only wait, or that read the output of one of the others. */
export function withoutHelpers(processes: ProcessList, siblings: readonly ProcessStat[]): ProcessStat[] {
  const rest = siblings.filter(({ pid }) => !holdsNoJob(processes.table.command(pid)));
  if (rest.length < 2) return rest;
  const { table } = processes;
  const writers = siblings.flatMap((stat) => [stat, ...processes.descendantsOf(stat.pid)]);
  const outputs = new Set(writers.flatMap(({ pid }) => [table.pipeAt(pid, 1), table.pipeAt(pid, 2)]).filter(Boolean));
  const heads = rest.filter(({ pid }) => !outputs.has(table.pipeAt(pid, 0)));
  return heads.length > 0 ? heads : rest;
}

/** Under a parent that may be a worker itself, a child's handler proves nothing: the child may be a step of a job. */
function unproven(holder: JobHolder): JobHolder {
  return holder.effect === 'handles' && !holder.drain ? { ...holder, effect: 'unknown' } : holder;
}

/** Walks down from `stat`, through whatever only wraps a worker. */
export function findHolders(processes: ProcessList, stat: ProcessStat, options: StopOptions): JobHolder[] {
  const { signal } = options;
  const command = processes.table.command(stat.pid);
  const self: JobHolder = { stat, command, signal, effect: effectOn(stat, signal) };
  const shellWords = shellArguments(processes.table.words(stat.pid));
  const below = (passed = signal): JobHolder[] => {
    const children = withoutHelpers(processes, processes.childrenOf(stat.pid));
    const holders = children.flatMap((child) => findHolders(processes, child, { ...options, signal: passed }));
    const programs = holders.filter((holder) => !holder.isIdleShell);
    return programs.length > 0 ? programs : holders;
  };

  if (shellWords) {
    const script = readScript(processes.table, stat.pid, shellWords);
    const mayTrap = self.effect === 'handles' || self.effect === 'unknown';
    const trap = script !== null && mayTrap ? findTrap(script, signal) : null;
    const loops = script !== null && hasWorkLoop(script);
    if (script === null && self.effect === 'handles') {
      const refusal = 'it runs behind a script that traps the signal and cannot be read; end the script with exec';
      return [{ ...self, effect: 'unknown', refusal }];
    }
    // A shell runs its trap once the command in hand has ended, so such a loop is a worker that drains.
    if (trap && loops && trap.passesOn === null && !runsInBackground(script ?? ''))
      return [{ ...self, effect: 'handles' }];
    const hidesExit = script !== null && hidesExitCode(script);
    const holders = below(trap?.passesOn ?? signal).map((holder) => (hidesExit ? { ...holder, hidesExit } : holder));
    if (holders.length > 0) return loops ? holders.map((holder) => ({ ...unproven(holder), looping: stat })) : holders;
    if (trap) return [{ ...self, effect: trap.passesOn === null ? 'handles' : 'unknown' }];
    // A shell that waits for a command outlives INT and QUIT.
    const idle = { ...self, isIdleShell: true };
    return [self.effect === 'ignores' ? idle : { ...idle, signal: SIGTERM, effect: 'dies' }];
  }

  const refusal = refuseRemoteCommand(command);
  if (refusal) return [{ ...self, ...refusal }];
  const wraps = isWrapper(command);
  const drain = wraps ? undefined : options.drainOf?.(command, stat.pid);
  if (drain) {
    const own = constants.signals[`SIG${drain.signal}`];
    const isProved = !drain.provedBy || catches(stat, constants.signals[`SIG${drain.provedBy}`]);
    const known = drain.doubt ? 'unknown' : 'handles';
    return [{ ...self, drain, signal: own, effect: isProved ? known : effectOn(stat, own) }];
  }
  if (!wraps && self.effect !== 'dies') return [self];
  const holders = below();
  if (wraps) return holders.length > 0 ? holders : [unproven(self)];
  // A parent that the signal simply ends passes nothing on.
  return holders.some(({ effect }) => effect !== 'dies') ? holders.map(unproven) : [self];
}

/** Says who in the tree under a keeper's process is to get the stop signal, and what it will do. Sends nothing. */
export function planStop(pid: number, options: StopOptions, processes = new ProcessList()): StopPlan | Refusal {
  const root = processes.find(pid);
  const holders = root ? findHolders(processes, root, options) : [];
  for (const { stat, refusal } of holders) {
    if (refusal) return { refusal };
    if (!processes.table.maySignal(stat.pid) && !(stat.pid === pid && options.keeperSignalsRoot)) {
      return { refusal: "it runs behind a wrapper, as another user; run hivetop as the worker's user or as root" };
    }
  }
  const worstFirst = ['dies', 'ignores', 'unknown', 'handles'] as const;
  const effect = worstFirst.find((kind) => holders.some((holder) => holder.effect === kind)) ?? 'unknown';
  return {
    holders,
    wrapped: holders.some(({ stat }) => stat.pid !== pid),
    hidesExit: holders.some((holder) => holder.hidesExit),
    effect,
    drains: effect === 'handles' ? 'yes' : effect === 'dies' ? 'no' : 'unknown',
  };
}
