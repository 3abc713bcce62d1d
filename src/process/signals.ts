import { constants } from 'node:os';
import { basename } from 'node:path';
import type { ProcessStat } from '../model/process.ts';

function inMask(mask: number | undefined, signal: number): boolean {
  return ((mask ?? 0) & (1 << (signal - 1))) !== 0;
}

/** False too where the system does not say. */
export function catches({ signals }: ProcessStat, signal: number): boolean {
  return inMask(signals?.caught, signal);
}

export function ignores({ signals }: ProcessStat, signal: number): boolean {
  return inMask(signals?.ignored, signal);
}

/** A shell passes no signal on to what it has started. */
export function isShell(program: string): boolean {
  return /^(?:a|ba|da|k|z)?sh$/.test(basename(program));
}

/** Takes a name without its SIG, such as TERM, or digits. */
export function signalNumber(name: string): number | undefined {
  return Number(name) || constants.signals[`SIG${name.toUpperCase().replace(/^SIG/, '')}` as NodeJS.Signals];
}

export function signalName(signal: number): string {
  const name = Object.entries(constants.signals).find(([, number]) => number === signal)?.[0];
  return name?.slice('SIG'.length) ?? `signal ${signal}`;
}

/** Linux's first 31 signals, in the order of their numbers. macOS gives a third of them other numbers. */
const linuxSignals =
  'HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS'.split(
    ' ',
  );

/** The number that this machine has for a signal that Linux knows by `signal`. */
export function fromLinuxSignal(signal: number): number | undefined {
  return signalNumber(linuxSignals[signal - 1] ?? String(signal));
}

/** A mask of signals that a Linux machine gave, in this machine's numbers. */
export function fromLinuxMask(mask: number): number {
  if (process.platform === 'linux') return mask;
  const signals = linuxSignals.flatMap((name, at) => (inMask(mask, at + 1) && signalNumber(name)) || []);
  return signals.reduce((ours, signal) => ours | (1 << (signal - 1)), 0);
}

/** A negative pid is a process group. Signal 0 only asks. */
export function sendSignal(pid: number, signal: number): 'sent' | 'gone' | 'forbidden' {
  try {
    process.kill(pid, signal);
    return 'sent';
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM' ? 'forbidden' : 'gone';
  }
}

const { SIGINT, SIGPROF, SIGSEGV } = constants.signals;

/**
 * Whether the program itself has set a handler. Node, Ruby, PHP, Java, Go and .NET catch stop signals just to exit,
 * and can be told by their catching SEGV or PROF too. Python and the shells do the same with INT alone.
 */
export function provesHandler(stat: ProcessStat, signal: number): boolean {
  const catchesAnyway =
    catches(stat, SIGSEGV) || catches(stat, SIGPROF) || signal === SIGINT || /^(?:node|php|bun|deno)/.test(stat.name);
  return catches(stat, signal) && !catchesAnyway;
}
