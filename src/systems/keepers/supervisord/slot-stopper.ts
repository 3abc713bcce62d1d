import { HivetopError } from '../../../errors.ts';
import { pause } from '../../../time.ts';
import { type Run, runId, runIn } from '../../kit/slots/run.ts';
import { RunStop } from '../../kit/slots/run-stop.ts';
import type { Slot as KeptSlot, Progress, SlotKeeper } from '../../kit/slots/slot.ts';
import { waitFor } from '../../kit/wait-for.ts';
import { type Call, faultCodes } from './client.ts';
import type { Daemon } from './daemon.ts';
import { parseSlot, type Slot } from './slots.ts';

/** The sooner a successor is seen, the less it can have begun. */
const closeLookMs = 20;
/** A look at the processes costs more than one at the slot. */
const stepMs = 100;
/** Supervisord backs off for a second or more. The rest of that is for the stop call to get there. */
const freshBackoffMs = 400;
/** Where it cannot be seen: how long a fork of the daemon is given to become the program. */
const execMs = 200;
const maxSuccessors = { all: 50, busy: 5 } as const;
/** A successor that takes this long to leave was doing a job. */
const busyMs = 1000;

const { alreadyStarted, notRunning } = faultCodes;

/**
 * Leaves a slot STOPPED. Only the stop call keeps Supervisord from starting a process again, and it kills after
 * `stopwaitsecs`, so it is made only when no process can have a job. The worker is drained by a signal, and so is each
 * successor, until the slot is found empty: Supervisord backs off after one that has left within `startsecs`.
 */
export class SlotStopper {
  readonly #stops: RunStop[] = [];
  readonly #successors = { all: 0, busy: 0 };
  /** When the last look, and the one before it, were asked for. */
  #askedAt = Number.NEGATIVE_INFINITY;
  #askedBeforeAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly daemon: Daemon,
    private readonly keeper: SlotKeeper,
    private readonly slot: KeptSlot,
    private readonly abort: AbortSignal,
    private readonly progress: Progress,
  ) {}

  /** `planned` is the run that the preview named. If it has left the slot, its children are waited for too. */
  async stop(planned: Run | null): Promise<void> {
    let seen = await this.#look();
    const first = seen.state === 'STARTING' ? null : runIn(seen);
    if (planned && runId(planned) !== runId(seen)) await this.#signal(planned);
    if (first) {
      await this.#signal(first);
      seen = await this.#awaitExit(first);
    }
    while (seen.state !== 'STOPPED') {
      const successor = runIn(seen);
      seen = await (successor ? this.#turnAway(successor) : this.#stopEmpty(seen));
    }
    if (await this.#step()) this.progress(`waiting for the children of ${this.slot.label}`);
    await waitFor(async () => !(await this.#step()), { everyMs: stepMs, signal: this.abort });
  }

  #look(): Promise<Slot> {
    [this.#askedBeforeAt, this.#askedAt] = [this.#askedAt, performance.now()];
    return this.daemon.look(this.slot.address, this.abort);
  }

  async #signal(run: Run): Promise<void> {
    const stop = new RunStop(this.keeper, run);
    await stop.begin(this.abort);
    this.#stops.push(stop);
  }

  /** Gives whether any process of the signalled runs is left. */
  async #step(): Promise<boolean> {
    for (const stop of this.#stops.splice(0)) if (await stop.step(this.abort)) this.#stops.push(stop);
    return this.#stops.length > 0;
  }

  async #awaitChange(from: Run | Slot): Promise<Slot> {
    for (let steppedAt = performance.now(); ; await pause(closeLookMs, this.abort)) {
      const seen = await this.#look();
      if (runId(seen) !== runId(from) || ('state' in from && seen.pid === null && seen.state !== from.state))
        return seen;
      if (performance.now() - steppedAt < stepMs) continue;
      await this.#step();
      steppedAt = performance.now();
    }
  }

  #awaitExit(run: Run): Promise<Slot> {
    this.progress(`waiting for ${this.slot.label} (pid ${run.pid}) to finish`);
    return this.#awaitChange(run);
  }

  async #turnAway(run: Run): Promise<Slot> {
    const { daemon, slot } = this;
    const successors = this.#successors;
    if (successors.all++ >= maxSuccessors.all || successors.busy >= maxSuccessors.busy) {
      const advice = successors.busy > 0 ? 'Try again when its queue is empty' : 'Set its startsecs to 1 or more';
      throw new HivetopError(
        `${slot.label} is still running, as Supervisord started it again each time that it left; no job was cut short. ${advice}${daemon.local ? '' : ', or run hivetop on that machine'}`,
      );
    }
    await this.#awaitExec(run);
    await this.#signal(run);
    const signalledAt = performance.now();
    let seen = daemon.programOf(slot)?.startSec ? null : await this.#intercept();
    if (!seen || runId(seen) === runId(run)) seen = await this.#awaitExit(run);
    if (performance.now() - signalledAt > busyMs) successors.busy++;
    return seen;
  }

  /** Until it has become the program, a fork of the daemon swallows the stop signal. */
  async #awaitExec({ pid }: Run): Promise<void> {
    const { daemon, abort } = this;
    const isProgram = async (): Promise<boolean> => {
      const table = await daemon.options.machine.processes([pid, daemon.pid]);
      return table.stat(pid)?.zombie !== false || !['', table.command(daemon.pid)].includes(table.command(pid));
    };
    await (daemon.local ? waitFor(isProgram, { everyMs: 1, timeoutMs: 5000, signal: abort }) : pause(execMs, abort));
  }

  /**
   * With startsecs=0 Supervisord never backs off, but it answers a call before it fills an empty slot. So a process is
   * started and suspended in one turn: if that start was ours it has run no job. Any other is let go on.
   */
  async #intercept(): Promise<Slot> {
    const { daemon, abort } = this;
    const { address } = this.slot;
    // Long enough for the signalled process to end, which differs from program to program.
    await pause(5 * 2 ** (this.#successors.all % 4), abort);
    const resume: Call = ['signalProcess', address, 'CONT'];
    const suspend: Call[] = [
      ['startProcess', address, false],
      ['signalProcess', address, 'STOP'],
    ];
    // Neither request may be called off, or a worker could stay suspended.
    const [started] = await daemon.ask(suspend, undefined, alreadyStarted, notRunning);
    const end: Call[] = [['signalProcess', address, 'ALRM'], resume, ['stopProcess', address, false]];
    const results = await daemon.ask(
      [...(started === true ? end : [resume]), ['getProcessInfo', address]],
      undefined,
      notRunning,
    );
    this.#askedAt = Number.NEGATIVE_INFINITY;
    const seen = parseSlot(results.at(-1));
    return seen.state === 'STOPPING' ? this.#awaitChange(seen) : seen;
  }

  async #stopEmpty(empty: Slot): Promise<Slot> {
    const { address } = this.slot;
    const stop: Call = ['stopProcess', address, false];
    if (empty.state === 'BACKOFF') {
      if (performance.now() - this.#askedBeforeAt < freshBackoffMs) return this.#askThenLook([stop]);
      this.progress(`waiting for Supervisord's next try at ${this.slot.label}`);
      return this.#awaitChange(empty);
    }
    // Supervisord starts a successor in the turn that first shows the exit, if it ever does.
    const seen = await this.#look();
    if (seen.state !== empty.state || seen.start !== empty.start) return seen;
    // A stop call needs a process, so one is started and ended in the same turn, by a signal that it cannot swallow.
    return this.#askThenLook([['startProcess', address, false], ['signalProcess', address, 'ALRM'], stop]);
  }

  async #askThenLook(calls: readonly Call[]): Promise<Slot> {
    await this.daemon.ask(calls, this.abort, alreadyStarted, notRunning);
    const seen = await this.#look();
    return seen.state === 'STOPPING' ? this.#awaitChange(seen) : seen;
  }
}
