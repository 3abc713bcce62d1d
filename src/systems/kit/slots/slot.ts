import type { Machine } from '../../../model/machine.ts';
import type { PlannedWrite, Refusal } from '../../../model/write.ts';
import type { StopPlan } from '../../../process/stop/plan.ts';
import type { Command } from '../../profiles/command.ts';
import type { Run } from './run.ts';
import type { SentSignal, SentSignals } from './sent-signals.ts';

/** A place for one worker, which outlives the processes that run in it. */
export type Slot = {
  /** Unique in its keeper: for calls, not for showing. */
  readonly address: string;
  /** As the keeper's own tool shows it. */
  readonly label: string;
  readonly service: string;
  /** Where a service runs several programs: which. */
  readonly program?: string;
  readonly pid: number | null;
  /** When its last process began, in any unit. With the address and the pid, it names a run. */
  readonly start: number;
  /** The same on our clock. Null while it has no process. */
  readonly startedAt: number | null;
  /** `stopping`: the keeper itself has signalled it. `waiting`: it is empty, and the keeper may fill it. */
  readonly phase: 'starting' | 'running' | 'stopping' | 'waiting' | 'down';
  readonly command: Command | undefined;
  /** Its command line shows a shell or another wrapper. */
  readonly mayBeWrapped?: boolean;
  /** What the keeper would send. */
  readonly stopSignal: number;
};

export type ProcessAccess = Pick<Machine, 'processes' | 'signal'>;
export type Progress = (note: string) => void;

/** A keeper of slots, as last seen over one connection. With this, `slotControls` gives all its controls. */
export type SlotKeeper = {
  /** For people: "pm2". */
  readonly name: string;
  /** Tells it from other keepers, and is the same for every hivetop that watches it. */
  readonly id: string;
  readonly sentSignals: SentSignals;
  readonly slots: readonly Slot[];
  /** It stops reading a slot's output once its own process has gone, though a child may still print. */
  readonly closesOutput?: boolean;
  slotAt(address: string): Slot | undefined;
  /** Where the slot's pid can be looked up. Null if nowhere: only the keeper can then signal it. */
  machineOf(address: string): ProcessAccess | null;
  /** Asks the keeper afresh. Undefined if the slot is no more. */
  lookAt(address: string, abort: AbortSignal | undefined): Promise<Pick<Slot, 'pid' | 'start' | 'phase'> | undefined>;
  /** Has the keeper signal the slot's own process, with no timer. Called just after `lookAt` has shown the run. */
  signalSlot(run: Run, signal: number, abort: AbortSignal | undefined): Promise<void>;
  /** Does nothing when the keeper has started a process already. */
  requestStart(address: string, abort: AbortSignal): Promise<void>;
  /** Drains `run`, with a RunStop, and resolves once the slot stays empty. */
  stopSlot(slot: Slot, run: Run | null, abort: AbortSignal, progress: Progress): Promise<void>;
  /** For the preview: what else `stopSlot` does, and how long that lasts. Or why it cannot be done safely. */
  describeStop(slot: Slot): readonly string[] | Refusal;
  /** Why its worker cannot be signalled safely. `plan` is null where its processes cannot be seen. */
  refuseSignal(slot: Slot, plan: StopPlan | null): Refusal | null;
  /** Why a signal may not reach all its processes, when those cannot be seen. */
  refuseUnseen(slot: Slot): Refusal | null;
  /** Gives a service more slots than it has, and starts them. */
  addSlots(service: string, count: number): PlannedWrite | Refusal;
  /** Why nothing at all may be done to the slot. */
  refuseAny?(slot: Slot): Refusal | null;
  /** Reads what only a write needs. */
  prepare?(abort: AbortSignal): Promise<void>;
  /** Makes sure that the keeper's own timer does not start when the run gets its signal. */
  beforeSignal?(run: Run, abort: AbortSignal): Promise<void>;
  /** For the preview of a restart: what `beforeSignal` does, and the like. */
  warningsFor?(slot: Slot, plan: StopPlan | null): readonly string[];
  /** How long the keeper's config allows for a stop or a start. */
  limitMsOf?(slot: Slot): number;
  /** The worker was booting when it was signalled, and is due a second signal. */
  mayHaveMissed?(sent: SentSignal): boolean;
  /** The keeper's words on why the slot is not running. */
  whyDown?(address: string, abort: AbortSignal): Promise<string | null | undefined>;
};
