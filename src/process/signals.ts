import { basename } from 'node:path';
import type { ProcessStat } from './process-table.ts';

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
