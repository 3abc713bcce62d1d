import { groupBy, inBatches } from '../../../collections.ts';
import { describeError, HivetopError, RefusedError } from '../../../errors.ts';
import type { WorkerObservation } from '../../../model/observation.ts';
import { isRefusal, type Refusal } from '../../../model/write.ts';
import { sleep } from '../../../time.ts';
import { waitFor } from '../wait-for.ts';
import { RunStop, readProcesses } from './run-stop.ts';
import type { Container, Runtime, StopPurpose } from './runtime.ts';
import { assessFromOutside, assessInside, type ContainerStop } from './stop-plan.ts';

type UnderWay = { readonly stop: RunStop | null; isOver: boolean; nextAt: number };

const looksAtOnce = 8;
/** After a look has failed, this long is left for a container that has just ended to be started again. */
const comeBackMs = 10_000;
const lookMs = 18_000;
/** A worker this young may not have set its handler yet, and is looked at again for `bootWaitMs`. */
const bootMs = 10_000;
const bootWaitMs = 4000;
const stepEveryMs = 1000;
const askedKept = 500;

function kindOf({ service, program, image }: Container): string {
  return `${service}\n${program}\n${image}`;
}

/** How a source's containers are stopped, and the stops that are under way. It outlives connections. */
export class ContainerStops {
  revision = 0;
  /** Why a stop under way is not getting on. */
  problem: string | null = null;
  #runtime: Runtime | null = null;
  /** By kind of container. */
  readonly #assessed = new Map<string, ContainerStop | Refusal>();
  /** By run. */
  readonly #underWay = new Map<string, UnderWay>();
  #asked: readonly string[] = [];

  /** Call it after each refresh, and with null when the connection has closed. */
  use(runtime: Runtime | null): void {
    this.#runtime = runtime;
    for (const [id, underWay] of runtime ? this.#underWay : []) {
      if (!runtime?.containers.some((one) => one.id === id && !one.staysDown)) this.#forget(id);
      else if (!underWay.isOver && this.#isRunning(id) && performance.now() >= underWay.nextAt)
        void this.#carryOn(underWay);
    }
  }

  whyLeaving(id: string): string | undefined {
    const underWay = this.#underWay.get(id);
    return underWay && underWay.stop?.hasBegun !== false ? 'asked to leave' : undefined;
  }

  wasAsked(id: string): boolean {
    return this.#asked.includes(id);
  }

  hidesExit(container: Container): boolean {
    const stop = this.#assessed.get(kindOf(container));
    return stop && !isRefusal(stop) && stop.plan ? stop.plan.hidesExit : container.hidesExit;
  }

  /** Looks into one container of each kind that these workers are of, or of every kind. */
  async prepare(runtime: Runtime, signal: AbortSignal, workers?: readonly WorkerObservation[]): Promise<void> {
    const services = workers && new Set(workers.map(({ service }) => service));
    const wanted = runtime.containers.filter(({ service }) => services?.has(service) ?? true);
    const limit = AbortSignal.any([signal, AbortSignal.timeout(lookMs)]);
    for (const kinds of inBatches([...groupBy(wanted, kindOf).keys()], looksAtOnce))
      await Promise.all(kinds.map((kind) => this.#lookAt(runtime, kind, limit)));
  }

  assess(container: Container): ContainerStop | Refusal {
    if (container.state === 'draining' || this.whyLeaving(container.id))
      return { action: 'let it finish', drains: 'yes', warnings: [], way: 'keeper', plan: null };
    const stop = this.#assessed.get(kindOf(container));
    if (stop || container.isRunning) return stop ?? assessFromOutside(container, 'it was not running');
    return { action: 'remove it', drains: 'yes', warnings: [], way: 'keeper', plan: null };
  }

  /** Asks a run to leave. What has to wait, as for a quieted worker's last job, follows after later refreshes. */
  async begin(runtime: Runtime, container: Container, purpose: StopPurpose, signal: AbortSignal): Promise<void> {
    const { id, name, state, isRunning } = container;
    const expected = this.assess(container);
    if (isRefusal(expected)) throw new HivetopError(`${name}: ${expected.refusal}`);
    if (state === 'draining' || this.#underWay.has(id)) return;
    const stop = isRunning && expected.plan ? new RunStop(container, expected, purpose) : null;
    // A look fails when the container ends by itself just then. The next refresh tells.
    const processes = stop && (await readProcesses(runtime, container, signal).catch(() => null));
    if (isRunning && !this.#isRunning(id)) return;
    this.#asked = [...this.#asked.slice(-askedKept), id];
    if (!stop) await runtime.requestStop(container, purpose);
    const isOver = !stop || (processes !== null && (await stop.step(runtime, processes)));
    this.#underWay.set(id, { stop, isOver, nextAt: performance.now() + stepEveryMs });
    this.revision++;
  }

  /** Stops for good whatever runs in a place, also a run that takes the place of one that ends by itself meanwhile. */
  async remove(place: string, signal: AbortSignal): Promise<void> {
    const look = async (): Promise<boolean> => {
      const runtime = this.#runtime;
      const container = runtime?.containers.find((one) => one.place === place);
      if (runtime && container && !container.staysDown) await this.begin(runtime, container, 'remove', signal);
      return runtime !== null && (container?.staysDown ?? container === undefined);
    };
    await waitFor(look, { signal });
  }

  /** Waits, over reconnects, until the containers show what `look` is after. */
  async waitUntil<T>(
    signal: AbortSignal,
    look: (containers: readonly Container[]) => T | false | undefined,
  ): Promise<T> {
    return (await waitFor(() => this.#runtime && look(this.#runtime.containers), { signal })) as T;
  }

  async awaitGone({ id }: Container, signal: AbortSignal): Promise<void> {
    await this.waitUntil(signal, () => !this.#isRunning(id));
  }

  #isRunning(id: string): boolean {
    return this.#runtime?.containers.some((container) => container.id === id && container.isRunning) ?? false;
  }

  #forget(id: string): void {
    this.#underWay.delete(id);
    this.problem = null;
    this.revision++;
  }

  async #carryOn(underWay: UnderWay): Promise<void> {
    const [runtime, stop] = [this.#runtime as Runtime, underWay.stop as RunStop];
    underWay.nextAt = Number.POSITIVE_INFINITY;
    try {
      const processes = await readProcesses(runtime, stop.container, AbortSignal.timeout(lookMs));
      if (this.#isRunning(stop.container.id)) underWay.isOver = await stop.step(runtime, processes);
      this.problem = null;
    } catch (error) {
      if (this.#underWay.has(stop.container.id))
        this.problem = `${stop.container.name} is not stopped yet: ${describeError(error)}`;
    }
    underWay.nextAt = performance.now() + stepEveryMs;
    this.revision++;
  }

  async #lookAt(runtime: Runtime, kind: string, signal: AbortSignal): Promise<void> {
    let began = performance.now();
    /** A look fails when its container ends just then, so the next is into another. */
    const failed: string[] = [];
    let giveUpAt: number | undefined;
    this.#assessed.delete(kind);
    for (;;) {
      const ofKind = runtime.containers.filter((container) => kindOf(container) === kind);
      const [oldest] = ofKind
        .filter(({ isRunning, isSilent, state }) => isRunning && !isSilent && state !== 'draining')
        .sort((a, b) => failed.lastIndexOf(a.id) - failed.lastIndexOf(b.id) || (a.startedAt ?? 0) - (b.startedAt ?? 0));
      if (!oldest) {
        if (signal.aborted || performance.now() >= (giveUpAt ?? 0)) return;
        await sleep(300);
        began = performance.now();
        continue;
      }
      let mayChange = Date.now() - (oldest.startedAt ?? 0) < bootMs;
      try {
        if (!oldest.hasOwnPids) throw new RefusedError('it shares its pids with others');
        const stop = assessInside(oldest, await readProcesses(runtime, oldest, signal));
        this.#assessed.set(kind, stop);
        mayChange &&= isRefusal(stop) || stop.drains !== 'yes';
      } catch (error) {
        const reason = signal.aborted ? 'no answer in time' : describeError(error);
        if (!this.#assessed.has(kind)) this.#assessed.set(kind, assessFromOutside(oldest, reason));
        failed.push(oldest.id);
        began = performance.now();
        giveUpAt ??= began + comeBackMs;
        mayChange = !(error instanceof RefusedError) && began < giveUpAt;
      }
      if (!mayChange || signal.aborted || performance.now() - began > bootWaitMs) return;
      await sleep(300);
    }
  }
}
