import { constants } from 'node:os';
import { getOrAdd } from '../../../collections.ts';
import type { WorkerExit } from '../../../model/observation.ts';
import { fromLinuxSignal, signalName } from '../../../process/signals.ts';
import { classifyExit } from '../../../process/stop/exit.ts';
import type { StopPlan } from '../../../process/stop/plan.ts';
import { asAmount, asName } from '../../../text/wire.ts';
import type { ExitHistory } from '../../kit/exit-history.ts';
import { type Run, runId } from '../../kit/slots/run.ts';
import { wasOnlyWrapper } from '../../kit/slots/sent-signals.ts';
import type { SlotKeeper } from '../../kit/slots/slot.ts';
import type { Wrappings } from '../../kit/slots/wrappings.ts';
import type { StreamCounts } from '../../kit/stream-counts.ts';
import type { JournalEntry } from './journal.ts';
import type { Listing } from './listing.ts';
import { type MainExit, serviceOf, type Unit } from './units.ts';

/** What is known of the end of one invocation. Times are on the machine's clock. */
type Ending = {
  readonly unit: string;
  readonly invocation: string;
  run?: Run;
  time?: number;
  exit?: MainExit;
  /** systemd's word for it: "success", "oom-kill". */
  result?: string;
  /** systemd was told to stop it. */
  isAsked?: boolean;
  heldJobs?: number;
};

/** From systemd's catalog of messages. */
const messageIds = {
  processExit: '98e322203f7a4ed290d09fe03c09fe15',
  failed: 'd9b373ed55a64feb8242e02dbe79a49c',
  succeeded: '7ad2d189f7e94e70a38c781354912448',
  restartScheduled: '5eb03494b6584870a536b337290809b3',
  stopping: 'de5b426a63be47a7b6ac3eaac82e2f6f',
  stopped: '9d1aaa27d60140bd96365438aad20286',
} as const;
/** A user's systemd logs no success, but these follow one as they follow a failure. */
const afterAnyEnd: readonly unknown[] = [messageIds.succeeded, messageIds.restartScheduled, messageIds.stopped];

const causes: Readonly<Record<string, string>> = {
  'oom-kill': 'out of memory',
  watchdog: 'it missed its WatchdogSec',
  timeout: "systemd's time limit ran out",
  protocol: 'it never reported ready',
  resources: 'systemd could not start it',
};
/** The journal may store a worker's last line just after the news of its exit. */
const lastLineMs = 500;
const endingsKept = 5000;

export function describeExit(
  { exit, result }: Pick<Ending, 'exit' | 'result'>,
  plan?: StopPlan,
): Pick<WorkerExit, 'how' | 'reason'> {
  const signal = exit?.isSignal ? `SIG${signalName(fromLinuxSignal(exit.status) ?? exit.status)}` : null;
  // systemd logs no code for what it takes as clean, which is also an end by TERM or INT.
  const code = exit?.status ?? (result === 'success' ? 0 : null);
  const cause = result && Object.hasOwn(causes, result) ? causes[result] : undefined;
  if (code === null) return { how: result ? 'error' : 'unknown', reason: cause ?? result ?? 'it has ended' };
  const { how, reason } = classifyExit({ code: signal ? null : code, signal }, plan);
  if (cause) return { how: how === 'signal' ? how : 'error', reason: `${cause}: ${reason}` };
  // The unit's SuccessExitStatus may name further codes.
  if (how === 'error' && result === 'success') return { how: 'clean', reason };
  return { how, reason: exit || how !== 'clean' ? reason : 'a clean exit' };
}

/** Puts exits together from systemd's entries in the journal, and from what it shows of a unit that is down. */
export class ExitReader {
  readonly #endings = new Map<string, Ending>();
  /** By unit: the ending whose last lines may still come, and since when. */
  readonly #open = new Map<string, { readonly ending: Ending; readonly at: number }>();

  constructor(
    private readonly listing: Listing,
    private readonly keeper: SlotKeeper,
    private readonly parts: {
      readonly exits: ExitHistory;
      readonly counts: StreamCounts;
      readonly wrappings: Wrappings;
    },
  ) {}

  /** `isLive` is false for an entry from before watching began. */
  read({ unit, invocation, time, fields }: JournalEntry, isLive: boolean): void {
    const id = fields.MESSAGE_ID;
    if (invocation === null || !Object.values<unknown>(messageIds).includes(id)) return;
    const ending = this.#endingOf(unit, invocation);
    const status = asAmount(fields.EXIT_STATUS);
    if (id === messageIds.stopping) ending.isAsked ||= ending.time === undefined;
    else if (id === messageIds.failed) ending.result ??= asName(fields.UNIT_RESULT) ?? undefined;
    else if (afterAnyEnd.includes(id)) ending.result ??= 'success';
    else if (fields.COMMAND === 'ExecStart' && status !== null)
      ending.exit = { isSignal: fields.EXIT_CODE !== 'exited', status };
    if (ending.exit || ending.result) this.#end(ending, time, isLive);
  }

  knows({ invocation }: Unit): boolean {
    return this.#endings.get(invocation)?.time !== undefined;
  }

  /** For a unit that had a process, and has another or none `now`. */
  readGone(before: Unit, now: Unit | undefined): void {
    const ending = this.#endingOf(before.address, before.invocation);
    if (now?.lastExit?.pid === before.pid) ending.exit ??= now.lastExit;
    this.#end(ending, this.listing.manager.machine.clock.now(), true);
  }

  /** A unit that is down shows how its last process ended. */
  readDown(unit: Unit): void {
    const { address, invocation, lastExit, start, result, activeState } = unit;
    const ending = lastExit && invocation !== '' ? this.#endingOf(address, invocation) : null;
    if (!ending || !lastExit || (ending.exit && ending.result) || activeState === 'deactivating') return;
    ending.run ??= { address, pid: lastExit.pid, start };
    [ending.exit, ending.result] = [lastExit, ending.result ?? result];
    this.#end(ending, lastExit.time, false);
  }

  /** Call it before a line is counted: a successor's first line shows that the last one's lines are all in. */
  beforeOutput({ unit, invocation }: JournalEntry): void {
    const ending = this.#open.get(unit)?.ending;
    if (ending && invocation !== null && invocation !== ending.invocation) this.#close(ending);
  }

  /** Call it in each poll. */
  settle(): void {
    for (const { ending, at } of this.#open.values()) if (performance.now() - at > lastLineMs) this.#close(ending);
  }

  #endingOf(unit: string, invocation: string): Ending {
    if (this.#endings.size > endingsKept) this.#endings.delete(this.#endings.keys().next().value as string);
    return getOrAdd(this.#endings, invocation, () => ({ unit, invocation }));
  }

  #end(ending: Ending, time: number, isLive: boolean): void {
    if (ending.time === undefined) {
      ending.time = time;
      ending.run ??= this.listing.runOf(ending.invocation) ?? this.#signalledBefore(ending.unit, time);
      if (isLive) this.#open.set(ending.unit, { ending, at: performance.now() });
    }
    this.#publish(ending);
  }

  /** A run that an earlier hivetop asked to leave is the first of its unit to end after that. */
  #signalledBefore(unit: string, time: number): Run | undefined {
    const { keeper, listing } = this;
    const toOurs = (at: number): number => listing.manager.machine.clock.toLocal(at);
    const sent = keeper.sentSignals
      .of(keeper.id)
      .findLast(({ address, at, start }) => address === unit && start < time + 1000 && at < toOurs(time) + 5000);
    const isTaken = (other: Ending): boolean => other.unit === unit && other.run?.pid === sent?.pid;
    const isOpen = sent && keeper.slotAt(unit)?.pid !== sent.pid && toOurs(time) - sent.at < 3_600_000;
    return isOpen && ![...this.#endings.values()].some(isTaken) ? sent : undefined;
  }

  #close(ending: Ending): void {
    this.#open.delete(ending.unit);
    ending.heldJobs = this.parts.counts.end(ending.unit, this.#describe(ending).how);
    this.#publish(ending);
  }

  #describe(ending: Ending): Pick<WorkerExit, 'how' | 'reason' | 'asked'> {
    const { keeper } = this;
    const [slot, sent] = [keeper.slotAt(ending.unit), ending.run && keeper.sentSignals.to(keeper.id, ending.run)];
    const exit = describeExit(ending, this.parts.wrappings.of(ending.unit));
    const asked = Boolean(sent) || ending.isAsked || undefined;
    if (sent && wasOnlyWrapper(sent, slot?.command)) return { ...exit, asked, how: 'unknown' };
    if (!asked || ending.exit || exit.how !== 'clean' || slot?.command?.profile) return { ...exit, asked };
    const signal = signalName(slot?.stopSignal ?? constants.signals.SIGTERM);
    return { how: 'unknown', reason: `exit 0, or ended by SIG${signal}`, asked };
  }

  #publish(ending: Ending): void {
    const { unit, run, time = 0, heldJobs, invocation } = ending;
    this.parts.exits.add(serviceOf(unit), {
      // For a run that was never seen, a part of its invocation is the same in every reading.
      workerId: runId(run ?? { address: unit, pid: null, start: Number.parseInt(invocation.slice(0, 12), 16) }),
      at: Math.min(Date.now(), this.listing.manager.machine.clock.toLocal(time)),
      ...this.#describe(ending),
      heldJobs,
    });
  }
}
