import type { Past } from '../../model/past.ts';
import type { SourceOptions } from '../../model/source.ts';

/** The fold looks about once a second, so it has seen the past by then. */
const offeredMs = 10_000;

/** Reads what a server holds of the past once, beside the polls, for `Observation.past`. */
export class BackgroundPast {
  /** It has nothing more to give. */
  isOver: boolean;
  #isStarted = false;
  #past: Past | undefined;
  #offeredAt: number | undefined;

  /** Nothing is read for a command that prints once, or that does not judge the fleet. */
  constructor(
    { once, needs }: Pick<SourceOptions, 'once' | 'needs'>,
    private readonly read: () => Promise<Past>,
  ) {
    this.isOver = once || needs === 'workers' || needs === 'jobs';
  }

  /** Call it in each poll, once the system's queues are known. The first call starts the read, and none waits for it. */
  poll(): Past | undefined {
    if (this.isOver) return undefined;
    if (!this.#isStarted) {
      this.#isStarted = true;
      this.read().then(
        (past) => {
          this.#past = past;
        },
        // The charts then start empty. If the link is at fault, the next poll says so.
        () => {
          this.isOver = true;
        },
      );
    }
    if (!this.#past) return undefined;
    this.#offeredAt ??= performance.now();
    this.isOver = performance.now() - this.#offeredAt > offeredMs;
    if (this.isOver) this.#past = undefined;
    return this.#past;
  }
}
