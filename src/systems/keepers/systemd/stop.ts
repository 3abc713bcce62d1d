import { randomUUID } from 'node:crypto';
import { pause } from '../../../time.ts';
import { type Run, runIn } from '../../kit/slots/run.ts';
import { RunStop, stepEveryMs } from '../../kit/slots/run-stop.ts';
import type { Progress, SlotKeeper } from '../../kit/slots/slot.ts';
import type { Manager } from './manager.ts';

/** Starts a transient unit that lasts as long as `name` has a main process, and that no stop can hurry. */
async function startGuard(manager: Manager, name: string, abort: AbortSignal): Promise<string> {
  const guard = `hivetop-stop-${randomUUID()}.service`;
  const settings = [`After=${name}`, 'RemainAfterExit=yes', 'KillSignal=SIGCONT', 'TimeoutStopSec=infinity'];
  const wait = `until systemctl --${manager.scope} show -p MainPID -- "$0" | grep -qx MainPID=0; do sleep 1; done`;
  const options = [`--unit=${guard}`, `--description=Wait for ${name} to drain`, '--collect', '--quiet'];
  await manager.order(
    'systemd-run',
    [...options, ...settings.map((setting) => `--property=${setting}`), '/bin/sh', '-c', wait, name],
    abort,
  );
  return guard;
}

/**
 * Leaves a unit stopped. Only a stop job keeps systemd from starting it again, and that job kills after TimeoutStopSec.
 * Units stop in the reverse of their order, so the job is queued behind that of a guard, which waits for the worker.
 * The worker is drained by a signal meanwhile, and the job runs once there is nothing left to kill.
 */
export async function stopUnit(
  manager: Manager,
  keeper: SlotKeeper,
  name: string,
  planned: Run | null,
  { abort, progress }: { readonly abort: AbortSignal; readonly progress: Progress },
): Promise<void> {
  const guard = await startGuard(manager, name, abort);
  let isQueued = false;
  try {
    await manager.order('systemctl', ['stop', '--no-block', '--', guard], abort);
    isQueued = true;
    await manager.order('systemctl', ['stop', '--no-block', '--', name], abort);
    for (let run = planned; ; await pause(stepEveryMs, abort)) {
      if (run) progress(`waiting for ${name} (pid ${run.pid}) to finish`);
      if (run) await new RunStop(keeper, run, true).finish(abort);
      const unit = await manager.look(name, abort);
      if (!unit || unit.phase === 'down') return;
      run = runIn(unit);
    }
  } catch (error) {
    // The guard must stay until the stop has been taken back, or that would run on a worker that has a job.
    const takeBack = async (): Promise<void> => {
      if (isQueued && (await manager.look(name, undefined))?.pid)
        await manager.order('systemctl', ['start', '--no-block', '--', name], undefined);
      await manager.order('systemctl', ['kill', '--signal=KILL', '--', guard], undefined);
    };
    await takeBack().catch(() => {});
    throw error;
  }
}
