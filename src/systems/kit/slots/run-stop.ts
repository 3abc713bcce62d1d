import { constants } from 'node:os';
import { HivetopError } from '../../../errors.ts';
import { ProcessList } from '../../../process/process-list.ts';
import { catches } from '../../../process/signals.ts';
import type { StopOptions } from '../../../process/stop/plan.ts';
import { type StopProgress, TreeStop } from '../../../process/stop/tree-stop.ts';
import { pause } from '../../../time.ts';
import { readCommand } from '../../profiles/command.ts';
import { stopSignalOf } from '../stop-assessment.ts';
import { type Run, runId } from './run.ts';
import type { SentSignal } from './sent-signals.ts';
import type { ProcessAccess, Slot, SlotKeeper } from './slot.ts';

const { SIGKILL, SIGTERM } = constants.signals;
export const stepEveryMs = 100;

export function stopOptions(keeper: SlotKeeper, { address }: Pick<Run, 'address'>): StopOptions {
  return {
    signal: keeper.slotAt(address)?.stopSignal ?? SIGTERM,
    drainOf: (command) => readCommand(command).profile?.drain,
    keeperSignalsRoot: true,
    keeperClosesOutput: keeper.closesOutput,
  };
}

/** The trees of these processes, with all that a stop asks of them. */
export async function lookAtTrees(machine: ProcessAccess, roots: readonly number[]): Promise<ProcessList> {
  const table = await machine.processes(roots, { forStop: true });
  return new ProcessList(() => table);
}

export function pidsIn({ members, groups }: StopProgress): number[] {
  return [...members.map(({ pid }) => pid), ...groups];
}

/** Asks one run to leave, by signals alone: its keeper's own stop would kill it at a time limit. */
export class RunStop {
  #tree: TreeStop | undefined;
  #isStarting = false;

  /** `keeper` may be swapped for a later connection's. With `isForGood`, the slot is to stay empty. */
  constructor(
    public keeper: SlotKeeper,
    readonly run: Run,
    private readonly isForGood = false,
  ) {}

  get #sent(): SentSignal | undefined {
    return this.keeper.sentSignals.to(this.keeper.id, this.run);
  }

  /** Sends the first signal, unless that was done before. */
  async begin(abort: AbortSignal): Promise<void> {
    const { keeper, run } = this;
    const phase = await this.#phase(abort);
    const sent = this.#sent;
    const repeats = phase !== null && sent !== undefined && keeper.mayHaveMissed?.(sent) === true;
    this.#isStarting = phase === 'starting';
    // One that is stopping has had its signal from the keeper.
    if (!sent && (!phase || phase === 'stopping')) return;
    if (!sent) await keeper.beforeSignal?.(run, abort);
    const machine = keeper.machineOf(run.address);
    if (machine) {
      const tree = this.#openTree();
      const processes = repeats && (await this.#look(machine, tree));
      // A handler that has been taken down shows that the signal did arrive.
      if (processes && tree.look(processes).holders.every(({ stat, signal }) => catches(stat, signal)))
        tree.repeat(processes);
      await this.step(abort, repeats);
    } else if (!sent || repeats) {
      const { command, stopSignal = SIGTERM } = keeper.slotAt(run.address) ?? {};
      await keeper.signalSlot(run, stopSignalOf(command, stopSignal), abort);
      this.#note({ at: Date.now(), wasStarting: this.#isStarting });
    }
  }

  /** Sends the signals that have fallen due. Gives whether any process of the run is seen to be left. */
  async step(abort?: AbortSignal, isRepeat = false): Promise<boolean> {
    const [tree, machine] = [this.#tree, this.keeper.machineOf(this.run.address)];
    if (!tree || !machine) return false;
    const due: [pid: number, signal: number][] = [];
    const { left, holders } = tree.step(await this.#look(machine, tree), (pid, signal) => due.push([pid, signal]));
    const [sent, { progress }] = [this.#sent, tree];
    const wrapped = holders.some(({ stat }) => stat.pid !== this.run.pid);
    const signalled = await Promise.all(due.map(([pid, signal]) => machine.signal(pid, signal))).catch((error) => {
      // They may have arrived all the same, and a second signal cuts the job of many a worker.
      this.#note({ tree: progress, wrapped });
      throw error;
    });
    const forSlot = due.find(([pid], at) => pid === this.run.pid && signalled[at] === 'forbidden')?.[1];
    try {
      if (forSlot && (await this.#phase(abort))) await this.keeper.signalSlot(this.run, forSlot, abort);
    } catch (error) {
      // The signal is still due.
      this.#tree = undefined;
      this.#openTree();
      throw error;
    }
    if (!sent) this.#note({ tree: progress, wrapped });
    else if (isRepeat) this.#note({ tree: progress, at: Date.now(), wasStarting: this.#isStarting });
    else if (left.length > 0 && JSON.stringify(sent.tree?.members) !== JSON.stringify(progress.members))
      this.#note({ tree: progress });
    return left.length > 0;
  }

  /** Sends the first signal, and resolves once the run has left its slot and none of its processes is left. */
  async finish(abort: AbortSignal): Promise<void> {
    await this.begin(abort);
    while ((await this.step(abort)) || (await this.#phase(abort))) {
      await pause(stepEveryMs, abort);
    }
  }

  async kill(abort: AbortSignal): Promise<void> {
    const { keeper, run } = this;
    const inSlot = (await this.#phase(abort)) !== null;
    const machine = keeper.machineOf(run.address);
    const tree = machine && (inSlot || this.#sent) ? this.#openTree() : undefined;
    const pids = machine && tree ? tree.look(await this.#look(machine, tree)).left.map(({ pid }) => pid) : [];
    if (inSlot || tree) this.#note({ tree: tree?.progress });
    const results = await Promise.all(pids.map((pid) => machine?.signal(pid, SIGKILL)));
    if (inSlot && results[pids.indexOf(run.pid)] !== 'sent' && (await this.#phase(abort)))
      await keeper.signalSlot(run, SIGKILL, abort);
    const spared = pids.find((pid, at) => results[at] === 'forbidden' && pid !== run.pid);
    if (spared) throw new HivetopError(`pid ${spared} belongs to another user, and cannot be killed`);
  }

  #look(machine: ProcessAccess, tree: TreeStop): Promise<ProcessList> {
    return lookAtTrees(machine, [this.run.pid, ...pidsIn(tree.progress)]);
  }

  #openTree(): TreeStop {
    this.#tree ??= new TreeStop(this.run.pid, stopOptions(this.keeper, this.run), this.#sent?.tree);
    return this.#tree;
  }

  /** Null once the run has left its slot. Calls name a slot, not a pid, so they would reach a newcomer too. */
  async #phase(abort: AbortSignal | undefined): Promise<Slot['phase'] | null> {
    const slot = await this.keeper.lookAt(this.run.address, abort);
    return slot?.pid === this.run.pid && slot.start === this.run.start ? slot.phase : null;
  }

  #note(change: Partial<SentSignal>): void {
    const { keeper, run } = this;
    const first = {
      ...run,
      version: 2,
      daemon: keeper.id,
      at: Date.now(),
      wrapped: false,
      wasStarting: this.#isStarting,
    } as const;
    keeper.sentSignals.note({ ...first, ...this.#sent, ...(this.isForGood && { isForGood: true }), ...change });
  }
}

/** Carries the stops of a restart through while the rollout watches. It outlives connections. */
export class StopsUnderWay {
  readonly #stops = new Map<string, RunStop>();

  /** Call it with each new connection's keeper, once that has listed its slots. */
  use(keeper: SlotKeeper): void {
    for (const stop of this.#stops.values()) stop.keeper = keeper;
  }

  async begin(keeper: SlotKeeper, run: Run, abort: AbortSignal): Promise<void> {
    const stop = this.#stops.get(runId(run)) ?? new RunStop(keeper, run);
    await stop.begin(abort);
    if (this.#stops.has(runId(run))) return;
    this.#stops.set(runId(run), stop);
    const step = async (): Promise<void> => {
      // After a failure the next step tries again, and the rollout sees a worker that has not left.
      if (await stop.step().catch(() => true)) setTimeout(step, stepEveryMs).unref();
      else this.#stops.delete(runId(run));
    };
    void step();
  }
}
