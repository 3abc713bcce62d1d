import { once } from 'node:events';
import { constants } from 'node:os';
import { HivetopError } from '../../../errors.ts';
import type { Refusal } from '../../../model/write.ts';
import { pause } from '../../../time.ts';
import { type Run, runId, runIn } from '../../kit/slots/run.ts';
import { lookAtTrees, RunStop } from '../../kit/slots/run-stop.ts';
import type { Progress, SlotKeeper } from '../../kit/slots/slot.ts';
import { waitFor } from '../../kit/wait-for.ts';
import type { Daemon } from './daemon.ts';
import type { Pm2Slot } from './slots.ts';

const { SIGCONT, SIGKILL, SIGSTOP } = constants.signals;

/** Long enough to see that a slot is empty and have it stopped, also through SSH. */
const enoughDelayMs = 500;
/** No known framework has booted on this little. */
const bootCpuMs = 20;
const maxSuccessors = 8;
/** pm2 may be in the midst of starting a process while it shows none. */
const stableMs = 300;

const advice = 'give it a restart_delay of 1000 in its ecosystem file';

/** Why a process that pm2 starts in the slot could not be stopped before it takes a job. */
export function refuseStop(daemon: Daemon, slot: Pm2Slot): Refusal | null {
  if (slot.respawns === 'never' || slot.restartDelayMs >= enoughDelayMs || slot.phase === 'down') return null;
  const isCaught = slot.mode === 'cluster' ? !slot.waitsForReady : slot.isNode || slot.command?.profile;
  if (isCaught && daemon.isSeen) return null;
  return {
    refusal: `pm2 replaces ${slot.label} at once, and pm2's own stop would kill a job that the new process has taken; ${advice}`,
  };
}

/**
 * Leaves a slot stopped. Only pm2's stop call keeps it from starting a process again, and that kills after
 * `kill_timeout`, so it is made only when no process can have a job. The worker is drained by a signal. Its successor
 * is suspended as it boots, and stopped if it has not reached its own code; if it has, it is drained too.
 */
export class SlotStopper {
  readonly #drains: Promise<void>[] = [];
  #failure: unknown;

  constructor(
    private readonly daemon: Daemon,
    private readonly keeper: SlotKeeper,
    private readonly slot: Pm2Slot,
    private readonly abort: AbortSignal,
    private readonly progress: Progress,
  ) {}

  /** `planned` is the run that the preview named. If it has left the slot, its children are waited for too. */
  async stop(planned: Run | null): Promise<void> {
    const { daemon, slot, abort } = this;
    const drained = new Set<string>();
    const drain = (run: Run): void => {
      drained.add(runId(run));
      this.progress(`waiting for ${slot.label} (pid ${run.pid}) to finish`);
      const finished = new RunStop(this.keeper, run, true).finish(abort);
      this.#drains.push(
        finished.catch((error) => {
          this.#failure ??= error;
        }),
      );
    };
    if (planned) drain(planned);
    for (let wasDown = false; ; ) {
      if (this.#failure) throw this.#failure;
      const changed = once(daemon.events, 'change', { signal: AbortSignal.timeout(stableMs) }).catch(() => {});
      const seen = await daemon.look(slot.address, abort);
      if (!seen || (seen.status === 'stopped' && seen.phase === 'down' && wasDown)) break;
      const run = runIn(seen);
      wasDown = seen.phase === 'down';
      if (!run && seen.status !== 'stopped') await daemon.ask('stopProcessId', seen.id, abort);
      else if (run && !drained.has(runId(run)) && this.#canBeStopped(seen) && !(await this.#intercept(seen, run))) {
        if (drained.size > maxSuccessors) {
          throw new HivetopError(
            `${slot.label} is still running, as pm2 started it again each time that it left; no job was cut short. To stop it, ${advice}`,
          );
        }
        drain(run);
      }
      await (wasDown ? pause(stableMs, abort) : changed);
    }
    await Promise.all(this.#drains);
    if (this.#failure) throw this.#failure;
  }

  /** pm2 puts off the stop of a cluster's process until that has reported in. */
  #canBeStopped({ mode, phase, waitsForReady }: Pm2Slot): boolean {
    return phase === 'running' || (phase === 'starting' && (mode === 'fork' || waitsForReady));
  }

  /** Gives whether the slot has been stopped. */
  async #intercept(slot: Pm2Slot, { pid }: Run): Promise<boolean> {
    const { daemon } = this;
    const { machine } = daemon;
    if (!daemon.isSeen || (await machine.signal(pid, SIGSTOP)) !== 'sent') return false;
    try {
      if (!(await this.#isBooting(slot, pid))) return false;
      // Neither call may be called off, or a process could stay suspended.
      const stopped = daemon.ask('stopProcessId', slot.id, undefined);
      stopped.catch(() => {});
      const isStopping = async (): Promise<boolean> =>
        (await daemon.look(slot.address, undefined))?.phase !== slot.phase;
      await waitFor(isStopping, { everyMs: 10, timeoutMs: 1000 });
      await machine.signal(pid, SIGKILL);
      await stopped;
      return true;
    } finally {
      await machine.signal(pid, SIGCONT);
    }
  }

  /** Just before it loads the script, pm2's loader sets the process's title, or in a cluster writes its pid file. */
  async #isBooting({ mode, isNode, pidFile, command, waitsForReady }: Pm2Slot, pid: number): Promise<boolean> {
    const { machine } = this.daemon;
    if (mode === 'cluster') {
      const isMissing = (error: NodeJS.ErrnoException): boolean => error.code === 'ENOENT';
      return !waitsForReady && machine.readFile(pidFile).then((text) => Number(text) !== pid, isMissing);
    }
    const processes = await lookAtTrees(machine, [pid]);
    const stat = processes.find(pid);
    if (!stat || processes.childrenOf(pid).length > 0) return false;
    if (isNode) return processes.table.command(pid).includes('ProcessContainerFork.js');
    return Boolean(command?.profile) && stat.cpuMs <= bootCpuMs;
  }
}
