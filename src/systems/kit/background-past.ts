import type { Past } from '../../model/past.ts';

/** The fold looks about once a second, so it has seen the past by then. A recording need not hold it any longer. */
const offeredMs = 10_000;

/** Reads what a server holds of the past once, beside the polls, for `Observation.past`. */
export class BackgroundPast {
  #isStarted: boolean;
  #past: Past | undefined;
  #offeredAt: number | undefined;

  /** A command that prints `once` reads nothing. */
  constructor(
    { once }: { readonly once: boolean },
    private readonly read: () => Promise<Past>,
  ) {
    this.#isStarted = once;
  }

  /** Call it in each poll, once the system's queues are known. The first call starts the read, and none waits for it. */
  poll(): Past | undefined {
    if (!this.#isStarted) {
      this.#isStarted = true;
      this.read().then(
        (past) => {
          this.#past = past;
        },
        // The charts then start empty. If the link is at fault, the next poll says so.
        () => {},
      );
    }
    if (!this.#past) return undefined;
    this.#offeredAt ??= performance.now();
    if (performance.now() - this.#offeredAt > offeredMs) this.#past = undefined;
    return this.#past;
  }
}
