import { SourceError } from '../../errors.ts';
import { asAmount, asName } from '../../text/wire.ts';
import { withDeadline } from '../../time.ts';
import { type Call, type Client, Fault, unwrap } from './client.ts';
import { LocalProcesses } from './local-processes.ts';
import type { Departure, SignalBook } from './signal-book.ts';
import { type Program, parsePrograms, parseSlot, parseSlots, runId, type Slot } from './slots.ts';

/** A run that was asked to leave, whose own process has gone while these children of it work on. */
export type Remains = { readonly departure: Departure; readonly pids: readonly number[] };

const callDeadlineMs = 10_000;
const logTailBytes = 32_768;
const readLogEnd: Call = ['readLog', -1024, 0];
/** Up to this many, listing them is about as cheap as asking whether that is needed. */
const manySlots = 30;
const trustMsPerSlot = 20;

/** One running Supervisord, as last seen over one connection. */
export class Daemon {
  pid = 0;
  version: string | null = null;
  /** Its pids and files are this machine's. */
  local = false;
  slots: readonly Slot[] = [];
  /** Made anew with each refresh. */
  processes: LocalProcesses = new LocalProcesses();

  #slotAt = new Map<string, Slot>();
  #programs = new Map<string, Program>();
  #clockOffsetMs = 0;
  /** The end of the daemon's log when the slots were listed, and how long that may stand in for a new list. */
  #listed: { readonly logEnd: string; readonly until: number } | null = null;
  readonly #fullyGone = new WeakSet<Departure>();

  constructor(
    readonly client: Client,
    readonly book: SignalBook,
    private readonly mayBeLocal: boolean,
  ) {}

  /** Gives whether any process has started or ended since the last time. */
  async refresh(): Promise<boolean> {
    this.processes = new LocalProcesses();
    if (await this.#isUnchanged()) return false;
    const [logEnd, ...results] = await this.client.batch([
      readLogEnd,
      ['getPID'],
      ['getSupervisorVersion'],
      ['getAllProcessInfo'],
    ]);
    const [pid, version, infos] = results.map((result) => unwrap(result));
    const slots = parseSlots(infos);
    const logsStarts = typeof logEnd === 'string' && / INFO (?:spawned|success): /.test(logEnd);
    this.#listed =
      logsStarts && slots.length > manySlots
        ? { logEnd, until: performance.now() + Math.max(5000, slots.length * trustMsPerSlot) }
        : null;
    const isFirst = this.pid === 0;
    if (!isFirst && pid !== this.pid) throw new SourceError('Supervisord was restarted');
    this.#setClock(slots[0]);
    const changed = slots.filter((slot) => {
      const before = this.#slotAt.get(slot.address);
      return before?.start !== slot.start || before.pid !== slot.pid;
    });
    // A slot that has never stopped may be new, from `supervisorctl update`.
    if (changed.some((slot) => slot.stop === 0 || !this.#slotAt.has(slot.address))) await this.#readPrograms();
    this.pid = asAmount(pid) ?? 0;
    this.version = asName(version);
    this.slots = slots;
    this.#slotAt = new Map(slots.map((slot) => [slot.address, slot]));
    if (!this.local && changed.length > 0 && this.mayBeLocal && this.client.mayBeLocal) {
      this.local = this.processes.runsDaemon(this.pid, slots);
    }
    return changed.length > 0;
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
    const results = await withDeadline(callDeadlineMs, (deadline) => this.client.batch(calls, deadline), signal);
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

  /** Supervisord lists many processes slowly, in its only thread. It logs each start and exit, which is cheap to see. */
  async #isUnchanged(): Promise<boolean> {
    const listed = this.#listed;
    if (!listed || performance.now() > listed.until) return false;
    const [logEnd] = await this.client.batch([readLogEnd]);
    return logEnd === listed.logEnd;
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
