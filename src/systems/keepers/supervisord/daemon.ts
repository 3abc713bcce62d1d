import { getOrAdd } from '../../../collections.ts';
import { SourceError } from '../../../errors.ts';
import { asAmount, asName } from '../../../text/wire.ts';
import { withDeadline } from '../../../time.ts';
import { type Call, type Client, Fault, unwrap } from './client.ts';
import { type Command, readCommand } from './command.ts';
import { LocalProcesses } from './local-processes.ts';
import type { Departure, SignalBook } from './signal-book.ts';
import { type Program, parsePrograms, parseSlot, parseSlots, runId, type Slot } from './slots.ts';

/** A run that was asked to leave, whose own process has gone while these children of it work on. */
export type Remains = { readonly departure: Departure; readonly pids: readonly number[] };

const callDeadlineMs = 10_000;
const logTailBytes = 32_768;
const readLogEnd: Call = ['readLog', -1024, 0];
const list: readonly Call[] = [['getPID'], ['getAllProcessInfo']];
const listWithLog: readonly Call[] = [...list, ['getSupervisorVersion'], readLogEnd];
/** Up to this many, listing them is about as cheap as asking whether that is needed. */
const manySlots = 30;
const trustMsPerSlot = 20;

/** One running Supervisord, as last seen over one connection. */
export class Daemon {
  pid = 0;
  version: string | null = null;
  /** Its pids and files are this machine's. */
  local = false;
  /** A new array whenever something in it may have changed. */
  slots: readonly Slot[] = [];
  /** Made anew with each refresh. */
  processes: LocalProcesses = new LocalProcesses();

  #slotAt = new Map<string, Slot>();
  #programs = new Map<string, Program>();
  /** By address, as the processes themselves show them. Set only while the settings have been put off. */
  #commands: Map<string, Command> | null = null;
  #reading: Promise<void> | undefined;
  #clockOffsetMs = 0;
  /** The end of the daemon's log when the slots were listed, where that may stand in for a new list. */
  #logEnd: string | null = null;
  #listedAt = 0;
  readonly #fullyGone = new WeakSet<Departure>();

  /** With `isBrief`, the first look leaves out the programs' settings where it can do without them. */
  constructor(
    readonly client: Client,
    readonly book: SignalBook,
    private readonly mayBeLocal: boolean,
    private readonly isBrief: boolean,
  ) {}

  /** False while the programs' settings have been put off. Nothing may be done to a slot then. */
  get hasSettings(): boolean {
    return this.#commands === null;
  }

  /** Gives whether any process has started or ended since the last time. */
  async refresh(): Promise<boolean> {
    this.processes = new LocalProcesses();
    await this.needSettings();
    if (await this.#isUnchanged()) return false;
    const isFirst = this.pid === 0;
    const slots = await this.#list();
    if (!slots) return false;
    this.#setClock(slots[0]);
    const changed = slots.filter((slot) => {
      const before = this.#slotAt.get(slot.address);
      return before?.start !== slot.start || before.pid !== slot.pid;
    });
    if (!this.local && changed.length > 0 && this.mayBeLocal && this.client.mayBeLocal) {
      this.local = this.processes.runsDaemon(this.pid, slots);
    }
    if (isFirst && this.isBrief && this.local) this.#commands = this.#plainCommands(slots);
    // A slot that has never stopped may be new, from `supervisorctl update`.
    if (this.hasSettings && changed.some((slot) => slot.stop === 0 || !this.#slotAt.has(slot.address)))
      await this.#readPrograms();
    this.slots = slots;
    this.#slotAt = new Map(slots.map((slot) => [slot.address, slot]));
    return changed.length > 0;
  }

  async needSettings(): Promise<void> {
    if (this.hasSettings) return;
    // An action on many workers asks once for each.
    this.#reading ??= this.#readPrograms();
    await this.#reading;
    this.#commands = null;
  }

  commandOf(slot: Slot): Command | undefined {
    return this.#commands?.get(slot.address) ?? this.programOf(slot)?.command;
  }

  slotAt(address: string): Slot | undefined {
    return this.#slotAt.get(address);
  }

  programOf({ address }: Pick<Slot, 'address'>): Program | undefined {
    return this.#programs.get(address);
  }

  /** Milliseconds on the daemon's clock, on ours. */
  toOurClock(ms: number): number {
    return this.local ? ms : ms + this.#clockOffsetMs;
  }

  /** The end of its own log. Empty when it keeps none. */
  async readLog(): Promise<string> {
    // A read that begins inside a character fails, and the next byte may not.
    for (let skip = 0; skip < 4; skip++) {
      const [text] = await this.client.batch([['readLog', skip - logTailBytes, 0]]);
      if (typeof text === 'string') return text;
      if (!(text instanceof Fault && text.message.includes('position 0'))) break;
    }
    return '';
  }

  /** For actions, which have no deadline around each call. Faults other than the `harmless` ones are thrown. */
  async ask(calls: readonly Call[], signal: AbortSignal, ...harmless: number[]): Promise<unknown[]> {
    const results = await withDeadline(callDeadlineMs, () => this.client.batch(calls), signal);
    return results.map((result) => unwrap(result, ...harmless));
  }

  async look(address: string, signal: AbortSignal): Promise<Slot> {
    return parseSlot((await this.ask([['getProcessInfo', address]], signal))[0]);
  }

  departureOf(run: Pick<Slot, 'address' | 'pid' | 'start'>): Departure | undefined {
    return this.book.read().get(runId(run));
  }

  /** By the slot's address. */
  remains(): Map<string, Remains> {
    const found = new Map<string, Remains>();
    for (const departure of this.local ? this.book.read().values() : []) {
      const slot = departure.daemon === this.pid ? this.slotAt(departure.address) : undefined;
      if (!slot || slot.pid === departure.pid || slot.start < departure.start || this.#fullyGone.has(departure))
        continue;
      const pids = this.processes.leftovers(departure).map(({ pid }) => pid);
      if (pids.length === 0) this.#fullyGone.add(departure);
      else if (!found.has(slot.address)) found.set(slot.address, { departure, pids });
    }
    return found;
  }

  /** Null when nothing has changed. */
  async #list(): Promise<Slot[] | null> {
    const results = await this.client.poll(this.pid === 0 || this.slots.length > manySlots ? listWithLog : list);
    this.#listedAt = performance.now();
    if (!results) return null;
    const [answer, infos, version, logEnd] = results;
    const pid = asAmount(unwrap(answer)) ?? 0;
    const slots = parseSlots(unwrap(infos));
    if (this.pid !== 0 && pid !== this.pid) throw new SourceError('Supervisord was restarted');
    this.pid = pid;
    this.version ??= asName(version);
    const logsStarts = typeof logEnd === 'string' && / INFO (?:spawned|success): /.test(logEnd);
    this.#logEnd = logsStarts && slots.length > manySlots ? logEnd : null;
    return slots;
  }

  /**
   * The settings take the daemon several times as long as the list. Of a running process they would show only its
   * command, unless it is Laravel's. Null when that is not so for all.
   */
  #plainCommands(slots: readonly Slot[]): Map<string, Command> | null {
    const byLine = new Map<string, Command>();
    const commands = new Map<string, Command>();
    for (const { address, state, pid } of slots) {
      const line = state === 'RUNNING' && pid !== null ? this.processes.command(pid) : '';
      const command = getOrAdd(byLine, line, () => readCommand(line));
      if (line === '' || command.laravel) return null;
      commands.set(address, command);
    }
    return commands;
  }

  /** Supervisord lists many processes slowly, in its only thread. It logs each start and exit, which is cheap to see. */
  async #isUnchanged(): Promise<boolean> {
    const trustMs = Math.max(5000, this.slots.length * trustMsPerSlot);
    if (this.#logEnd === null || performance.now() - this.#listedAt > trustMs) return false;
    const [logEnd] = await this.client.batch([readLogEnd]);
    return logEnd === this.#logEnd;
  }

  /** Its clock reads in whole seconds, so the offset is changed only when it is plainly wrong. */
  #setClock(slot: Slot | undefined): void {
    const offsetMs = slot ? Date.now() - (slot.now * 1000 + 500) : this.#clockOffsetMs;
    if (Math.abs(offsetMs - this.#clockOffsetMs) > 2000) this.#clockOffsetMs = offsetMs;
  }

  async #readPrograms(): Promise<void> {
    try {
      // By itself, because some versions fail the whole request over it.
      const [configs] = await this.client.batch([['getAllConfigInfo']]);
      this.#programs = new Map([...this.#programs, ...parsePrograms(configs)]);
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
    }
  }
}
