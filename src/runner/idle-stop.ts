import { constants, readlinkSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { readProc } from '../process/process-table.ts';
import { sleep } from '../time.ts';
import type { Launched } from './launch.ts';
import { groupMembers, sendSignal } from './signals.ts';
import type { StopSignal } from './spec.ts';
import type { WorkerOutput } from './worker-output.ts';

/** How many writes are let through one by one, before the worker runs freely to its next idle line. */
const maxSteps = 200;
/** A write that we cannot see waiting, such as another thread's, is held up for no longer than this. */
const longestPlugMs = 10_000;

/**
 * Signals a worker between two jobs. By the time we read an idle line, it may have begun the next job. So it is
 * frozen, the rest of its output is read, and the signal goes out only if the idle line is still the last.
 */
export class IdleStop {
  /** The whole process group has had the signal. */
  signalled = false;
  #trying = false;

  constructor(
    private readonly pid: number,
    private readonly pipes: Launched['pipes'],
    private readonly output: WorkerOutput,
    private readonly signal: StopSignal,
  ) {}

  /** Call it when the worker has printed an idle line. */
  async attempt(): Promise<void> {
    if (this.#trying || this.signalled) return;
    this.#trying = true;
    sendSignal(-this.pid, 'STOP');
    try {
      await this.#settle();
      for (let steps = 0; !this.output.idle && steps < maxSteps; steps++) if (!(await this.#passOneWrite())) break;
      this.signalled = this.output.idle && sendSignal(-this.pid, this.signal);
    } catch {
      // A process went while we looked at it. The next idle line brings another try.
    } finally {
      sendSignal(-this.pid, 'CONT');
      this.#trying = false;
    }
  }

  /** Waits until it stands still, and all that it has printed is read. */
  async #settle(): Promise<void> {
    for (let waits = 0; waits < 100 && groupMembers(this.pid).some(({ suspended }) => !suspended); waits++)
      await sleep(1);
    for (let quietTurns = 0, turns = 0; quietTurns < 3 && turns < 100; turns++) {
      const { reads } = this.output;
      await nextTurn();
      quietTurns = this.output.reads === reads ? quietTurns + 1 : 0;
    }
  }

  /** A writer that does not wait, or that writes through another process, would work on with its lines held back. */
  #waitsToWrite(fd: number): boolean {
    const flags = /flags:\s*(\d+)/.exec(readProc(this.pid, `fdinfo/${fd}`))?.[1] ?? '';
    const targets = new Set(groupMembers(this.pid).map(({ pid }) => readlinkSync(`/proc/${pid}/fd/${fd}`)));
    const showsWaits = readProc(this.pid, 'wchan').length > 1;
    return showsWaits && targets.size === 1 && !(Number.parseInt(flags, 8) & constants.O_NONBLOCK);
  }

  /** False when the worker has gone, or no write was seen in time. */
  async #awaitWrite(): Promise<boolean> {
    const deadline = performance.now() + longestPlugMs;
    for (let pauseMs = 1; performance.now() < deadline; pauseMs = Math.min(50, pauseMs * 2)) {
      await sleep(pauseMs);
      const members = groupMembers(this.pid);
      if (members.length === 0) break;
      if (members.some(({ pid }) => readProc(pid, 'wchan').includes('pipe_write'))) return true;
    }
    return false;
  }

  /**
   * A worker that starts its next job right after its idle line is too quick to be frozen there. So its pipe is
   * plugged until it waits to write, and STOP is sent as that write is let through. False where that cannot be done.
   */
  async #passOneWrite(): Promise<boolean> {
    const stream = this.output.idleStream;
    const pipe = stream && this.pipes?.[stream];
    if (!pipe || pipe.socket.destroyed || !this.#waitsToWrite(stream === 'stdout' ? 1 : 2)) return false;
    const unplug = pipe.plug();
    sendSignal(-this.pid, 'CONT');
    const caught = await this.#awaitWrite();
    unplug();
    sendSignal(-this.pid, 'STOP');
    await this.#settle();
    return caught;
  }
}
