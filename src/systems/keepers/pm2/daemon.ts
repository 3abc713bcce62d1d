import { EventEmitter } from 'node:events';
import { constants } from 'node:os';
import type { Machine } from '../../../model/machine.ts';
import { signalNumber } from '../../../process/signals.ts';
import { cleanName } from '../../../text/clean.ts';
import { asFields, asName } from '../../../text/wire.ts';
import { withDeadline } from '../../../time.ts';
import { type Link, Rejection } from './link.ts';
import { type Pm2Slot, parseSlots } from './slots.ts';

const callDeadlineMs = 10_000;
/** pm2 lists its processes in its only thread, and tells of each change. So an unchanged list is trusted this long. */
const trustMs = 15_000;
/** A fork takes a moment. */
const slackMs = 3000;

/** One running pm2, as last seen over one connection. */
export class Daemon {
  /** A new array whenever they have been listed. */
  slots: readonly Pm2Slot[] = [];
  version: string | null = null;
  /** On its own clock. */
  startedAt = 0;
  /** Emits `change` when pm2 has told of a start, a stop or an exit. */
  readonly events = new EventEmitter();
  #stopSignal: number = constants.signals.SIGINT;
  #slotAt = new Map<string, Pm2Slot>();
  #listedAt = Number.NEGATIVE_INFINITY;
  /** Null until it has had a process to tell by. */
  #isOnMachine: boolean | null = null;

  /** `givenSignal` is the user's word on the stop signal. */
  constructor(
    readonly link: Link,
    readonly machine: Machine,
    readonly givenSignal: number | undefined,
  ) {
    this.events.on('change', () => {
      this.#listedAt = Number.NEGATIVE_INFINITY;
    });
  }

  /** Its pids and files are those of `machine`, and can be read. Not so for a container's socket. */
  get isSeen(): boolean {
    return this.machine.whyNoShell === null && this.#isOnMachine !== false;
  }

  get host(): string {
    return this.isSeen || !this.machine.isLocal ? this.machine.host : cleanName(this.link.home);
  }

  /** Reads what does not change while it runs. The report holds its whole environment, which is dropped here. */
  async greet(): Promise<void> {
    const report = await this.link.call('getReport').catch((error) => {
      if (!(error instanceof Rejection)) throw error;
    });
    const { pm2_version: version, started_at: startedAt, env } = asFields(report) ?? {};
    this.version = asName(version);
    this.startedAt = (typeof startedAt === 'string' ? Date.parse(startedAt) : Number(startedAt)) || 0;
    const configured = signalNumber(asName(asFields(env)?.PM2_KILL_SIGNAL) ?? 'INT');
    this.#stopSignal = this.givenSignal ?? configured ?? this.#stopSignal;
  }

  async refresh(): Promise<void> {
    if (this.isSeen && performance.now() - this.#listedAt < trustMs) return void (await this.link.call('ping'));
    this.#listedAt = performance.now();
    const slots = this.#parse(await this.link.call('getMonitorData'));
    if (this.#isOnMachine !== true && this.machine.whyNoShell === null) await this.#findProcesses(slots);
    this.slots = slots;
    this.#slotAt = new Map(slots.map((slot) => [slot.address, slot]));
  }

  slotAt(address: string): Pm2Slot | undefined {
    return this.#slotAt.get(address);
  }

  /** For actions, which have no deadline around each call. */
  ask(method: string, argument: unknown, abort: AbortSignal | undefined): Promise<unknown> {
    const { link } = this;
    const received = (): number => link.bytesReceived;
    return withDeadline(callDeadlineMs, () => link.call(method, argument), abort, received);
  }

  /** The slot as it is now. Its id may have gone to another app since it was last listed. */
  async look(address: string, abort: AbortSignal | undefined): Promise<Pm2Slot | undefined> {
    const service = this.slotAt(address)?.service;
    const slots = this.#parse(await this.ask('getMonitorData', {}, abort));
    return slots.find((slot) => slot.address === address && slot.service === (service ?? slot.service));
  }

  #parse(list: unknown): Pm2Slot[] {
    return parseSlots(list, { stopSignal: this.#stopSignal, toOurClock: (time) => this.machine.clock.toLocal(time) });
  }

  async #findProcesses(slots: readonly Pm2Slot[]): Promise<void> {
    const running = slots.filter(({ pid }) => pid !== null);
    if (running.length === 0) return;
    const table = await this.machine.processes([]);
    const isThere = ({ pid, startedAt }: Pm2Slot): boolean => {
      const stat = table.stat(pid ?? 0);
      return stat !== null && Math.abs(table.startedAt(stat) - (startedAt ?? 0)) < slackMs;
    };
    // A process that has only just started may have crashed already.
    const hasLasted = ({ startedAt }: Pm2Slot): boolean => Date.now() - (startedAt ?? 0) > slackMs;
    if (running.some(isThere)) this.#isOnMachine = true;
    else if (running.some(hasLasted)) this.#isOnMachine = false;
  }
}
