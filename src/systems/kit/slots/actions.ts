import { HivetopError } from '../../../errors.ts';
import type { PlannedWrite } from '../../../model/write.ts';
import { formatList } from '../../../text/format.ts';
import { waitFor } from '../wait-for.ts';
import { pidsLeftOf } from './leaving.ts';
import type { Run } from './run.ts';
import { RunStop } from './run-stop.ts';
import type { Progress, Slot, SlotKeeper } from './slot.ts';

const killWaitMs = 10_000;

/** Resolves with the new pid once it is running and has lasted a second. */
export async function startSlot(
  keeper: SlotKeeper,
  { address, label }: Pick<Slot, 'address' | 'label'>,
  abort: AbortSignal,
  progress: Progress,
): Promise<number> {
  progress(`starting ${label}`);
  await keeper.requestStart(address, abort);
  let first: { readonly pid: number; readonly at: number } | undefined;
  const isUp = async (): Promise<number | false> => {
    const { pid = null, phase } = (await keeper.lookAt(address, abort)) ?? {};
    if (pid === null && phase === 'starting' && !first) return false;
    if (pid !== null) first ??= { pid, at: performance.now() };
    if (pid !== first?.pid || phase === 'stopping') {
      const cause = await keeper.whyDown?.(address, abort);
      throw new HivetopError(`${label} did not stay up${cause ? `: ${cause}` : ''}; see hivetop logs`);
    }
    return phase === 'running' && performance.now() - first.at >= 1000 && pid;
  };
  return (await waitFor(isUp, { signal: abort })) as number;
}

export function startChange(keeper: SlotKeeper, slots: readonly Pick<Slot, 'address' | 'label'>[]): PlannedWrite {
  const labels = formatList(slots.map(({ label }) => label));
  return {
    effects: [`start ${labels}`],
    async apply(abort, progress) {
      // The first shows whether the program can run at all.
      const [first, ...rest] = slots;
      const pids = first ? [await startSlot(keeper, first, abort, progress)] : [];
      pids.push(...(await Promise.all(rest.map((slot) => startSlot(keeper, slot, abort, progress)))));
      return `${labels} running as pid ${formatList(pids.map(String))}`;
    },
  };
}

export async function killRun(keeper: SlotKeeper, run: Run, abort: AbortSignal): Promise<void> {
  await new RunStop(keeper, run).kill(abort);
  const sent = keeper.sentSignals.to(keeper.id, run);
  const hasGone = async (): Promise<boolean> => {
    const slot = await keeper.lookAt(run.address, abort);
    if (slot?.pid === run.pid && slot.start === run.start) return false;
    return !sent || !(await pidsLeftOf(keeper, [sent])).get(sent)?.length;
  };
  if (!(await waitFor(hasGone, { timeoutMs: killWaitMs, signal: abort })))
    throw new HivetopError(`pid ${run.pid} is still there after being killed`);
}
