import { constants } from 'node:os';
import { groupBy } from '../../../collections.ts';
import { describeError, HivetopError } from '../../../errors.ts';
import { type ProcessStat, type ProcessTable, processTable } from '../../../process/process-table.ts';
import { catches, ignores, isShell } from '../../../process/signals.ts';
import type { Departure } from './signal-book.ts';
import type { Slot } from './slots.ts';

/** Who in a slot's process tree is to get the stop signal. */
type Survey = {
  /** The topmost processes that deal with the signal. They look after those below them. */
  readonly workers: readonly ProcessStat[];
  /** Those above and beside them, which the signal simply ends: shells and their helpers. */
  readonly others: readonly ProcessStat[];
};

/** Start times are rounded, and a fork takes a moment. */
const slackMs = 3000;

/** With a negative pid it asks about a process group. */
function probe(pid: number): 'ours' | 'foreign' | 'gone' {
  try {
    process.kill(pid, 0);
    return 'ours';
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM' ? 'foreign' : 'gone';
  }
}

export function maySignal({ pid }: ProcessStat): boolean {
  return probe(pid) !== 'foreign';
}

export function signalName(signal: number): string {
  const name = Object.entries(constants.signals).find(([, number]) => number === signal)?.[0];
  return name?.slice('SIG'.length) ?? `signal ${signal}`;
}

export function sendSignal(pid: number, signal: number): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ESRCH') return;
    throw new HivetopError(`cannot signal pid ${pid}: ${describeError(error)}`);
  }
}

/** This machine's processes at about one moment. They are listed only if that is needed. */
export class LocalProcesses {
  #opened: ProcessTable | undefined;
  #all: readonly ProcessStat[] | undefined;
  #children: ReadonlyMap<number, readonly ProcessStat[]> | undefined;

  get #table(): ProcessTable {
    this.#opened ??= processTable();
    return this.#opened;
  }

  /** A loopback port may lead to a container or a tunnel, whose pids mean nothing here. */
  runsDaemon(pid: number, slots: readonly Slot[]): boolean {
    const running = slots.filter((slot) => slot.state === 'RUNNING');
    const isChild = (slot: Slot): boolean => {
      const stat = this.#table.stat(slot.pid ?? 0);
      return stat?.parent === pid && Math.abs(this.#table.startedAt(stat) - slot.start * 1000) < slackMs;
    };
    return running.length > 0 ? running.some(isChild) : this.#table.command(pid).includes('supervisord');
  }

  command(pid: number): string {
    return this.#table.command(pid);
  }

  /** Whether it is still the copy of the daemon that is about to become the program. */
  isCopyOf(daemon: number, pid: number): boolean {
    const command = this.#table.command(pid);
    return command !== '' && command === this.#table.command(daemon);
  }

  survey(pid: number, signal: number): Survey {
    const workers: ProcessStat[] = [];
    const others: ProcessStat[] = [];
    const visit = (stat: ProcessStat): void => {
      if (this.handles(stat, signal)) workers.push(stat);
      else {
        others.push(stat);
        this.#childrenOf(stat.pid).forEach(visit);
      }
    };
    const top = this.#table.stat(pid);
    if (top && !top.zombie) visit(top);
    return { workers, others };
  }

  /** Whether the signal leaves it to the process to end in its own way. */
  handles(stat: ProcessStat, signal: number): boolean {
    if (stat.signals === null) return !isShell(stat.name);
    // Laravel's listener dies at once, and its child goes on to finish the job.
    if (stat.name.startsWith('php') && this.#table.command(stat.pid).includes('queue:listen')) return true;
    return catches(stat, signal) || ignores(stat, signal);
  }

  /** The child of `queue:listen` leaves after one job, and any signal would cut that job short. */
  leavesByItself({ pid }: ProcessStat): boolean {
    return /queue:work\b.*--once/.test(this.#table.command(pid));
  }

  descendants(pid: number): ProcessStat[] {
    return this.#childrenOf(pid).flatMap((child) => [child, ...this.descendants(child.pid)]);
  }

  isAlive(pid: number): boolean {
    return this.#table.stat(pid)?.zombie === false;
  }

  /** What lives on of a run whose own process has gone. Supervisord gives each run a process group. */
  leftovers({ groups, at }: Pick<Departure, 'groups' | 'at'>): ProcessStat[] {
    return groups.flatMap((group) => {
      const members = probe(-group) === 'gone' ? [] : this.#list().filter((stat) => stat.group === group);
      // A group of later processes only has been given the same number anew.
      return members.some((stat) => this.#table.startedAt(stat) < at + slackMs) ? members : [];
    });
  }

  #list(): readonly ProcessStat[] {
    this.#all ??= this.#table
      .pids()
      .flatMap((pid) => this.#table.stat(pid) ?? [])
      .filter((stat) => !stat.zombie);
    return this.#all;
  }

  #childrenOf(pid: number): readonly ProcessStat[] {
    this.#children ??= groupBy(this.#list(), (stat) => stat.parent);
    return this.#children.get(pid) ?? [];
  }
}
