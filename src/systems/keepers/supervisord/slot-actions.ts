import { HivetopError } from '../../../errors.ts';
import { pause } from '../../../time.ts';
import { Fault, faultCodes } from './client.ts';
import type { Daemon } from './daemon.ts';
import { Retirement, type Run } from './retire.ts';
import { type Slot, slotLabel } from './slots.ts';

export type Progress = (note: string) => void;

export const lookEveryMs = 100;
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
