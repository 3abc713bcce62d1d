import { constants } from 'node:os';
import { HivetopError } from '../../../errors.ts';
import type { Refusal } from '../../../model/write.ts';
import { signalName } from '../../../process/signals.ts';
import { plural } from '../../../text/format.ts';
import type { Slot as KeptSlot, SlotKeeper } from '../../kit/slots/slot.ts';
import { keepUnchanged } from '../../kit/unchanged.ts';
import { Fault, faultCodes } from './client.ts';
import type { Daemon } from './daemon.ts';
import { SlotStopper } from './slot-stopper.ts';
import { type Slot, slotLabel } from './slots.ts';

const phases: Readonly<Record<string, KeptSlot['phase']>> = {
  STARTING: 'starting',
  RUNNING: 'running',
  STOPPING: 'stopping',
  STOPPED: 'down',
  FATAL: 'down',
};

const startFaults: Readonly<Record<number, string>> = {
  20: 'its command was not found',
  21: 'its command cannot be run',
  50: 'it could not be spawned',
};

const elsewhere = 'run hivetop on that machine or with --ssh';

/** For a worker whose framework is not known. TERM only stands in: see `whySettingsUnknown`. */
export function configuredSignal(daemon: Daemon, slot: Slot): number {
  const given = daemon.whySettingsUnknown(slot) ? daemon.options.stopSignal : undefined;
  return given ?? daemon.programOf(slot)?.stopSignal ?? constants.signals.SIGTERM;
}

function toKept(daemon: Daemon, slot: Slot): KeptSlot {
  const { address, group, pid, start, state } = slot;
  return {
    address,
    label: slotLabel(slot),
    service: group,
    program: daemon.programNameOf(slot),
    pid,
    start,
    startedAt: pid === null ? null : daemon.toOurClock(start * 1000),
    phase: phases[state] ?? 'waiting',
    command: daemon.commandOf(slot),
    stopSignal: configuredSignal(daemon, slot),
  };
}

function refuseUnknownSignal(daemon: Daemon, slot: Slot | undefined): Refusal | null {
  const reason = slot ? daemon.whySettingsUnknown(slot) : null;
  // Where its processes cannot be seen, the command is not known either, and it may be a wrapper.
  if (reason === null || (daemon.local && daemon.options.stopSignal)) return null;
  const advice = `${daemon.local ? '' : `${elsewhere}, and `}name the signal in the URL, as in ?stopsignal=TERM`;
  return { refusal: `its stop signal is not known: ${reason}; fix that, or ${advice}` };
}

/** Supervisord signals only a slot's own process, and sees no other. */
function refuseUnseenChildren(daemon: Daemon, slot: KeptSlot): Refusal | null {
  const program = daemon.programOf(slot);
  if (!program || program.wrapperRefusal) return program?.wrapperRefusal ?? null;
  const { profile } = program.command;
  if (profile?.drain?.childFinishes)
    return { refusal: `the child of ${profile.mode} cannot be seen from here; ${elsewhere}, or use queue:work` };
  if (!program.killsGroup || profile?.drain) return null;
  return {
    refusal: `it has stopasgroup or killasgroup, and from here a signal cannot reach its children; ${elsewhere}, or turn both off if it stops its children itself`,
  };
}

const keptSlots = keepUnchanged((daemon: Daemon, slots: readonly Slot[]) => slots.map((slot) => toKept(daemon, slot)));

/** The daemon as the shared controls need it. */
export function keeperOf(daemon: Daemon): SlotKeeper {
  const keeper: SlotKeeper = {
    name: 'Supervisord',
    get id() {
      return daemon.id;
    },
    sentSignals: daemon.options.sentSignals,
    get slots() {
      return keptSlots(daemon, daemon.slots);
    },
    closesOutput: true,
    slotAt(address) {
      const slot = daemon.slotAt(address);
      return slot && toKept(daemon, slot);
    },
    machineOf: () => (daemon.local ? daemon.options.machine : null),
    lookAt: async (address, abort) => toKept(daemon, await daemon.look(address, abort)),
    async signalSlot({ address }, signal, abort) {
      await daemon.ask([['signalProcess', address, signalName(signal)]], abort, faultCodes.notRunning);
    },
    async requestStart(address, abort) {
      try {
        await daemon.ask([['startProcess', address, false]], abort, faultCodes.alreadyStarted);
      } catch (error) {
        if (!(error instanceof Fault)) throw error;
        // Supervisord's own words may quote the whole command line.
        const cause = startFaults[error.code] ?? error.message;
        throw new HivetopError(`${keeper.slotAt(address)?.label ?? address} did not start: ${cause}`);
      }
    },
    stopSlot: (slot, run, abort, progress) => new SlotStopper(daemon, keeper, slot, abort, progress).stop(run),
    describeStop: () => [
      'a process that Supervisord starts in its place is asked to leave in the same way',
      'it stays stopped until it is started, or Supervisord is restarted',
    ],
    refuseSignal({ address }, plan) {
      const isFramework = plan?.holders.length && plan.holders.every(({ drain }) => drain);
      return isFramework ? null : refuseUnknownSignal(daemon, daemon.slotAt(address));
    },
    refuseUnseen: (slot) => refuseUnseenChildren(daemon, slot),
    addSlots(service) {
      const count = daemon.slots.filter(({ group }) => group === service).length;
      const advice = "raise numprocs in Supervisord's config and run supervisorctl update";
      return { refusal: `${service} has only ${plural(count, 'slot')}; ${advice}` };
    },
    prepare: () => daemon.checkSettings(),
    limitMsOf(slot) {
      const { stopWaitSec = 0, startSec = 0 } = daemon.programOf(slot) ?? {};
      return Math.max(stopWaitSec, 2 * startSec) * 1000;
    },
    // It has stayed for longer than its config allows a drain. No known framework does so.
    mayHaveMissed(sent) {
      const { command, stopWaitSec = 0 } = daemon.programOf(sent) ?? {};
      return sent.wasStarting && !command?.profile?.drain && Date.now() - sent.at > stopWaitSec * 1000;
    },
    whyDown: async (address, abort) => (await daemon.look(address, abort)).error,
  };
  return keeper;
}
