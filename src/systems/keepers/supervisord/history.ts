import { groupBy } from '../../../collections.ts';
import type { ServiceObservation, WorkerExit } from '../../../model/observation.ts';
import { isRefusal } from '../../../model/write.ts';
import { isShell, signalName } from '../../../process/signals.ts';
import { classifyExit } from '../../../process/stop/exit.ts';
import type { StopPlan } from '../../../process/stop/plan.ts';
import { isWrapper } from '../../../process/stop/wrappers.ts';
import { formatDuration } from '../../../text/format.ts';
import { type Run, runId, runIn } from '../../kit/slots/run.ts';
import { type SentSignal, wasOnlyWrapper } from '../../kit/slots/sent-signals.ts';
import type { SlotKeeper } from '../../kit/slots/slot.ts';
import { planStops } from '../../kit/slots/stop-judge.ts';
import { stopSignalOf } from '../../kit/stop-assessment.ts';
import type { Daemon } from './daemon.ts';
import { type Exit, parseExits } from './daemon-log.ts';
import type { JobCounts } from './job-counts.ts';
import { configuredSignal } from './keeper.ts';
import type { Slot } from './slots.ts';

/** Times are on the daemon's clock. */
type Past = {
  last: Slot;
  /** New processes since watching began. */
  restarts: number;
  /** How its worker is wrapped, where that has been seen. */
  plan?: StopPlan;
  exits: readonly WorkerExit[];
  crashes: readonly { readonly at: number; readonly reason: string }[];
};

const keptPerSlot = 20;
const memoryMs = 3_600_000;
/** Where the cause of an exit is unknown, only a life this short counts as a crash. */
const shortLifeSec = 30;

function isByStopSignal(daemon: Daemon, { slot, cause }: Exit): boolean {
  const signal = stopSignalOf(daemon.commandOf(slot), configuredSignal(daemon, slot));
  return cause === `terminated by SIG${signalName(signal)}` || cause === `exit status ${128 + signal}`;
}

/** Without the daemon's log, only a slot that is still empty shows how its process ended. */
function exitShownBy(slot: Slot): Exit[] {
  if (slot.pid !== null || slot.stop === 0) return [];
  const status = slot.exitStatus < 0 ? 'ended by a signal' : `exit status ${slot.exitStatus}`;
  const cause = slot.state === 'EXITED' || slot.error === null ? status : slot.error;
  return [
    {
      slot,
      at: slot.stop * 1000,
      run: null,
      cause,
      expected: slot.state === 'EXITED' && slot.error === null,
      stopped: slot.state === 'STOPPED',
    },
  ];
}

function mayBeWrapped({ table }: Daemon, { pid }: Pick<Slot, 'pid'>): boolean {
  const command = (pid !== null && table?.command(pid)) || '';
  return isShell(command.replace(/ .*/s, '')) || isWrapper(command);
}

function classify({ cause, expected }: Exit, plan: StopPlan | undefined): WorkerExit['how'] {
  const code = /^exit status (\d+)$/.exec(cause)?.[1];
  if (code === undefined) return /^(?:terminated|ended) by /.test(cause) ? 'signal' : 'error';
  const { how } = classifyExit({ code: Number(code), signal: null }, plan);
  return how === 'error' && expected ? 'clean' : how;
}

function addCrash(past: Past, at: number, reason: string): void {
  past.crashes = [...past.crashes, { at, reason }].slice(-keptPerSlot);
}

/** `seen` is the run that the exit ended, if a poll has seen that one. */
function addExit(daemon: Daemon, counts: JobCounts, past: Past, exit: Exit, seen: Run | undefined): void {
  const { slot, at, cause } = exit;
  const run = seen ?? exit.run;
  const isIt = (sent: SentSignal): boolean =>
    run ? sent.pid === run.pid : Math.abs(daemon.toOurClock(at) - sent.at) < 60_000;
  const sent = daemon.sentSignals().findLast((note) => note.address === slot.address && isIt(note));
  const asked = exit.stopped || sent !== undefined || undefined;
  const how = wasOnlyWrapper(sent, daemon.commandOf(slot)) ? 'unknown' : classify(exit, past.plan);
  const workerId = runId(run ?? { address: slot.address, pid: null, start: at });
  const heldJobs = seen && counts.heldAtExit(slot, how);
  past.exits = [...past.exits, { workerId, at, how, reason: cause, asked, heldJobs }].slice(-keptPerSlot);
  if (!exit.expected && !asked && !isByStopSignal(daemon, exit)) addCrash(past, at, cause);
}

/** Without the daemon's log, the cause is lost as soon as the next process starts. */
function addUnloggedExit(daemon: Daemon, past: Past, run: Run, { stop }: Slot): void {
  const asked = past.last.state === 'STOPPING' || daemon.signalSentTo(run) !== undefined || undefined;
  const [at, lifeSec] = [stop * 1000, stop - run.start];
  const reason = `ended after ${formatDuration(lifeSec * 1000)}, cause unknown`;
  past.exits = [...past.exits, { workerId: runId(run), at, how: 'unknown', reason, asked } as const].slice(
    -keptPerSlot,
  );
  if (!asked && lifeSec < shortLifeSec) addCrash(past, at, reason);
}

/** The restarts and exits of each slot. It outlives connections. */
export class SlotHistory {
  #pasts = new Map<string, Past>();

  /** Call it whenever a process has started or ended, once its last output has been counted. */
  async update(daemon: Daemon, keeper: SlotKeeper, counts: JobCounts): Promise<void> {
    const logged = parseExits(await daemon.readLog(), daemon.slots);
    // Death by the stop signal is no crash.
    if (logged?.some(({ expected, stopped }) => !expected && !stopped)) await daemon.needSettings();
    const exits = groupBy(logged ?? daemon.slots.flatMap(exitShownBy), ({ slot }) => slot);
    const earlier = this.#pasts;
    const unplanned = keeper.slots.filter((slot) => !earlier.get(slot.address)?.plan && mayBeWrapped(daemon, slot));
    const plans = await planStops(keeper, unplanned);
    this.#pasts = new Map();
    for (const slot of daemon.slots) {
      const past = earlier.get(slot.address) ?? { last: slot, restarts: 0, exits: [], crashes: [] };
      const plan = plans.get(slot.address);
      if (plan && !isRefusal(plan) && plan.wrapped) past.plan = plan;
      const { last } = past;
      const hasChanged = runId(last) !== runId(slot);
      if (hasChanged && last.start !== 0 && (slot.pid !== null || slot.start !== last.start)) past.restarts++;
      const left = hasChanged ? runIn(last) : null;
      const news = (exits.get(slot) ?? []).filter(({ at }) => at > (past.exits.at(-1)?.at ?? 0));
      const own = left && news.find(({ at, run }) => at >= left.start * 1000 && (run?.pid ?? left.pid) === left.pid);
      for (const exit of news) addExit(daemon, counts, past, exit, left && exit === own ? left : undefined);
      if (!logged && left && slot.pid !== null) addUnloggedExit(daemon, past, left, slot);
      past.last = slot;
      this.#pasts.set(slot.address, past);
    }
  }

  restarts(slot: Slot): number {
    return this.#pasts.get(slot.address)?.restarts ?? 0;
  }

  /** How its last process ended, where that is known. */
  lastExit(slot: Slot): string | null {
    const exit = this.#pasts.get(slot.address)?.exits.at(-1);
    return exit && Math.abs(exit.at - slot.stop * 1000) < 2000 ? exit.reason : null;
  }

  ofService(daemon: Daemon, slots: readonly Slot[]): Pick<ServiceObservation, 'crashes' | 'exits'> {
    const pasts = slots.flatMap((slot) => this.#pasts.get(slot.address) ?? []);
    const recent = <T extends { readonly at: number }>(events: readonly T[]): T[] =>
      events
        .map((event) => ({ ...event, at: daemon.toOurClock(event.at) }))
        .filter(({ at }) => at > Date.now() - memoryMs)
        .sort((a, b) => a.at - b.at);
    return {
      crashes: recent(pasts.flatMap(({ crashes }) => crashes)),
      exits: recent(pasts.flatMap(({ exits }) => exits)),
    };
  }
}
