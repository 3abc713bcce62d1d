import { constants } from 'node:os';
import { type ProcessStat, type ProcessTable, processTable } from '../process/process-table.ts';
import { catches, ignores, isShell } from '../process/signals.ts';
import type { StopKind } from '../protocols/pool/protocol.ts';
import type { StopSignal } from './spec.ts';

/** A negative pid is a process group. Gives false when nothing took the signal. */
export function sendSignal(pid: number, signal: StopSignal | 'STOP' | 'CONT' | 'KILL' | 0): boolean {
  try {
    return process.kill(pid, signal && `SIG${signal}`);
  } catch {
    return false;
  }
}

/** The living members of a process group. */
export function groupMembers(group: number): ProcessStat[] {
  if (!sendSignal(-group, 0)) return [];
  const table = processTable();
  return table.pids().flatMap((pid) => {
    const stat = table.stat(pid);
    return stat?.group === group && !stat.zombie ? [stat] : [];
  });
}

/** What a process would do on `signal`, as far as its signal masks tell. */
export function judgeStop(
  table: ProcessTable,
  pid: number,
  childPids: readonly number[],
  signal: StopSignal,
): StopKind {
  const stat = table.stat(pid);
  if (!stat?.signals) return 'unknown';
  const { SIGSEGV, SIGPROF } = constants.signals;
  const number = constants.signals[`SIG${signal}`];
  if (ignores(stat, number)) return 'ignores';
  if (catches(stat, number)) {
    // Node, Ruby, PHP, Java and Go catch it just to exit, and give themselves away by catching these too.
    // Python and the shells do the same with INT alone.
    return catches(stat, SIGSEGV) || catches(stat, SIGPROF) || signal === 'INT' ? 'unknown' : 'handles';
  }
  // When a wrapper script dies, the signal is passed on to what it started.
  const isWrapper = isShell(stat.name) || stat.name.endsWith('.sh');
  const children = isWrapper ? childPids.filter((child) => table.stat(child)?.parent === pid) : [];
  const kinds = children.map((child) => judgeStop(table, child, childPids, signal));
  return (['dies', 'ignores', 'unknown', 'handles'] as const).find((kind) => kinds.includes(kind)) ?? 'dies';
}
