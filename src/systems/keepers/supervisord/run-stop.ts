import { constants } from 'node:os';
import { HivetopError } from '../../../errors.ts';
import type { ProcessList } from '../../../process/process-list.ts';
import { catches, sendSignal } from '../../../process/signals.ts';
import type { StopOptions } from '../../../process/stop/plan.ts';
import { TreeStop } from '../../../process/stop/tree-stop.ts';
import { stopSignalOf } from '../../kit/stop-assessment.ts';
import { readCommand } from '../../profiles/command.ts';
import { faultCodes } from './client.ts';
import type { Daemon } from './daemon.ts';
import type { SentSignal } from './sent-signals.ts';
import { type Run, runId, type Slot } from './slots.ts';

const { SIGKILL, SIGTERM } = constants.signals;

/** For a worker whose framework is not known. TERM only stands in: see `whySettingsUnknown`. */
export function configuredSignal(daemon: Daemon, { address }: Pick<Run, 'address'>): number {
  const slot = daemon.slotAt(address);
  const given = slot && daemon.whySettingsUnknown(slot) ? daemon.options.stopSignal : undefined;
  return given ?? daemon.programOf({ address })?.stopSignal ?? SIGTERM;
}

/** What the slot's own process is sent when its tree cannot be seen. */
export function slotSignal(daemon: Daemon, run: Pick<Run, 'address'>): number {
  return stopSignalOf(daemon.programOf(run)?.command, configuredSignal(daemon, run));
}

export function stopOptions(daemon: Daemon, run: Pick<Run, 'address'>): StopOptions {
  return {
    signal: configuredSignal(daemon, run),
    drainOf: (command) => readCommand(command).profile?.drain,
    keeperSignalsRoot: true,
    keeperClosesOutput: true,
  };
}

/** It was signalled as it booted, and has stayed for longer than its config allows a drain. No known framework does so. */
export function mayHaveMissed(daemon: Daemon, sent: SentSignal): boolean {
  const { command, stopWaitSec = 0 } = daemon.programOf(sent) ?? {};
  return sent.wasStarting && !command?.profile?.drain && Date.now() - sent.at > stopWaitSec * 1000;
}

/** The living processes of a signalled run. Empty for another machine. */
export function pidsLeftOf(daemon: Daemon, sent: SentSignal, processes?: ProcessList): number[] {
  if (!sent.tree || !daemon.local) return [];
  return new TreeStop(null, stopOptions(daemon, sent), sent.tree).look(processes).left.map(({ pid }) => pid);
}

/** Asks one run to leave, by signals alone: Supervisord's stop call would kill it after `stopwaitsecs`. */
export class RunStop {
  #tree: TreeStop | undefined;
  #isStarting = false;

  /** `daemon` may be swapped for a later connection's. */
  constructor(
    public daemon: Daemon,
    readonly run: Run,
  ) {}

  /** Sends the first signal, unless that was done before. */
  async begin(abort: AbortSignal): Promise<void> {
    const { daemon, run } = this;
    const slot = await this.#slot(abort);
    const sent = daemon.signalSentTo(run);
    const repeats = slot !== null && sent !== undefined && mayHaveMissed(daemon, sent);
    this.#isStarting = slot?.state === 'STARTING';
    // One that is STOPPING has had its signal from Supervisord.
    if (!sent && (!slot || slot.state === 'STOPPING')) return;
    if (daemon.local) {
      const tree = this.#openTree();
      // A handler that has been taken down shows that the signal did arrive.
      if (repeats && tree.look().holders.every(({ stat, signal }) => catches(stat, signal))) tree.repeat();
      await this.step(abort, repeats);
    } else if (!sent || repeats) {
      await this.#signalSlot(slotSignal(daemon, run), abort);
      this.#note({ at: Date.now(), wasStarting: this.#isStarting });
    }
  }

  /** Sends the signals that have fallen due. Gives whether anything of the run is left on this machine. */
  async step(abort?: AbortSignal, isRepeat = false): Promise<boolean> {
    const tree = this.#tree;
    if (!tree) return false;
    let forSlot: number | undefined;
    const { left, holders } = tree.step(undefined, (pid, signal) => {
      if (sendSignal(pid, signal) === 'forbidden' && pid === this.run.pid) forSlot ??= signal;
    });
    try {
      if (forSlot && (await this.#slot(abort))) await this.#signalSlot(forSlot, abort);
    } catch (error) {
      // The signal is still due.
      this.#tree = undefined;
      this.#openTree();
      throw error;
    }
    const sent = this.daemon.signalSentTo(this.run);
    const { progress } = tree;
    if (!sent) this.#note({ tree: progress, wrapped: holders.some(({ stat }) => stat.pid !== this.run.pid) });
    else if (isRepeat) this.#note({ tree: progress, at: Date.now(), wasStarting: this.#isStarting });
    else if (left.length > 0 && JSON.stringify(sent.tree?.members) !== JSON.stringify(progress.members))
      this.#note({ tree: progress });
    return left.length > 0;
  }

  async kill(abort: AbortSignal): Promise<void> {
    const { daemon, run } = this;
    const inSlot = (await this.#slot(abort)) !== null;
    const tree = daemon.local && (inSlot || daemon.signalSentTo(run)) ? this.#openTree() : undefined;
    tree?.look();
    if (inSlot) await this.#signalSlot(SIGKILL, abort);
    if (inSlot || tree) this.#note({ tree: tree?.progress });
    tree?.kill(undefined, (pid, signal) => {
      if (sendSignal(pid, signal) === 'forbidden' && pid !== run.pid)
        throw new HivetopError(`pid ${pid} belongs to another user, and cannot be killed`);
    });
  }

  #openTree(): TreeStop {
    const { daemon, run } = this;
    this.#tree ??= new TreeStop(run.pid, stopOptions(daemon, run), daemon.signalSentTo(run)?.tree);
    return this.#tree;
  }

  /** Null once the run has left it. Calls name a slot, not a pid, so they would reach a newcomer too. */
  async #slot(abort: AbortSignal | undefined): Promise<Slot | null> {
    const slot = await this.daemon.look(this.run.address, abort);
    return runId(slot) === runId(this.run) ? slot : null;
  }

  async #signalSlot(signal: number, abort: AbortSignal | undefined): Promise<void> {
    await this.daemon.ask([['signalProcess', this.run.address, String(signal)]], abort, faultCodes.notRunning);
  }

  #note(change: Partial<SentSignal>): void {
    const { daemon, run } = this;
    const first = {
      ...run,
      version: 2,
      daemon: daemon.id,
      at: Date.now(),
      wrapped: false,
      wasStarting: this.#isStarting,
    } as const;
    daemon.options.sentSignals.note({ ...first, ...daemon.signalSentTo(run), ...change });
  }
}

const stepEveryMs = 100;

/** Carries the stops of a restart through while the rollout watches. It outlives connections. */
export class StopsUnderWay {
  readonly #stops = new Map<string, RunStop>();

  /** Call it with each new connection's daemon, once that has been refreshed. */
  use(daemon: Daemon): void {
    for (const stop of this.#stops.values()) stop.daemon = daemon;
  }

  async begin(daemon: Daemon, run: Run, abort: AbortSignal): Promise<void> {
    const stop = this.#stops.get(runId(run)) ?? new RunStop(daemon, run);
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
