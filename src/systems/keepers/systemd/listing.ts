import { type Run, runIn } from '../../kit/slots/run.ts';
import type { Manager } from './manager.ts';
import type { Selection } from './selection.ts';
import type { Unit } from './units.ts';

/** Two clocks are never quite in step. */
const slackMs = 1000;
const runsKeptPerUnit = 20;

/** The selected units, as last seen over one connection. */
export class Listing {
  /** A new array whenever they have been listed. */
  units: readonly Unit[] = [];
  #unitAt = new Map<string, Unit>();
  #listedAt = Number.NEGATIVE_INFINITY;
  /** On the machine's clock: when the last listing began, and the one before. */
  #times: readonly [number, number] = [0, 0];

  /** `runs` are by invocation, and outlive the connection. `signal` aborts when that is closed. */
  constructor(
    readonly manager: Manager,
    readonly selection: Selection,
    private readonly runs: Map<string, Run>,
    readonly signal: AbortSignal,
  ) {}

  /** On the machine's clock. A unit that is new in the list did not run before this. */
  get addedSince(): number {
    const starts = this.#times[1] === 0 ? this.units.flatMap(({ pid, start }) => (pid === null ? [] : start)) : [];
    return Math.min(this.#times[1] || this.#times[0], ...starts) - slackMs;
  }

  /** Something has happened to a unit, so the next refresh lists them. */
  distrust(): void {
    this.#listedAt = Number.NEGATIVE_INFINITY;
  }

  /** Lists them, unless that was done within `trustMs`. */
  async refresh(trustMs: number): Promise<void> {
    const { machine } = this.manager;
    // The round trip shows that another machine is still there.
    if (performance.now() - this.#listedAt < trustMs) return void (await machine.shell?.run(':'));
    this.#listedAt = performance.now();
    const began = machine.clock.now();
    this.units = await this.selection.list(this.manager, this.signal);
    this.#times = [began, this.#times[0]];
    this.#unitAt = new Map(this.units.map((unit) => [unit.address, unit]));
    for (const unit of this.units) this.note(unit);
    for (const invocation of this.runs.keys()) {
      if (this.runs.size <= runsKeptPerUnit * (this.units.length + 1)) break;
      this.runs.delete(invocation);
    }
  }

  /** Remembers which run its invocation is. The runs that were seen last are kept longest. */
  note(unit: Unit): void {
    const run = runIn(unit);
    if (!run) return;
    this.runs.delete(unit.invocation);
    this.runs.set(unit.invocation, run);
  }

  unitAt(address: string): Unit | undefined {
    return this.#unitAt.get(address);
  }

  runOf(invocation: string | null): Run | undefined {
    return invocation === null ? undefined : this.runs.get(invocation);
  }
}
