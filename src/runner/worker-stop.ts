import { constants } from 'node:os';
import { ProcessList } from '../process/process-list.ts';
import { sendSignal } from '../process/signals.ts';
import type { JobHolder, StopOptions } from '../process/stop/plan.ts';
import { type StopProgress, type StopStatus, TreeStop } from '../process/stop/tree-stop.ts';
import { readCommand } from '../systems/profiles/command.ts';
import { sleep } from '../time.ts';
import type { IdleStop } from './idle-stop.ts';
import type { StopSignal } from './spec.ts';

const stepMs = 100;
/** After this many steps in a row in which ps failed, the stop goes on without it. */
const blindAfterSteps = 10;

let nextStep: Promise<ProcessList> | undefined;

/** All workers that are leaving take their steps together, so the machine's processes are listed once for them. */
function awaitStep(): Promise<ProcessList> {
  nextStep ??= sleep(stepMs).then(() => {
    nextStep = undefined;
    return new ProcessList();
  });
  return nextStep;
}

/** `reportsDrain` says whether the process with that pid uses the reporter's drain hook. */
export function stopOptions(signal: StopSignal, reportsDrain: (pid: number) => boolean = () => false): StopOptions {
  return {
    signal: constants.signals[`SIG${signal}`],
    drainOf: (command, pid) => (reportsDrain(pid) ? { signal } : readCommand(command).profile?.drain),
  };
}

type WorkerStopOptions = {
  readonly stop: StopOptions;
  /** Given for a worker that is to get its signal between jobs. */
  readonly idle?: IdleStop;
  /** Who held the jobs when the tree was last seen. */
  readonly holders?: readonly JobHolder[];
  readonly earlier?: StopProgress;
  /** Called after each step. */
  onStep?(): void;
};

/** Takes the stop of one worker's process tree to its end. */
export class WorkerStop {
  readonly tree: TreeStop;
  /** Null until the first signal may go out. */
  status: StopStatus | null = null;
  /** Resolves when no process of the tree is left. */
  readonly done: Promise<void>;
  readonly #hurry = new AbortController();
  #isKilled = false;
  #failures = 0;
  #isRepeatDue = false;

  constructor(
    private readonly pid: number,
    private readonly options: WorkerStopOptions,
  ) {
    this.tree = new TreeStop(pid, options.stop, options.earlier);
    this.done = this.#run();
  }

  /** Ends the wait for an idle line, as when the worker has exited. */
  skipIdleWait(): void {
    this.#hurry.abort();
  }

  /** Signals it once more, if it has not taken its handler down. */
  repeat(): void {
    this.#isRepeatDue = true;
  }

  kill(): void {
    this.#isKilled = true;
    this.skipIdleWait();
    sendSignal(-this.pid, constants.signals.SIGKILL);
  }

  async #run(): Promise<void> {
    const { idle } = this.options;
    if (idle) await idle.whileIdle(() => this.#step(new ProcessList()), this.#hurry.signal);
    while (this.status?.left.length !== 0) this.#step(await awaitStep());
  }

  #step(processes: ProcessList): void {
    if (this.#failures < blindAfterSteps) {
      try {
        if (this.#isKilled) this.tree.kill(processes);
        if (this.#isRepeatDue) this.tree.repeat(processes);
        this.#isRepeatDue = false;
        this.status = this.tree.step(processes);
        this.#failures = 0;
      } catch {
        if (++this.#failures === blindAfterSteps && !this.status) this.#signalUnseen();
      }
    } else if (sendSignal(-this.pid, 0) !== 'sent') this.status = { left: [], holders: [] };
    this.options.onStep?.();
  }

  #signalUnseen(): void {
    const { holders = [], stop } = this.options;
    if (holders.length === 0) sendSignal(this.pid, stop.signal);
    for (const { stat, signal } of holders) sendSignal(stat.pid, signal);
  }
}
