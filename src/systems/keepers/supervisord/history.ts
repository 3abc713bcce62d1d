import { getOrAdd } from '../../../collections.ts';
import type { ServiceObservation } from '../../../model/observation.ts';
import { formatDuration } from '../../../text/format.ts';
import type { Daemon } from './daemon.ts';
import { type Exit, parseExits } from './exits.ts';
import { signalName } from './local-processes.ts';
import { stopSignalOf } from './retire.ts';
import type { Slot } from './slots.ts';

type Crash = NonNullable<ServiceObservation['crashes']>[number];

type Past = {
  last: Slot;
  /** New processes since watching began. */
  restarts: number;
  lastExit: Pick<Exit, 'at' | 'cause'> | null;
  /** By when they happened, on the daemon's clock. */
  readonly crashes: Map<number, string>;
};

const keptCrashes = 20;
const crashMemoryMs = 3_600_000;
/** Where the cause of an exit is unknown, only a life this short counts as a crash. */
const shortLifeSec = 30;

/** The exit is put down to the stop signal, or to our own doing. */
function wasAskedFor(daemon: Daemon, { slot, at, pid, cause }: Exit): boolean {
  const signal = stopSignalOf(daemon, slot);
  if (cause === `terminated by SIG${signalName(signal)}` || cause === `exit status ${128 + signal}`) return true;
  const isIt = (asked: number, askedPid: number): boolean =>
    pid === null ? Math.abs(daemon.toOurClock(at) - asked) < 60_000 : pid === askedPid;
  return [...daemon.book.read().values()].some(
    (departure) => departure.address === slot.address && isIt(departure.at, departure.pid),
  );
}

/** The restarts and crashes of each slot. It outlives connections. */
export class SlotHistory {
  #pasts = new Map<string, Past>();

  /** Call it whenever a process has started or ended. */
  async update(daemon: Daemon): Promise<void> {
    const exits = parseExits(await daemon.readLog(), daemon.slots);
    // Death by the stop signal is no crash.
    if (exits?.some(({ expected }) => !expected)) await daemon.needSettings();
    const pasts = new Map<string, Past>();
    for (const slot of daemon.slots) {
      const past = getOrAdd(this.#pasts, slot.address, () => ({
        last: slot,
        restarts: 0,
        lastExit: null,
        crashes: new Map(),
      }));
      const { last } = past;
      if (last.start !== 0 && (slot.start !== last.start || (slot.pid !== null && slot.pid !== last.pid)))
        past.restarts++;
      if (!exits && slot.stop !== 0 && (slot.stop !== last.stop || slot === last)) this.#guessCrash(daemon, past, slot);
      past.last = slot;
      pasts.set(slot.address, past);
    }
    this.#pasts = pasts;
    for (const exit of exits ?? []) {
      const past = pasts.get(exit.slot.address) as Past;
      const isNew = exit.at > (past.lastExit?.at ?? 0);
      if (isNew) past.lastExit = exit;
      if (isNew && !exit.expected && !wasAskedFor(daemon, exit)) this.#addCrash(past, exit.at, exit.cause);
    }
  }

  restarts(slot: Slot): number {
    return this.#pasts.get(slot.address)?.restarts ?? 0;
  }

  /** How its last process ended, if the daemon's log says. */
  lastExit(slot: Slot): string | null {
    const exit = this.#pasts.get(slot.address)?.lastExit;
    return exit && Math.abs(exit.at - slot.stop * 1000) < 2000 ? exit.cause : null;
  }

  crashes(daemon: Daemon, slots: readonly Slot[]): Crash[] {
    return slots
      .flatMap((slot) => [...(this.#pasts.get(slot.address)?.crashes ?? [])])
      .map(([at, reason]) => ({ at: daemon.toOurClock(at), reason }))
      .filter(({ at }) => at > Date.now() - crashMemoryMs)
      .sort((a, b) => a.at - b.at);
  }

  /** Without the daemon's log, the cause is lost as soon as the next process starts. */
  #guessCrash(daemon: Daemon, past: Past, slot: Slot): void {
    const { last } = past;
    if (slot.state === 'STOPPED' || last.state === 'STOPPING' || daemon.departureOf(last)) return;
    const lifeSec = slot.stop - last.start;
    const wasBrief = last.pid !== null && slot.pid !== null && slot.pid !== last.pid && lifeSec < shortLifeSec;
    const reason = slot.error ?? (wasBrief ? `ended after ${formatDuration(lifeSec * 1000)}, cause unknown` : null);
    if (reason) this.#addCrash(past, slot.stop * 1000, reason);
  }

  #addCrash({ crashes }: Past, at: number, reason: string): void {
    crashes.set(at, reason);
    for (const oldest of [...crashes.keys()].slice(0, -keptCrashes)) crashes.delete(oldest);
  }
}
