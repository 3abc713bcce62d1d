import { HivetopError } from '../../../errors.ts';
import type { PlannedWrite, Refusal } from '../../../model/write.ts';
import { signalName } from '../../../process/signals.ts';
import { formatList, plural } from '../../../text/format.ts';
import { asAmount, asFields } from '../../../text/wire.ts';
import { startSlot } from '../../kit/slots/actions.ts';
import type { SentSignals } from '../../kit/slots/sent-signals.ts';
import type { SlotKeeper } from '../../kit/slots/slot.ts';
import type { Daemon } from './daemon.ts';
import { Rejection } from './link.ts';
import { refuseStop, SlotStopper } from './slot-stopper.ts';
import type { Pm2Slot } from './slots.ts';

const elsewhere = 'run hivetop where pm2 runs, as its user';

/** pm2 signals whatever pid it holds for a slot. For a stopped one that is 0, which ends pm2 and all its apps. */
function refuseSignalByPm2(slot: Pm2Slot): Refusal | null {
  if (slot.respawns === 'always') return null;
  return {
    refusal: `pm2 does not always restart ${slot.label}, and a signal just as it stops would end pm2; ${elsewhere}`,
  };
}

function addSlots(daemon: Daemon, keeper: SlotKeeper, service: string, count: number): PlannedWrite | Refusal {
  const model = daemon.slots.findLast((slot) => slot.service === service);
  if (!model) return { refusal: `pm2 no longer has ${service}` };
  return {
    effects: [
      `add ${plural(count, 'process', 'processes')} like ${model.label}`,
      'run pm2 save for that to outlast a reboot',
    ],
    async apply(abort, progress) {
      const pids: number[] = [];
      const addOne = async (): Promise<void> => {
        const added = asFields(await daemon.ask('duplicateProcessId', model.id, abort));
        const id = asAmount(asFields(added?.pm2_env)?.pm_id);
        if (id === null) throw new HivetopError(`pm2 added no process to ${service}`);
        pids.push(await startSlot(keeper, { address: String(id), label: `${service}:${id}` }, abort, progress));
      };
      // The first shows whether the program can run at all.
      await addOne();
      await Promise.all(Array.from({ length: count - 1 }, addOne));
      return `added pid ${formatList(pids.map(String))}`;
    },
  };
}

/** The daemon as the shared controls need it. */
export function keeperOf(daemon: Daemon, sentSignals: SentSignals): SlotKeeper {
  const own = ({ address }: { readonly address: string }): Pm2Slot => daemon.slotAt(address) as Pm2Slot;
  const keeper: SlotKeeper = {
    name: 'pm2',
    get id() {
      return `${daemon.machine.host} ${daemon.startedAt || daemon.link.home}`;
    },
    sentSignals,
    get slots() {
      return daemon.slots;
    },
    slotAt: (address) => daemon.slotAt(address),
    machineOf: () => (daemon.isSeen ? daemon.machine : null),
    lookAt: (address, abort) => daemon.look(address, abort),
    async signalSlot(run, signal, abort) {
      const slot = await daemon.look(run.address, abort);
      if (slot?.pid !== run.pid || slot.phase === 'stopping') return;
      const refusal = refuseSignalByPm2(slot);
      if (refusal) throw new HivetopError(refusal.refusal);
      await daemon.ask('sendSignalToProcessId', { process_id: slot.id, signal: `SIG${signalName(signal)}` }, abort);
    },
    async requestStart(address, abort) {
      const slot = await daemon.look(address, abort);
      if (!slot) throw new HivetopError(`pm2 no longer has a process with the id ${address}`);
      if (slot.holdsPid) return;
      await daemon.ask('startProcessId', slot.id, abort).catch((error) => {
        if (!(error instanceof Rejection && error.message.includes('already'))) throw error;
      });
    },
    stopSlot: (slot, run, abort, progress) => new SlotStopper(daemon, keeper, own(slot), abort, progress).stop(run),
    describeStop: (slot) =>
      refuseStop(daemon, own(slot)) ?? [
        'a process that pm2 starts in its place is stopped before it can take a job',
        "it stays in pm2's list, stopped; run pm2 save for that to outlast a reboot",
      ],
    refuseSignal(slot, plan) {
      const isFramework = plan ? plan.holders.some(({ drain }) => drain) : slot.command?.profile?.drain;
      if (!own(slot).stopsByMessage || isFramework || daemon.givenSignal) return null;
      return {
        refusal:
          'it has shutdown_with_message, and pm2 sends that only with its timer; if it drains on a signal too, name that in the URL, as in ?stopsignal=INT',
      };
    },
    refuseUnseen(slot) {
      const { wrapperRefusal, command } = own(slot);
      if (command?.profile?.drain?.childFinishes)
        return { refusal: `the child of ${command.profile.mode} cannot be seen from here; ${elsewhere}` };
      return wrapperRefusal ?? refuseSignalByPm2(own(slot));
    },
    addSlots: (service, count) => addSlots(daemon, keeper, service, count),
    limitMsOf: (slot) => own(slot).killTimeoutMs + own(slot).restartDelayMs,
  };
  return keeper;
}
