import { constants } from 'node:os';
import { unique } from '../../collections.ts';
import type { ProcessStat } from '../../os/process-table.ts';
import { faultCodes } from './client.ts';
import type { Daemon } from './daemon.ts';
import { LocalProcesses, sendSignal } from './local-processes.ts';
import type { Slot } from './slots.ts';

/** One process in a slot, past or present. */
export type Run = Pick<Slot, 'address' | 'start'> & { readonly pid: number };

const { SIGKILL, SIGTERM } = constants.signals;

/** Laravel finishes its job on TERM in every version, and on other signals only in some. */
export function stopSignalOf(daemon: Daemon, run: Pick<Run, 'address'>): number {
  const program = daemon.programOf(run);
  return !program || program.command.laravel ? SIGTERM : program.stopSignal;
}

/** Asks one run to leave. It never uses Supervisord's stop call, which kills after `stopwaitsecs`. */
export class Retirement {
  constructor(
    private readonly daemon: Daemon,
    private readonly run: Run,
  ) {}

  /** Signals the workers behind a wrapper. Were the wrapper to go first, their output would break in mid-job. */
  async quiet(abort: AbortSignal): Promise<void> {
    if (!(await this.#isInSlot(abort)) || !this.daemon.local) return;
    const { workers, others } = new LocalProcesses().survey(this.run.pid, this.#signal);
    // Once it has been quieted, a wrapper that loops may have started another, which `stop` deals with.
    if (others.length > 0 && !this.daemon.departureOf(this.run)) this.#signalOnce(workers, workers);
  }

  /** Signals all that has not had its signal yet. */
  async stop(abort: AbortSignal): Promise<void> {
    const { daemon, run } = this;
    const inSlot = await this.#isInSlot(abort);
    const processes = new LocalProcesses();
    if (!inSlot) {
      const orphans = this.#leftovers(processes);
      const topmost = orphans.filter((stat) => !orphans.some(({ pid }) => pid === stat.parent));
      const endless = topmost.filter(
        (stat) => processes.handles(stat, this.#signal) && !processes.leavesByItself(stat),
      );
      this.#signalOnce(endless, []);
      return;
    }
    const { workers, others } = daemon.local ? processes.survey(run.pid, this.#signal) : { workers: [], others: [] };
    if (!daemon.departureOf(run)?.signalled.includes(run.pid)) {
      await daemon.ask([['signalProcess', run.address, String(this.#signal)]], abort, faultCodes.notRunning);
      this.#note([run.pid], [], workers);
    }
    const rest = [...workers, ...others].filter(({ pid }) => pid !== run.pid);
    this.#signalOnce(rest, []);
  }

  async kill(abort: AbortSignal): Promise<void> {
    const { daemon, run } = this;
    const inSlot = await this.#isInSlot(abort);
    const processes = new LocalProcesses();
    const children = inSlot && daemon.local ? processes.descendants(run.pid) : [];
    if (inSlot) {
      await daemon.ask([['signalProcess', run.address, 'KILL']], abort, faultCodes.notRunning);
      this.#note([run.pid], [], children);
    }
    for (const { pid } of [...children, ...this.#leftovers(processes)]) sendSignal(pid, SIGKILL);
  }

  /** For a run that was stopped as it began: signals whatever it has left. Gives whether there is any. */
  signalStrays(): boolean {
    const { daemon, run } = this;
    if (!daemon.local) return false;
    const strays = new LocalProcesses().leftovers(daemon.departureOf(run) ?? { groups: [run.pid], at: Date.now() });
    this.#signalOnce(strays, []);
    return strays.length > 0;
  }

  /** The signalled workers behind a wrapper that have not finished. */
  workersLeft(processes: LocalProcesses): number {
    return this.daemon.departureOf(this.run)?.workers.filter((pid) => processes.isAlive(pid)).length ?? 0;
  }

  /** Whether any child of it is still alive, once its own process has gone. */
  hasLeftovers(): boolean {
    return this.#leftovers(new LocalProcesses()).length > 0;
  }

  get #signal(): number {
    return stopSignalOf(this.daemon, this.run);
  }

  /** Calls name a slot, not a pid, so they would reach a newcomer too. */
  async #isInSlot(abort: AbortSignal): Promise<boolean> {
    const { pid, start } = await this.daemon.look(this.run.address, abort);
    return pid === this.run.pid && start === this.run.start;
  }

  #leftovers(processes: LocalProcesses): ProcessStat[] {
    const departure = this.daemon.departureOf(this.run);
    return departure && this.daemon.local ? processes.leftovers(departure) : [];
  }

  #signalOnce(targets: readonly ProcessStat[], workers: readonly ProcessStat[]): void {
    const done = this.daemon.departureOf(this.run)?.signalled ?? [];
    const pids = targets.map(({ pid }) => pid).filter((pid) => !done.includes(pid));
    for (const pid of pids) sendSignal(pid, this.#signal);
    if (pids.length > 0) this.#note(pids, workers, targets);
  }

  #note(signalled: readonly number[], workers: readonly ProcessStat[], members: readonly ProcessStat[]): void {
    const { daemon, run } = this;
    const before = daemon.departureOf(run);
    daemon.book.note({
      daemon: daemon.pid,
      address: run.address,
      pid: run.pid,
      start: run.start,
      at: Date.now(),
      signalled: [...(before?.signalled ?? []), ...signalled],
      workers: before?.workers ?? workers.map(({ pid }) => pid),
      // The slot's own process is left out: until it has set its group up, it is in the daemon's.
      groups: daemon.local
        ? unique([
            run.pid,
            ...(before?.groups ?? []),
            ...members.filter(({ pid }) => pid !== run.pid).map(({ group }) => group),
          ])
        : [],
    });
  }
}
