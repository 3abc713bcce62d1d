import type { ServiceObservation, WorkerExit } from '../../model/observation.ts';

const keptPerService = 500;
const memoryMs = 3_600_000;

/** How the workers of a keeper have ended. It outlives connections. */
export class ExitHistory {
  /** Grows with each change, for `keepUnchanged`. */
  revision = 0;
  readonly #exits = new Map<string, readonly WorkerExit[]>();

  /** `exit.at` is on our clock. It takes the place of what was known of the same worker's exit. */
  add(service: string, exit: WorkerExit): void {
    const others = (this.#exits.get(service) ?? []).filter(({ workerId }) => workerId !== exit.workerId);
    this.#exits.set(service, [...others, exit].sort((a, b) => a.at - b.at).slice(-keptPerService));
    this.revision++;
  }

  find(service: string, isIt: (workerId: string) => boolean): WorkerExit | undefined {
    return this.#exits.get(service)?.findLast(({ workerId }) => isIt(workerId));
  }

  /** For a keeper of slots, whose workers' ids begin with their slot's address. */
  lastIn(service: string, address: string): WorkerExit | undefined {
    return this.find(service, (id) => id.startsWith(`${address} `));
  }

  /** To be spread into the service. A crash is an exit with an error or by a signal that nobody asked for. */
  ofService(service: string): Pick<ServiceObservation, 'crashes' | 'exits'> {
    const exits = (this.#exits.get(service) ?? []).filter(({ at }) => at > Date.now() - memoryMs);
    const crashes = exits.filter(({ how, asked }) => !asked && (how === 'error' || how === 'signal'));
    return { exits, crashes: crashes.map(({ at, reason }) => ({ at, reason })) };
  }
}
