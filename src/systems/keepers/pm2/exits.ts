import { constants } from 'node:os';
import { getOrAdd } from '../../../collections.ts';
import type { WorkerExit } from '../../../model/observation.ts';
import { classifyExit } from '../../../process/stop/exit.ts';
import type { StopPlan } from '../../../process/stop/plan.ts';
import type { ExitHistory } from '../../kit/exit-history.ts';
import { type Run, runId, runIn } from '../../kit/slots/run.ts';
import { type SentSignal, wasOnlyWrapper } from '../../kit/slots/sent-signals.ts';
import type { SlotKeeper } from '../../kit/slots/slot.ts';
import type { Wrappings } from '../../kit/slots/wrappings.ts';
import type { StreamCounts } from '../../kit/stream-counts.ts';

/** What pm2's own log has said of a slot since its last exit. */
type Signs = { isAsked?: true; memory?: string };

/** While a cluster is reloaded, the old process has an id such as `_old_6`. */
const exitLine = /App \[(.*):(?:_old_)?(\d+)\] exited with code \[(\d+)\] via signal \[(\w+)\]/;
const stopLine = /Stopping app:.* id:(?:_old_)?(\d+)/;
const memoryLine = /Process (\d+) restarted because it exceeds --max-memory-restart/;
const outOfMemory = /heap out of memory|Allowed memory size of|^(?:No)?MemoryError/m;

const hints: Readonly<Record<string, string>> = {
  SIGKILL: ', as when the machine runs out of memory',
  SIGABRT: ', as when Node runs out of memory',
};

/** pm2 writes SIGINT where there was no signal, so an exit with 0 cannot be told from a death by INT. */
function describe(
  code: number,
  signal: string,
  plan: StopPlan | undefined,
  { isAsked, memory }: Signs,
  hadInt: boolean,
): Pick<WorkerExit, 'how' | 'reason'> {
  const exit = classifyExit(code === 0 && signal !== 'SIGINT' ? { code: null, signal } : { code, signal: null }, plan);
  if (memory && (isAsked || exit.how !== 'clean')) return { how: 'error', reason: `out of memory: ${memory}` };
  if (exit.how === 'clean' && hadInt) return { how: 'unknown', reason: 'exit 0, or ended by SIGINT' };
  const hint = isAsked ? signal === 'SIGKILL' && ' at its kill_timeout' : hints[signal];
  return { ...exit, reason: exit.reason + (hint || '') };
}

/** Reads exits from the lines of pm2's own log, which alone names their signal. Times are on the daemon's clock. */
export class ExitReader {
  readonly #signs = new Map<string, Signs>();
  /** By address, oldest first: the runs that were seen, and are not known to have ended. */
  readonly #unended = new Map<string, Run[]>();
  readonly #known = new Set<string>();

  constructor(
    private readonly keeper: SlotKeeper,
    private readonly parts: {
      readonly exits: ExitHistory;
      readonly counts: StreamCounts;
      readonly wrappings: Wrappings;
      toOurClock(time: number): number;
    },
  ) {}

  /** Call it whenever the slots have been listed. */
  noteRuns(): void {
    const runs = this.keeper.slots.flatMap((slot) => runIn(slot) ?? []);
    for (const run of runs) if (!this.#known.has(runId(run))) getOrAdd(this.#unended, run.address, () => []).push(run);
    this.#known.clear();
    for (const run of runs) this.#known.add(runId(run));
  }

  /** For what a worker has printed on stderr. */
  readError(address: string, text: string): void {
    if (outOfMemory.test(text)) this.#signsOf(address).memory = 'its heap was full';
  }

  /** For the lines that were logged before watching began, oldest first. Their times are in whole seconds. */
  readPast(lines: readonly { readonly text: string; readonly time: number }[]): void {
    const { keeper, parts } = this;
    const notes = new Set(keeper.sentSignals.of(keeper.id).filter((sent) => !this.#isInSlot(sent)));
    for (const { text, time } of lines) {
      this.#read(text, time, (address) => {
        const due = [...notes].filter((sent) => sent.address === address && sent.at < parts.toOurClock(time) + 1500);
        for (const sent of due) notes.delete(sent);
        return due.at(-1);
      });
    }
    this.#signs.clear();
  }

  /** For a line as it is logged. */
  readLive(text: string, time: number): void {
    this.#read(text, time, (address) => {
      const runs = this.#unended.get(address) ?? [];
      return runs[0] && runs[0].start < time ? runs.shift() : undefined;
    });
  }

  #read(text: string, time: number, runEnded: (address: string) => Run | undefined): void {
    const [stopped, overLimit] = [stopLine.exec(text)?.[1], memoryLine.exec(text)?.[1]];
    if (stopped) this.#signsOf(stopped).isAsked = true;
    if (overLimit) this.#signsOf(overLimit).memory = 'pm2 restarted it at its max_memory_restart';
    const [, name, address = '', code, signal = ''] = exitLine.exec(text) ?? [];
    if (name === undefined) return;
    const { keeper, parts } = this;
    const [slot, signs] = [keeper.slotAt(address), this.#signsOf(address)];
    this.#signs.delete(address);
    const run = runEnded(address);
    // Its id may have gone to another app since.
    if (slot && slot.service !== name) return;
    const sent = run && keeper.sentSignals.to(keeper.id, run);
    const hadInt = Boolean(sent || signs.isAsked) && !sent?.wrapped && slot?.stopSignal === constants.signals.SIGINT;
    const isAsked = Boolean(sent) || (signs.isAsked && !signs.memory);
    const exit = describe(Number(code), signal, parts.wrappings.of(address), signs, hadInt && !slot?.command?.profile);
    const how = sent && wasOnlyWrapper(sent, slot?.command) ? 'unknown' : exit.how;
    parts.exits.add(slot?.service ?? name, {
      workerId: runId(run ?? { address, pid: null, start: time }),
      at: Math.min(Date.now(), parts.toOurClock(time)),
      how,
      reason: sent ? exit.reason.replace(/, as when.*/, '') : exit.reason,
      asked: isAsked || undefined,
      heldJobs: parts.counts.end(address, how),
    });
  }

  #isInSlot(sent: SentSignal): boolean {
    return this.keeper.slotAt(sent.address)?.pid === sent.pid;
  }

  #signsOf(address: string): Signs {
    return getOrAdd(this.#signs, address, () => ({}));
  }
}
