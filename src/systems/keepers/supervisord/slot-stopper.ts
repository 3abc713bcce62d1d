import { HivetopError } from '../../../errors.ts';
import { formatDuration } from '../../../text/format.ts';
import { pause } from '../../../time.ts';
import { type Call, faultCodes } from './client.ts';
import type { Daemon } from './daemon.ts';
import { LocalProcesses } from './local-processes.ts';
import { Retirement, type Run } from './retire.ts';
import { lookEveryMs, type Progress } from './slot-actions.ts';
import { runId, type Slot, slotLabel } from './slots.ts';

/** The sooner a successor is seen, the less it can have begun. */
const closeLookMs = 20;
/** Supervisord backs off for a second or more. The rest of that is for the stop call to get there. */
const freshBackoffMs = 400;
/** Where it cannot be seen: how long a fork of the daemon is given to become the program. */
const execMs = 200;
const maxSuccessors = 5;

/** Supervisord backs off only after a process that has lived for less than `startsecs`. */
export function neverBacksOff(daemon: Daemon, slot: Slot): boolean {
  return daemon.programOf(slot)?.startSec === 0;
}

/**
 * Leaves a slot STOPPED. Only the stop call keeps Supervisord from starting a process again, and it kills after
 * `stopwaitsecs`, so it is made when no process can have a job. The worker is drained by a signal, and so is each
 * successor, until one leaves within `startsecs`: Supervisord then backs off, with the slot empty.
 */
export class SlotStopper {
  readonly #retired: Retirement[] = [];
  #successors = 0;
  /** When the last look, and the one before it, were asked for. */
  #askedAt = Number.NEGATIVE_INFINITY;
  #askedBeforeAt = Number.NEGATIVE_INFINITY;

  /** With `mayKill`, the first successor gets the stop call. */
  constructor(
    private readonly daemon: Daemon,
    private readonly slot: Slot,
    private readonly mayKill: boolean,
    private readonly abort: AbortSignal,
    private readonly progress: Progress,
  ) {}

  /** `planned` is the run that the preview named. If it has left the slot, its children are waited for too. */
  async stop(planned: Run | null): Promise<void> {
    if (planned) this.#retired.push(new Retirement(this.daemon, planned));
    let seen = await this.#look();
    if (seen.pid !== null && seen.state !== 'STARTING') seen = await this.#drain({ ...seen, pid: seen.pid });
    while (seen.state !== 'STOPPED') {
      seen = await (seen.pid === null ? this.#stopEmpty(seen) : this.#turnAway({ ...seen, pid: seen.pid }));
    }
    for (const retirement of this.#retired) {
      if (retirement.hasLeftovers()) this.progress(`waiting for the children of ${slotLabel(this.slot)}`);
      while (retirement.hasLeftovers()) await pause(lookEveryMs, this.abort);
    }
  }

  #look(): Promise<Slot> {
    [this.#askedBeforeAt, this.#askedAt] = [this.#askedAt, performance.now()];
    return this.daemon.look(this.slot.address, this.abort);
  }

  #retire(run: Run): Retirement {
    const retirement = new Retirement(this.daemon, run);
    this.#retired.push(retirement);
    return retirement;
  }

  async #awaitChange(from: Slot): Promise<Slot> {
    for (;;) {
      const seen = await this.#look();
      if (runId(seen) !== runId(from) || (seen.pid === null && seen.state !== from.state)) return seen;
      await pause(closeLookMs, this.abort);
    }
  }

  async #drain(run: Slot & Run, retirement: Retirement = this.#retire(run)): Promise<Slot> {
    this.progress(`waiting for ${slotLabel(run)} (pid ${run.pid}) to finish`);
    await retirement.quiet(this.abort);
    for (;;) {
      const seen = await this.#look();
      if (seen.pid !== run.pid) return seen;
      if (retirement.workersLeft(new LocalProcesses()) === 0) break;
      await pause(closeLookMs, this.abort);
    }
    await retirement.stop(this.abort);
    return this.#awaitChange(run);
  }

  async #turnAway(run: Slot & Run): Promise<Slot> {
    if (++this.#successors > maxSuccessors) {
      const advice = this.daemon.local ? '' : ', or run hivetop on that machine';
      throw new HivetopError(
        `${slotLabel(run)} is still running, as ${maxSuccessors} processes in a row did not leave within startsecs; no job was cut short. Try again when its queue is empty${advice}`,
      );
    }
    const retirement = this.#retire(run);
    const hasJustBegun = await this.#awaitExec(run);
    let seen: Slot;
    if (this.mayKill) seen = await this.#stopBusy(run, retirement);
    else if (hasJustBegun) {
      await retirement.signalSlot(this.abort);
      seen = await this.#awaitChange(run);
    } else seen = await this.#drain(run, retirement);
    retirement.signalStrays();
    return seen;
  }

  /** Until it has become the program, a fork swallows the stop signal. Gives whether that was seen to happen. */
  async #awaitExec({ pid }: Run): Promise<boolean> {
    const { daemon, abort } = this;
    if (!daemon.local) await pause(execMs, abort);
    let waited = false;
    for (; daemon.local && new LocalProcesses().isCopyOf(daemon.pid, pid); waited = true) await pause(1, abort);
    return waited;
  }

  async #stopBusy(run: Slot & Run, retirement: Retirement): Promise<Slot> {
    const graceMs = (this.daemon.programOf(run)?.stopWaitSec ?? 0) * 1000;
    const began = performance.now();
    await retirement.stopSlot(this.abort);
    const seen = await this.#awaitChange(run);
    if (seen.exitStatus !== -1 || performance.now() - began < graceMs) return seen;
    throw new HivetopError(
      `${slotLabel(run)} is stopped, but Supervisord had started it again and killed that process after ${formatDuration(graceMs)}`,
    );
  }

  async #stopEmpty(empty: Slot): Promise<Slot> {
    const { address } = this.slot;
    const stop: Call = ['stopProcess', address, false];
    if (empty.state === 'BACKOFF') {
      if (performance.now() - this.#askedBeforeAt < freshBackoffMs) return this.#askThenLook([stop]);
      this.progress(`waiting for Supervisord's next try at ${slotLabel(empty)}`);
      return this.#awaitChange(empty);
    }
    // Supervisord starts a successor in the turn that first shows the exit, if it ever does.
    const seen = await this.#look();
    if (seen.state !== empty.state || seen.start !== empty.start) return seen;
    // A stop call needs a process, so one is started and ended in the same turn, by a signal that it cannot swallow.
    return this.#askThenLook([['startProcess', address, false], ['signalProcess', address, 'ALRM'], stop]);
  }

  async #askThenLook(calls: readonly Call[]): Promise<Slot> {
    await this.daemon.ask(calls, this.abort, faultCodes.alreadyStarted, faultCodes.notRunning);
    const seen = await this.#look();
    return seen.state === 'STOPPING' ? this.#awaitChange(seen) : seen;
  }
}
