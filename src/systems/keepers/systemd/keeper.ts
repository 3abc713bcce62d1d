import { HivetopError } from '../../../errors.ts';
import type { PlannedWrite, Refusal } from '../../../model/write.ts';
import { signalName } from '../../../process/signals.ts';
import type { StopPlan } from '../../../process/stop/plan.ts';
import { startChange } from '../../kit/slots/actions.ts';
import type { SentSignals } from '../../kit/slots/sent-signals.ts';
import type { SlotKeeper } from '../../kit/slots/slot.ts';
import { describeExit } from './exits.ts';
import type { Listing } from './listing.ts';
import { stopUnit } from './stop.ts';
import type { Unit } from './units.ts';

/** Why systemd's own timer may start on a job, though the signal does not come from systemd. */
export function whyTimerStarts({ type, killMode, stopTimeoutMs }: Unit, plan: StopPlan | null): string | null {
  const drains = plan?.holders.map(({ drain }) => drain) ?? [];
  const limit = `${stopTimeoutMs / 1000} s`;
  if (drains.some((drain) => drain?.childFinishes) && /control-group|mixed/.test(killMode))
    return 'its child finishes the job, and systemd ends that child once the main process has gone; set KillMode=process';
  if (!Number.isFinite(stopTimeoutMs)) return null;
  if (type === 'forking')
    return `it has Type=forking, and systemd kills its other processes ${limit} after the main one; set TimeoutStopSec=infinity`;
  // A worker that is quieted first holds no job by the time that it reports.
  if (type.startsWith('notify') && !(drains.length > 0 && drains.every((drain) => drain?.quiet)))
    return `it has Type=notify, and systemd kills it ${limit} after it reports that it is stopping; set TimeoutStopSec=infinity`;
  return null;
}

function addInstances(
  { units, selection, manager }: Listing,
  keeper: SlotKeeper,
  service: string,
  count: number,
): PlannedWrite | Refusal {
  const own = units.filter((unit) => unit.service === service);
  const [, stem] = /^(.*@.*?)\d+\.service$/.exec(own.at(-1)?.address ?? '') ?? [];
  if (!stem) return { refusal: `${service} is no template with numbered instances, such as ${service}@1` };
  const taken = new Set(own.map(({ label }) => label));
  const labels = Array.from({ length: own.length + count }, (_, at) => `${stem}${at + 1}`);
  const added = labels.filter((label) => !taken.has(label)).slice(0, count);
  const unseen = added.find((label) => !selection.has(`${label}.service`));
  if (unseen) return { refusal: `${unseen} is not among the units of this source; name them as unit=${service}@*` };
  const start = startChange(
    keeper,
    added.map((label) => ({ label, address: `${label}.service` })),
  );
  return { ...start, effects: [...start.effects, `run ${manager.command} enable for that to outlast a reboot`] };
}

/** systemd as the shared controls need it. */
export function keeperOf(listing: Listing, sentSignals: SentSignals): SlotKeeper {
  const { manager, selection } = listing;
  const { machine, scope } = manager;
  const own = ({ address }: { readonly address: string }): Unit => listing.unitAt(address) as Unit;
  const systemctl = async (args: readonly string[], name: string, abort: AbortSignal | undefined): Promise<void> => {
    await manager.order('systemctl', [...args, '--', name], abort);
    listing.distrust();
  };
  const keeper: SlotKeeper = {
    name: 'systemd',
    id: scope === 'user' ? `${machine.host} user ${machine.uid}` : machine.host,
    sentSignals,
    get slots() {
      return listing.units;
    },
    slotAt: (address) => listing.unitAt(address),
    machineOf: () => machine,
    async lookAt(address, abort) {
      const unit = await manager.look(address, abort);
      if (unit) listing.note(unit);
      if (unit?.pid !== listing.unitAt(address)?.pid) listing.distrust();
      return unit;
    },
    signalSlot: (run, signal, abort) =>
      systemctl(['kill', '--kill-who=main', `--signal=${signalName(signal)}`], run.address, abort),
    async beforeSignal({ address }, abort) {
      // A user may be allowed to signal a worker but not to start the next. Starting a running unit changes nothing.
      if (scope === 'system' && machine.uid !== 0 && listing.unitAt(address)?.restart !== 'always')
        await systemctl(['start', '--no-block', '--job-mode=fail'], address, abort).catch((error: Error) => {
          if (!error.message.includes('destructive')) throw error;
        });
    },
    async requestStart(address, abort) {
      const unit = await manager.look(address, abort);
      if (!unit) throw new HivetopError(`systemd no longer has ${address}`);
      if (unit.pid !== null || (unit.phase !== 'down' && unit.restart === 'always')) return;
      // After too many starts it takes no more.
      if (unit.activeState === 'failed') await systemctl(['reset-failed'], address, abort);
      await systemctl(['start', '--no-block'], address, abort);
    },
    stopSlot: (slot, run, abort, progress) => stopUnit(manager, keeper, slot.address, run, { abort, progress }),
    describeStop: () => [
      'a transient unit, hivetop-stop-…, holds back the stop by systemd until the worker has gone',
      `run ${manager.command} disable for that to outlast a reboot`,
    ],
    refuseAny(slot): Refusal | null {
      const { label, isPackaged, phase, pid } = own(slot);
      if (isPackaged && selection.typed.length === 0)
        return { refusal: `${label} may be a part of the system; to act on it, name it with ?unit=${label}` };
      return phase === 'running' && pid === null
        ? { refusal: `systemd knows no main process of ${label}; run its worker in the foreground, with Type=simple` }
        : null;
    },
    refuseSignal(slot, plan) {
      const isFramework = plan?.holders.some(({ drain }) => drain);
      const refusal =
        own(slot).stopsByCommand && !isFramework && !manager.givenSignal
          ? 'it is stopped by its ExecStop, which systemd runs only with its timer; if it drains on a signal too, name that in the URL, as in ?stopsignal=TERM'
          : whyTimerStarts(own(slot), plan);
      return refusal === null ? null : { refusal };
    },
    refuseUnseen: () => null,
    addSlots: (service, count) => addInstances(listing, keeper, service, count),
    warningsFor: (slot) =>
      own(slot).hasChangedOnDisk
        ? [`the unit file of ${slot.service} has changed, which counts only after ${manager.command} daemon-reload`]
        : [],
    limitMsOf(slot) {
      const { stopTimeoutMs, restartDelayMs } = own(slot);
      return (
        (Number.isFinite(stopTimeoutMs) ? stopTimeoutMs : 0) + (Number.isFinite(restartDelayMs) ? restartDelayMs : 0)
      );
    },
    async whyDown(address, abort) {
      const unit = await manager.look(address, abort);
      return unit?.lastExit && describeExit({ exit: unit.lastExit, result: unit.result }).reason;
    },
  };
  return keeper;
}
