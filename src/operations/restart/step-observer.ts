import { HivetopError, RefusedError, SourceError } from '../../errors.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { ServiceRow, WorkerPart, WorkerRow } from '../../fleet/snapshot.ts';
import { hasProcess } from '../../fleet/workers.ts';
import { isRefusal, type Refusal } from '../../model/write.ts';
import type { Session } from '../../session.ts';
import { sleep, withDeadline } from '../../time.ts';
import { chooseMethod, type Method } from './method.ts';
import type { PlannedStep } from './types.ts';

export const lookEveryMs = 250;
const shortestRequestMs = 10_000;

export function partId({ origin, worker }: WorkerPart): string {
  return `${origin.key} ${worker.id}`;
}

const rowsByPart = new WeakMap<readonly WorkerRow[], Map<string, WorkerRow>>();

/** Finds one step's workers in the live fleet, and asks their systems for moves, across reconnects. */
export class StepObserver {
  constructor(
    private readonly session: Session,
    private readonly planned: PlannedStep,
    readonly timeoutMs: number,
    private readonly onLost: (source: string) => void,
  ) {}

  get fleet(): WholeFleet {
    return this.session.fleet.whole();
  }

  service(fleet: WholeFleet): ServiceRow | undefined {
    return fleet.services.find(({ name }) => name === this.planned.row.service);
  }

  workers(fleet: WholeFleet): readonly WorkerRow[] {
    return this.service(fleet)?.workers ?? [];
  }

  rowOf(fleet: WholeFleet, part: WorkerPart): WorkerRow | undefined {
    const workers = this.workers(fleet);
    const index =
      rowsByPart.get(workers) ?? new Map(workers.flatMap((row) => row.parts.map((own) => [partId(own), row])));
    rowsByPart.set(workers, index);
    return index.get(partId(part));
  }

  /** The old worker's row, while it has a process. */
  oldRow(fleet: WholeFleet): WorkerRow | undefined {
    const row = this.rowOf(fleet, this.planned.method.part);
    return row && hasProcess(row) ? row : undefined;
  }

  /** The first source that the step needs and that is not answering. */
  lostSource(fleet: WholeFleet): string | undefined {
    const needed = this.planned.row.parts.map((part) => part.origin.source);
    return fleet.sources.find(({ name, state }) => state !== 'connected' && needed.includes(name))?.name;
  }

  /** Looks until `check` gives something, and gives undefined when time is up. Old data is never looked at. */
  async watch<T>(ms: number, check: (fleet: WholeFleet) => T | undefined): Promise<T | undefined> {
    const deadline = performance.now() + ms;
    for (;;) {
      if (this.session.closed) throw new HivetopError('hivetop was closed, so the outcome is not known');
      const fleet = this.session.fleet.whole();
      const lost = this.lostSource(fleet);
      const result = lost === undefined ? check(fleet) : undefined;
      if (result !== undefined) return result;
      if (lost !== undefined) this.onLost(lost);
      if (performance.now() >= deadline) {
        if (lost === undefined) return undefined;
        throw new HivetopError(
          `${lost} stopped answering, so the outcome is not known. Run the restart again when it is back`,
        );
      }
      this.session.hurry();
      await sleep(lookEveryMs);
    }
  }

  /** Waits for a poll that began after now. The next answer may be to one that is under way. */
  async awaitNewPoll(): Promise<void> {
    const { source } = this.planned.method.part.origin;
    const answers = new Set<number | null | undefined>();
    await this.watch(this.timeoutMs, ({ sources }) => {
      answers.add(sources.find(({ name }) => name === source)?.seenAt);
      return answers.size > 2 || undefined;
    });
  }

  askQuieters(move: 'quiet' | 'unquiet'): Promise<void> {
    return this.ask(async ({ quieters }, signal) => {
      await Promise.all(quieters.map(({ steps }) => steps[move]?.(signal)));
    });
  }

  /** Asks the system for a move, with steps from the present connection. */
  async ask(move: (method: Method, signal: AbortSignal) => Promise<void> | undefined): Promise<void> {
    let method = await this.#presentMethod();
    if (isRefusal(method)) {
      // Its system may know that it has left, before a poll has said so.
      await this.awaitNewPoll();
      method = await this.#presentMethod();
    }
    if (isRefusal(method)) throw new HivetopError(method.refusal);
    try {
      await withDeadline(Math.max(this.timeoutMs, shortestRequestMs), async (signal) => move(method, signal));
    } catch (error) {
      // It may have arrived all the same, so it is not sent again: some workers drop their job at a second signal.
      if (!(error instanceof SourceError) || error instanceof RefusedError) throw error;
      throw new SourceError(`${error.message}. Run the restart again to finish it`);
    }
  }

  async #presentMethod(): Promise<Method | Refusal> {
    const fleet = (await this.watch(this.timeoutMs, (fresh) => fresh)) as WholeFleet;
    const parts = this.planned.row.parts.flatMap((part): WorkerPart[] => {
      const present = this.rowOf(fleet, part)?.parts.find((other) => partId(other) === partId(part));
      const origin = fleet.origins.find(({ key }) => key === part.origin.key);
      return origin ? [present ?? { origin, worker: part.worker }] : [];
    });
    const present = chooseMethod(this.session, parts);
    // A system may have no steps to offer for a worker that has left.
    return isRefusal(present) && !this.oldRow(fleet) ? this.planned.method : present;
  }
}
