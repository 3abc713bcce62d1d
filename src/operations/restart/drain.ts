import { HivetopError } from '../../errors.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { WorkerExit } from '../../model/observation.ts';
import { formatDuration, plural } from '../../text/format.ts';
import { exitOf } from './exits.ts';
import type { Offer } from './method.ts';
import { partId, type StepObserver } from './step-observer.ts';
import type { PlannedStep, RestartOptions } from './types.ts';

export type StuckChoice = 'wait' | 'skip' | 'kill';

export type DrainListener = {
  readonly onProgress: (note: string) => void;
  /** Resolves with the user's choice, or with null when there is nobody to ask. */
  readonly onStuck: (note: string, choices: readonly StuckChoice[]) => Promise<StuckChoice | null>;
};

/** Takes the old worker out of service: lets it finish its jobs, stops it, and sees how it ended. */
export class Drain {
  #wasAsked = false;
  #wasKilled = false;
  /** It has only been quieted, and that can be undone. */
  #canResume = false;
  /** As last seen. */
  #jobsInHand: number | null = null;

  constructor(
    private readonly planned: PlannedStep,
    private readonly observer: StepObserver,
    private readonly options: RestartOptions,
    private readonly listener: DrainListener,
  ) {}

  /** False when the worker was skipped. */
  async run(): Promise<boolean> {
    const { observer } = this;
    const { quieters } = this.planned.method;
    this.listener.onProgress('');
    this.#wasAsked = observer.oldRow(observer.fleet) !== undefined;
    this.#jobsInHand = observer.oldRow(observer.fleet)?.busy ?? null;
    if (quieters.length > 0 && this.#wasAsked) {
      await observer.askQuieters('quiet');
      // A worker that has missed its heartbeats drops out of its job system's list, and may still hold a job.
      const isDrained = (fleet: WholeFleet): boolean => {
        const row = observer.oldRow(fleet);
        const isIdle = ({ part }: Offer): boolean => {
          const worker = row?.parts.find((other) => partId(other) === partId(part))?.worker;
          return worker?.state === 'draining' && !worker.busy;
        };
        return !row || quieters.every(isIdle);
      };
      this.#canResume =
        this.planned.method.steps.order === 'stop-first' && quieters.every(({ steps }) => steps.unquiet);
      let hasDrained = false;
      try {
        hasDrained = await this.#waitUntil(isDrained);
      } finally {
        // A worker that is not stopped after all goes back to work, where its system can do that.
        if (!hasDrained && this.#canResume && observer.lostSource(observer.fleet) === undefined)
          await observer.askQuieters('unquiet');
        this.#canResume = false;
      }
      if (!hasDrained) return false;
    }
    if (!observer.oldRow(observer.fleet)) return true;
    await observer.ask(({ steps }, signal) => steps.stop(signal));
    return this.#waitUntil((fleet) => !observer.oldRow(fleet));
  }

  /** Says so if the worker ended with a job in hand. */
  findCutJob(fleet: WholeFleet): string | null {
    const exit = this.#exit(fleet);
    const jobs = exit?.heldJobs ?? (exit?.how === 'signal' ? this.#jobsInHand : 0);
    if (!exit || !jobs) return null;
    return `${jobs === 1 ? 'a job was' : `${plural(jobs, 'job')} were`} cut: it did not drain (${exit.reason}). Make it finish its jobs on the stop signal before you restart the others`;
  }

  /** Says so if the worker died by the signal, and nothing tells whether it had a job. */
  findDoubt(fleet: WholeFleet): string | null {
    const exit = this.#exit(fleet);
    if (exit?.how !== 'signal' || (exit.heldJobs ?? this.#jobsInHand) !== null) return null;
    return `the old worker did not exit by itself (${exit.reason}), so any job in hand was cut`;
  }

  /** Undefined too where the user had accepted that a job may be lost. */
  #exit(fleet: WholeFleet): WorkerExit | undefined {
    const { part, drains } = this.planned.method;
    return this.#wasAsked && !this.#wasKilled && drains !== 'no' ? exitOf(fleet, part) : undefined;
  }

  /** Waits on the old worker, with the choices that the user has when it takes too long. False when skipped. */
  async #waitUntil(isOver: (fleet: WholeFleet) => boolean): Promise<boolean> {
    const { observer } = this;
    const look = (fleet: WholeFleet): true | undefined => {
      const row = observer.oldRow(fleet);
      if (row) this.#jobsInHand = row.busy;
      this.listener.onProgress(row?.busy ? `${plural(row.busy, 'job')} left` : '');
      return isOver(fleet) || undefined;
    };
    const waitMs = this.options.killAfterMs ?? observer.timeoutMs;
    while (!(await observer.watch(waitMs, look))) {
      const choice = await this.#chooseForStuck(`it has not drained in ${formatDuration(waitMs)}`);
      // It may have finished while the user was thinking.
      if (choice === 'wait' || (await observer.watch(0, look))) continue;
      if (choice === 'skip') return false;
      this.#wasKilled = true;
      await observer.ask(({ steps }, signal) => steps.kill?.(signal));
      if (await observer.watch(observer.timeoutMs, (fleet) => !observer.oldRow(fleet) || undefined)) return true;
      throw new HivetopError('it is still there after being killed');
    }
    return true;
  }

  async #chooseForStuck(note: string): Promise<StuckChoice> {
    const { killAfterMs, skipStuck } = this.options;
    if (killAfterMs !== null) return 'kill';
    if (skipStuck) return 'skip';
    const canKill = this.planned.method.steps.kill !== undefined;
    const choice = await this.listener.onStuck(note, canKill ? ['wait', 'skip', 'kill'] : ['wait', 'skip']);
    if (choice !== null) return choice;
    // One that was paused before the restart may stay so.
    const resumed = this.planned.row.state === 'draining' ? 'was not stopped' : 'takes jobs again';
    throw new HivetopError(
      `${note}, and ${this.#canResume ? resumed : 'was left to finish'}. Run again with a longer --timeout, with --skip-stuck${canKill ? ', or with --kill-after' : ''}`,
    );
  }
}
