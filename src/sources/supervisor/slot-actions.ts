import { HivetopError } from '../../errors.ts';
import { formatDuration } from '../../text/format.ts';
import { pause } from '../../time.ts';
import { type Call, Fault, faultCodes } from './client.ts';
import type { Daemon } from './daemon.ts';
import { LocalProcesses } from './local-processes.ts';
import { Retirement, type Run } from './retire.ts';
import { parseSlot, type Slot, slotLabel } from './slots.ts';

type Progress = (note: string) => void;

const lookEveryMs = 100;
/** While a stopped worker drains: the sooner its successor is seen, the less it can have begun. */
const closeLookMs = 20;
/** A process that is younger than this has not come as far as taking a job. */
const unbornMs = 15;
/** An older newcomer may have a job, and is drained like any worker. */
const newbornMs = { local: 100, far: 250 } as const;
const maxNewcomers = 5;
const killWaitMs = 10_000;

const startFaults: Readonly<Record<number, string>> = {
  20: 'its command was not found',
  21: 'its command cannot be run',
  50: 'it could not be spawned',
};

/** Does nothing when Supervisord has started one already. */
export async function requestStart(daemon: Daemon, slot: Slot, abort: AbortSignal): Promise<void> {
  try {
    await daemon.ask([['startProcess', slot.address, false]], abort, faultCodes.alreadyStarted);
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    // Supervisord's own words may quote the whole command line.
    throw new HivetopError(`${slotLabel(slot)} did not start: ${startFaults[error.code] ?? error.message}`);
  }
}

/** Resolves with the new pid once it is RUNNING and has lasted a second. */
export async function startSlot(daemon: Daemon, slot: Slot, abort: AbortSignal, progress: Progress): Promise<number> {
  progress(`starting ${slotLabel(slot)}`);
  await requestStart(daemon, slot, abort);
  const began = performance.now();
  let first: number | null | undefined;
  for (;;) {
    const { pid, state, error } = await daemon.look(slot.address, abort);
    first ??= pid;
    if (pid === null || pid !== first || state === 'STOPPING') {
      throw new HivetopError(`${slotLabel(slot)} did not stay up${error ? `: ${error}` : ''}; see hivetop logs`);
    }
    if (state === 'RUNNING' && performance.now() - began >= 1000) return pid;
    await pause(lookEveryMs, abort);
  }
}

export async function killRun(daemon: Daemon, run: Run, abort: AbortSignal): Promise<void> {
  const retirement = new Retirement(daemon, run);
  await retirement.kill(abort);
  const deadline = performance.now() + killWaitMs;
  while ((await daemon.look(run.address, abort)).pid === run.pid || retirement.hasLeftovers()) {
    if (performance.now() > deadline) throw new HivetopError(`pid ${run.pid} is still there after being killed`);
    await pause(lookEveryMs, abort);
  }
}

/**
 * Leaves a slot STOPPED, with no job cut short. Only the stop call, which kills, keeps Supervisord from
 * starting a process again. So the worker is drained by a signal, and the call goes to its successor
 * before that has begun any work.
 */
export class SlotStopper {
  readonly #retired: Retirement[] = [];

  constructor(
    private readonly daemon: Daemon,
    private readonly address: string,
    private readonly abort: AbortSignal,
    private readonly progress: Progress,
  ) {}

  /** `earlier` is a run that has left the slot, whose children are waited for too. */
  async stop(earlier: Run | null): Promise<void> {
    if (earlier) this.#retired.push(new Retirement(this.daemon, earlier));
    let slot = await this.#look();
    for (let newcomers = 0; slot.state !== 'STOPPED'; newcomers++) {
      if (newcomers > maxNewcomers) {
        throw new HivetopError(
          `${slotLabel(slot)} keeps starting again before it can be stopped safely; the link is too slow`,
        );
      }
      slot =
        slot.pid === null
          ? await this.#park(slot, Number.POSITIVE_INFINITY)
          : await this.#drain({ ...slot, pid: slot.pid });
    }
    for (const retirement of this.#retired) {
      if (retirement.hasLeftovers()) this.progress(`waiting for the children of ${slotLabel(slot)}`);
      while (retirement.hasLeftovers()) await pause(lookEveryMs, this.abort);
    }
  }

  get #newbornMs(): number {
    return newbornMs[this.daemon.local ? 'local' : 'far'];
  }

  #look(): Promise<Slot> {
    return this.daemon.look(this.address, this.abort);
  }

  async #drain(run: Slot & Run): Promise<Slot> {
    const { daemon, abort } = this;
    const retirement = new Retirement(daemon, run);
    this.#retired.push(retirement);
    this.progress(`waiting for ${slotLabel(run)} (pid ${run.pid}) to finish`);
    await retirement.quiet(abort);
    let stopped = false;
    for (let before = Number.NEGATIVE_INFINITY; ; ) {
      const asked = performance.now();
      const slot = await this.#look();
      const now = performance.now();
      if (slot.pid === null) return this.#park(slot, now - asked);
      if (slot.pid !== run.pid) return now - before < this.#newbornMs ? this.#park(slot, now - before) : slot;
      before = asked;
      if (!stopped && retirement.workersLeft(new LocalProcesses()) === 0) {
        stopped = true;
        await retirement.stop(abort);
      } else await pause(closeLookMs, abort);
    }
  }

  /** `ageMs` is the most that a process which Supervisord has started meanwhile can have lived. */
  async #park(seen: Slot, ageMs: number): Promise<Slot> {
    const { daemon, address, abort } = this;
    if (seen.state === 'STOPPED') return seen;
    const look: Call = ['getProcessInfo', address];
    const stop: Call = ['stopProcess', address, false];
    // A stop call needs a process, so one is started, and ended in the same turn. Until it has become the
    // program, it swallows the signals that Supervisord handles itself. ALRM is not among them.
    const startAndStop: Call[] = [['startProcess', address, false], ['signalProcess', address, 'ALRM'], look, stop];
    let slot = seen;
    if (ageMs >= unbornMs && seen.pid === null) {
      const asked = performance.now();
      slot = await this.#look();
      if (slot.pid !== null && ageMs + performance.now() - asked >= this.#newbornMs) return slot;
    }
    const isUnborn = slot.pid === null && slot.state !== 'BACKOFF';
    const calls: Call[] = isUnborn ? startAndStop : [look, stop];
    const results = await daemon.ask(calls, abort, faultCodes.alreadyStarted, faultCodes.notRunning);
    const newborn = parseSlot(results[calls.indexOf(look)]);
    return newborn.pid === null ? this.#look() : this.#awaitStopped({ ...newborn, pid: newborn.pid });
  }

  async #awaitStopped(newborn: Run): Promise<Slot> {
    const { daemon, abort } = this;
    const retirement = new Retirement(daemon, newborn);
    const graceMs = (daemon.programOf(newborn)?.stopWaitSec ?? 10) * 1000;
    const began = performance.now();
    for (;;) {
      const slot = await this.#look();
      const waitedMs = performance.now() - began;
      if (slot.pid !== newborn.pid) {
        // A shell needs only a moment to start its child, which no call of Supervisord's reaches.
        while (retirement.signalStrays()) await pause(lookEveryMs, abort);
        if (slot.exitStatus !== -1 || waitedMs < Math.max(this.#newbornMs, graceMs - lookEveryMs)) return slot;
        throw new HivetopError(
          `${slotLabel(slot)} is stopped, but Supervisord had started it again and killed that process after ${formatDuration(graceMs)}`,
        );
      }
      // It may have swallowed the first signal.
      if (waitedMs > lookEveryMs) await retirement.stop(abort);
      await pause(closeLookMs, abort);
    }
  }
}
