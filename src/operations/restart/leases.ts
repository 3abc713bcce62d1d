import { UsageError } from '../../errors.ts';
import type { WorkerPart } from '../../fleet/snapshot.ts';
import type { Leases } from '../../model/controls.ts';
import type { Session } from '../../session.ts';
import { cleanName } from '../../text/clean.ts';
import { sleep, withDeadline } from '../../time.ts';
import { operatorName } from '../audit.ts';

const renewEveryMs = 4000;
/** Long enough for the lease of a rollout that was killed to run out. */
const patienceMs = 17_000;
const callDeadlineMs = 8000;

type Lease = { readonly originKey: string; readonly service: string };

/** Holds a rollout's leases on one service, in every system that can hold one. */
export class LeaseKeeper {
  static #count = 0;
  readonly #holder = `${operatorName()} (pid ${process.pid}, rollout ${++LeaseKeeper.#count})`;
  readonly #held = new Map<string, Lease>();
  readonly #timer = setInterval(() => this.#renew(), renewEveryMs);

  constructor(private readonly session: Session) {}

  /** Called before every step, so a lease that was lost meanwhile stops the rollout there. */
  async take(parts: readonly WorkerPart[], onWait: (holder: string) => void, cancel: AbortSignal): Promise<void> {
    const deadline = performance.now() + patienceMs;
    for (const { origin, worker } of parts) {
      if (!this.session.controls(origin).leases) continue;
      const lease = { originKey: origin.key, service: worker.service };
      for (;;) {
        const holder = await this.#call(lease, (leases) => leases.take(lease.service, this.#holder));
        if (!holder) break;
        if (performance.now() > deadline)
          throw new UsageError(`${cleanName(holder)} is restarting ${worker.service}; try again when that is over`);
        onWait(cleanName(holder));
        await sleep(1000, cancel);
        if (cancel.aborted) return;
      }
      this.#held.set(`${origin.key} ${worker.service}`, lease);
    }
  }

  /** A lease that cannot be given back runs out by itself. */
  async release(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.allSettled(
      [...this.#held.values()].map((lease) =>
        this.#call(lease, (leases) => leases.release(lease.service, this.#holder)),
      ),
    );
  }

  #renew(): void {
    void Promise.allSettled(
      [...this.#held.values()].map((lease) => this.#call(lease, (leases) => leases.take(lease.service, this.#holder))),
    );
  }

  async #call<T>({ originKey }: Lease, call: (leases: Leases) => Promise<T>): Promise<T | undefined> {
    const origin = this.session.fleet.whole().origins.find(({ key }) => key === originKey);
    const leases = origin && this.session.controls(origin).leases;
    return leases && withDeadline(callDeadlineMs, () => call(leases));
  }
}
