import { HivetopError } from '../../../errors.ts';
import { waitFor } from '../../kit/wait-for.ts';
import { Fault, faultCodes } from './client.ts';
import type { Daemon } from './daemon.ts';
import { pidsLeftOf, RunStop } from './run-stop.ts';
import { type Run, type Slot, slotLabel } from './slots.ts';

export type Progress = (note: string) => void;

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
  const isUp = async (): Promise<boolean> => {
    const { pid, state, error } = await daemon.look(slot.address, abort);
    first ??= pid;
    if (pid === null || pid !== first || state === 'STOPPING')
      throw new HivetopError(`${slotLabel(slot)} did not stay up${error ? `: ${error}` : ''}; see hivetop logs`);
    return state === 'RUNNING' && performance.now() - began >= 1000;
  };
  await waitFor(isUp, { signal: abort });
  return first as number;
}

export async function killRun(daemon: Daemon, run: Run, abort: AbortSignal): Promise<void> {
  await new RunStop(daemon, run).kill(abort);
  const sent = daemon.signalSentTo(run);
  const hasGone = async (): Promise<boolean> =>
    (await daemon.look(run.address, abort)).pid !== run.pid && !(sent && pidsLeftOf(daemon, sent).length > 0);
  if (!(await waitFor(hasGone, { timeoutMs: killWaitMs, signal: abort })))
    throw new HivetopError(`pid ${run.pid} is still there after being killed`);
}
