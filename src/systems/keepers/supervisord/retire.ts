import { constants } from 'node:os';
import { unique } from '../../../collections.ts';
import type { ProcessStat } from '../../../process/process-table.ts';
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

/** Asks one run to leave. */
export class Retirement {
  /** The slot's own process deals with the signal, and so with its children. */
  #seesToChildren = false;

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
      const handlers = this.#orphans(processes).filter((stat) => processes.handles(stat, this.#signal));
      this.#signalOnce(handlers, []);
      return;
    }
    const { workers, others } = daemon.local ? processes.survey(run.pid, this.#signal) : { workers: [], others: [] };
    this.#seesToChildren = workers[0]?.pid === run.pid;
    if (!daemon.departureOf(run)?.signalled.includes(run.pid)) await this.signalSlot(abort, workers);
    const rest = [...workers, ...others].filter(({ pid }) => pid !== run.pid);
    this.#signalOnce(rest, []);
  }

  /** Supervisord's stop call: the signal, and KILL after `stopwaitsecs`. */
  async stopSlot(abort: AbortSignal): Promise<void> {
    await this.daemon.ask([['stopProcess', this.run.address, false]], abort, faultCodes.notRunning);
    this.#note([this.run.pid], [], []);
  }

  /** Signals the slot's own process, with no look at it first. */
  async signalSlot(abort: AbortSignal, members: readonly ProcessStat[] = []): Promise<void> {
    const { daemon, run } = this;
    await daemon.ask([['signalProcess', run.address, String(this.#signal)]], abort, faultCodes.notRunning);
    this.#note([run.pid], [], members);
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

  /** For a run that was ended as it began: a shell may have started its child just before the signal came. */
  signalStrays(): void {
    if (!this.#seesToChildren) this.#signalOnce(this.#orphans(new LocalProcesses()), []);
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

  /** The topmost of the leftovers, but for those that leave by themselves. */
  #orphans(processes: LocalProcesses): ProcessStat[] {
    const all = this.#leftovers(processes);
    return all.filter((stat) => !all.some(({ pid }) => pid === stat.parent) && !processes.leavesByItself(stat));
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
