import { getOrAdd } from '../../../collections.ts';
import { SourceError } from '../../../errors.ts';
import type { Machine } from '../../../model/machine.ts';
import type { ProcessTable } from '../../../model/process.ts';
import { asAmount, asName } from '../../../text/wire.ts';
import { withDeadline } from '../../../time.ts';
import { RemoteClock } from '../../kit/remote-clock.ts';
import type { SentSignal, SentSignals } from '../../kit/slots/sent-signals.ts';
import { type Command, readCommand } from '../../profiles/command.ts';
import { type Call, type Client, Fault, unwrap } from './client.ts';
import { type Program, parsePrograms, programNames } from './programs.ts';
import { parseSlot, parseSlots, type Slot } from './slots.ts';

export type DaemonOptions = {
  readonly machine: Machine;
  /** Its URL, without credentials. */
  readonly label: string;
  /** The user's name for its machine. */
  readonly host: string | undefined;
  /** The user's word on the stop signal, for where the daemon does not tell it. */
  readonly stopSignal: number | undefined;
  /** The first look may leave the programs' settings out, which take the daemon several times as long as the list. */
  readonly defersSettings: boolean;
  readonly sentSignals: SentSignals;
};

const callDeadlineMs = 10_000;
const logTailBytes = 32_768;
const readLogEnd: Call = ['readLog', -1024, 0];
const list: readonly Call[] = [['getPID'], ['getAllProcessInfo']];
const listWithLog: readonly Call[] = [...list, ['getSupervisorVersion'], readLogEnd];
/** Up to this many, listing them is about as cheap as asking whether that is needed. */
const manySlots = 30;
const trustMsPerSlot = 20;
/** Start times are rounded, and a fork takes a moment. */
const slackMs = 3000;

/** One running Supervisord, as last seen over one connection. */
export class Daemon {
  pid = 0;
  version: string | null = null;
  /** Its pids and files are those of `options.machine`. */
  local = false;
  /** A new array whenever something in it may have changed. */
  slots: readonly Slot[] = [];
  /** Its workers' processes when one last started or ended. Null unless it is local. */
  table: ProcessTable | null = null;
  /** False while the programs' settings have been put off. */
  hasSettings = true;

  #slotAt = new Map<string, Slot>();
  #programs = new Map<string, Program>();
  #programNames = new Map<string, string>();
  /** As the processes show them, for the slots whose settings are not known. */
  #commands = new Map<string, Command>();
  /** Why the settings that it tells of a group may not be those in force. */
  #doubt: (group: string) => string | null = () => null;
  #reading: Promise<void> | undefined;
  readonly #clock = new RemoteClock();
  /** The end of the daemon's log when the slots were listed, where that may stand in for a new list. */
  #logEnd: string | null = null;
  #listedAt = 0;

  constructor(
    readonly client: Client,
    readonly options: DaemonOptions,
  ) {}

  /** The same over its socket and its port, if it is local. */
  get id(): string {
    const { label, host = '', machine } = this.options;
    return this.local ? `${machine.host} ${this.pid}` : `${label} ${host}${machine.isLocal ? '' : ` ${machine.host}`}`;
  }

  /** Gives whether any process has started or ended since the last time. */
  async refresh(): Promise<boolean> {
    await this.needSettings();
    if (await this.#isUnchanged()) return false;
    const isFirst = this.pid === 0;
    const slots = await this.#list();
    if (!slots) return false;
    const changed = slots.filter((slot) => {
      const before = this.#slotAt.get(slot.address);
      return before?.start !== slot.start || before.pid !== slot.pid;
    });
    // A slot that has never stopped may be new, from `supervisorctl update`.
    const mayBeNew = changed.some((slot) => slot.stop === 0 || !this.#slotAt.has(slot.address));
    if (changed.length > 0) await this.#lookAtProcesses(slots);
    this.#setSlots(slots);
    const isPlain = (slot: Slot): boolean => this.commandOf(slot)?.profile === null && slot.state === 'RUNNING';
    if (isFirst && this.options.defersSettings && slots.every(isPlain)) this.hasSettings = false;
    else if (mayBeNew) await this.#readPrograms();
    return changed.length > 0;
  }

  async needSettings(): Promise<void> {
    // An action on many workers asks once for each.
    if (!this.hasSettings) this.#reading ??= this.#readPrograms();
    await this.#reading;
  }

  /**
   * After `supervisorctl reread` the daemon tells the settings in its files, though they are not in force. Only
   * another reread says which groups differ. It starts and stops nothing.
   */
  async checkSettings(): Promise<void> {
    const [reply] = await this.client.batch([['reloadConfig']]);
    const [, changed, removed] = Array.isArray(reply) && Array.isArray(reply[0]) ? reply[0] : [];
    const edited = [changed, removed].flat();
    this.#doubt = (group) => {
      if (reply instanceof Fault) return 'its config files have an error, which supervisorctl reread shows';
      return edited.includes(group) ? 'its config has been edited, and supervisorctl update has not been run' : null;
    };
    await this.#readPrograms();
  }

  /** Null when `programOf` can be trusted. */
  whySettingsUnknown(slot: Slot): string | null {
    const untold = 'Supervisord tells no settings, as in old versions or when a …_maxbytes is 2GB or more';
    return this.#doubt(slot.group) ?? (this.programOf(slot) ? null : untold);
  }

  slotAt(address: string): Slot | undefined {
    return this.#slotAt.get(address);
  }

  programOf({ address }: Pick<Slot, 'address'>): Program | undefined {
    return this.#programs.get(address);
  }

  commandOf(slot: Slot): Command | undefined {
    return this.programOf(slot)?.command ?? this.#commands.get(slot.address);
  }

  programNameOf(slot: Slot): string {
    return this.#programNames.get(slot.address) ?? slot.name;
  }

  /** The slots of its program, itself among them. */
  siblingsOf(slot: Slot): Slot[] {
    const name = this.programNameOf(slot);
    return this.slots.filter((other) => other.group === slot.group && this.programNameOf(other) === name);
  }

  /** Milliseconds on the daemon's clock, on ours. */
  toOurClock(ms: number): number {
    return this.local ? this.options.machine.clock.toLocal(ms) : this.#clock.toLocal(ms);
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
  async ask(calls: readonly Call[], signal: AbortSignal | undefined, ...harmless: number[]): Promise<unknown[]> {
    const { client } = this;
    const received = (): number => client.bytesReceived;
    const results = await withDeadline(callDeadlineMs, () => client.batch(calls), signal, received);
    return results.map((result) => unwrap(result, ...harmless));
  }

  async look(address: string, signal: AbortSignal | undefined): Promise<Slot> {
    return parseSlot((await this.ask([['getProcessInfo', address]], signal))[0]);
  }

  signalSentTo(run: Pick<Slot, 'address' | 'pid' | 'start'>): SentSignal | undefined {
    return this.options.sentSignals.to(this.id, run);
  }

  /** Oldest first. */
  sentSignals(): SentSignal[] {
    return this.options.sentSignals.of(this.id);
  }

  /** A loopback port may lead to a container or a tunnel, whose pids mean nothing here. */
  async #lookAtProcesses(slots: readonly Slot[]): Promise<void> {
    const { machine, host = machine.host } = this.options;
    if (!this.client.mayBeLocal || host !== machine.host || machine.whyNoShell !== null) return;
    const table = await machine.processes([this.pid, ...slots.flatMap(({ pid }) => pid ?? [])]);
    const running = slots.filter((slot) => slot.state === 'RUNNING');
    const isChild = (slot: Slot): boolean => {
      const stat = table.stat(slot.pid ?? 0);
      return (
        stat?.parent === this.pid &&
        Math.abs(table.startedAt(stat) - machine.clock.toLocal(slot.start * 1000)) < slackMs
      );
    };
    this.local ||= running.length > 0 ? running.some(isChild) : table.command(this.pid).includes('supervisord');
    this.table = this.local ? table : null;
  }

  #setSlots(slots: readonly Slot[]): void {
    this.slots = slots;
    this.#slotAt = new Map(slots.map((slot) => [slot.address, slot]));
    this.#programNames = programNames(slots, this.#programs);
    const byLine = new Map<string, Command>();
    for (const slot of this.local ? slots : []) {
      const line = slot.state === 'RUNNING' && !this.programOf(slot) ? this.table?.command(slot.pid ?? 0) : '';
      if (!line) continue;
      this.#commands.set(
        slot.address,
        getOrAdd(byLine, line, () => readCommand(line)),
      );
    }
  }

  /** Null when nothing has changed. */
  async #list(): Promise<Slot[] | null> {
    const askedAt = Date.now();
    const results = await this.client.poll(this.pid === 0 || this.slots.length > manySlots ? listWithLog : list);
    this.#listedAt = performance.now();
    if (!results) return null;
    const [answer, infos, version, logEnd] = results;
    const pid = asAmount(unwrap(answer)) ?? 0;
    const slots = parseSlots(unwrap(infos));
    if (this.pid !== 0 && pid !== this.pid) throw new SourceError('Supervisord was restarted');
    this.pid = pid;
    this.version ??= asName(version);
    if (slots[0]) this.#clock.observe(slots[0].now * 1000, { askedAt, resolutionMs: 1000 });
    const logsStarts = typeof logEnd === 'string' && / INFO (?:spawned|success): /.test(logEnd);
    this.#logEnd = logsStarts && slots.length > manySlots ? logEnd : null;
    return slots;
  }

  /** Supervisord lists many processes slowly, in its only thread. It logs each start and exit, which is cheap to see. */
  async #isUnchanged(): Promise<boolean> {
    const trustMs = Math.max(5000, this.slots.length * trustMsPerSlot);
    if (this.#logEnd === null || performance.now() - this.#listedAt > trustMs) return false;
    const [logEnd] = await this.client.batch([readLogEnd]);
    return logEnd === this.#logEnd;
  }

  async #readPrograms(): Promise<void> {
    // By itself, because a number over 2 GiB in it fails the whole request.
    const [configs] = await this.client.batch([['getAllConfigInfo']]).catch((error) => {
      if (error instanceof Fault) return [];
      throw error;
    });
    this.#programs = parsePrograms(configs);
    this.hasSettings = true;
    this.#setSlots([...this.slots]);
  }
}
