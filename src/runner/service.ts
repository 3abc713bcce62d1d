import { levels } from '../model/log-entry.ts';
import type { WorkerExit } from '../model/observation.ts';
import {
  type Crash,
  leaseMs,
  type Order,
  type ServiceStatus,
  slotOf,
  type WorkerVerb,
} from '../protocols/pool/protocol.ts';
import { formatDuration } from '../text/format.ts';
import { type Exit, Worker, type WorkerContext } from './worker.ts';

/** One of a service's places. It outlives the workers that fill it. */
type Slot = {
  readonly name: string;
  /** Dead while the slot waits out its back-off. */
  current: Worker;
  /** Started to replace `current`, and not yet trusted. It is started again after a clean exit, and never after a crash. */
  candidate: Worker | null;
  failures: number;
  respawn?: NodeJS.Timeout;
};

const firstBackOffMs = 250;
const longestBackOffMs = 30_000;
/** A worker that lived this long starts the back-off over. */
const provenMs = 30_000;
const keptCrashes = 20;
/** A rollout reads them every second, so only a burst of exits needs room. */
const keptExits = 40;
const startsPerTurn = 10;

/** Keeps one service of a pool at its count, and carries out the steps of a restart. */
export class Service {
  /** Every worker that still has a process, in a slot or on its way out. */
  readonly living = new Set<Worker>();
  readonly #slots: Slot[] = [];
  #count = 0;
  #crashes: Crash[] = [];
  #exits: WorkerExit[] = [];
  #serial = 0;
  #holder: string | null = null;
  #leaseTimer: NodeJS.Timeout | undefined;

  constructor(readonly context: WorkerContext) {}

  scale(count: number): void {
    this.#count = count;
    this.#grow();
    // The empty slots go first, then the newest.
    this.#slots.sort((a, b) => Number(a.current.exit !== null) - Number(b.current.exit !== null));
    for (const slot of this.#slots.splice(count)) {
      clearTimeout(slot.respawn);
      slot.current.stop();
      slot.candidate?.stop();
    }
    this.context.changed();
  }

  /** Resolves when every process has gone. */
  async drain(): Promise<void> {
    clearTimeout(this.#leaseTimer);
    this.scale(0);
    await Promise.all(Array.from(this.living, (worker) => worker.gone));
  }

  /** Every order may safely come twice. Gives who holds a lease that was refused; throws for any other refusal. */
  execute(order: Order): string | undefined {
    switch (order.action) {
      case 'scale':
        this.context.tell(null, levels.notice, `scaling from ${this.#count} to ${order.count}`);
        this.scale(order.count);
        return undefined;
      case 'lease':
        if (this.#holder !== null && this.#holder !== order.holder) return this.#holder;
        this.#holder = order.holder;
        this.#awaitOperator();
        return undefined;
      case 'release':
        if (this.#holder === order.holder) this.#endLease();
        return undefined;
      default:
        this.#step(order.action, order.worker);
        return undefined;
    }
  }

  status(): ServiceStatus {
    const { name, queues = [], signal, stopFirst = false, settle, killAfter } = this.context.spec;
    const counted = new Set(this.#slots.map(({ current }) => current));
    const all = new Set([...counted, ...this.#slots.flatMap(({ candidate }) => candidate ?? []), ...this.living]);
    return {
      name,
      queues,
      workers: Array.from(all, (worker) => worker.status(!counted.has(worker))),
      keeping: {
        count: this.#count,
        signal,
        stopFirst,
        settleMs: settle * 1000,
        killAfterMs: killAfter === undefined ? null : killAfter * 1000,
        crashes: this.#crashes,
        exits: this.#exits,
      },
    };
  }

  /** A few at a time, as the pool answers nobody while it starts a process. */
  #grow(): void {
    for (let started = 0; this.#slots.length < this.#count; started++) {
      if (started === startsPerTurn) {
        setImmediate(() => this.#grow());
        return;
      }
      const name = `${this.context.spec.name}-${++this.#serial}.`;
      this.#slots.push({ name, current: this.#start(name), candidate: null, failures: 0 });
    }
  }

  #step(verb: WorkerVerb, id: string): void {
    const worker = [...this.living].find((living) => living.id === id);
    if (verb === 'kill') {
      worker?.kill();
      return;
    }
    if (verb === 'stop' && worker?.leaving) worker.stop();
    const slot = this.#slots.find(({ name }) => name === slotOf(id));
    if (!slot) {
      if (verb === 'replace') throw new Error('the service was scaled down, and that worker has no place any more');
      return;
    }
    const { current, candidate } = slot;
    const standsBy = candidate !== null && candidate.exit === null;
    if (verb === 'discard') this.#discard(slot);
    else if (verb === 'replace' && current.exit) this.#refill(slot);
    else if (current.id !== id || current.exit) return;
    else if (verb === 'replace') {
      if (this.context.spec.stopFirst) throw new Error('this service stops a worker before it starts the next');
      if (!standsBy) slot.candidate = this.#start(slot.name);
      this.#awaitOperator();
    } else {
      if (!standsBy && !this.context.spec.stopFirst) throw new Error('its replacement has gone, so it keeps running');
      if (standsBy) this.#refill(slot);
      current.stop();
    }
  }

  /** If no word comes from the operator, the service goes back to the workers it had. */
  #awaitOperator(): void {
    clearTimeout(this.#leaseTimer);
    this.#leaseTimer = setTimeout(() => this.#endLease(), leaseMs);
  }

  #endLease(): void {
    clearTimeout(this.#leaseTimer);
    this.#holder = null;
    for (const slot of this.#slots) this.#discard(slot);
    this.context.changed();
  }

  #discard(slot: Slot): void {
    const { candidate, current } = slot;
    slot.candidate = null;
    if (!candidate || candidate.exit) return;
    this.context.tell(candidate.pid, levels.warning, `the restart was given up, and worker ${current.pid} stays`);
    candidate.stop();
  }

  #refill(slot: Slot): void {
    clearTimeout(slot.respawn);
    slot.current = slot.candidate?.exit === null ? slot.candidate : this.#start(slot.name);
    slot.candidate = null;
    this.context.changed();
  }

  #start(slotName: string): Worker {
    const worker = new Worker(`${slotName}${++this.#serial}`, this.context);
    this.living.add(worker);
    if (worker.pid) this.context.tell(worker.pid, levels.notice, 'started');
    const ended = async (): Promise<void> => {
      const exit = await worker.exited;
      const { how, reason, heldJobs, asked } = exit;
      const record = { workerId: worker.id, at: Date.now(), how, reason, heldJobs, asked: asked || undefined };
      this.#exits = [...this.#exits.slice(1 - keptExits), record];
      // A stop-first worker's successor waits for its port or lock, which any of its processes may hold.
      if (this.context.spec.stopFirst) await worker.gone;
      this.#onExit(worker, exit);
      await worker.gone;
      this.living.delete(worker);
      this.context.changed();
    };
    void ended();
    return worker;
  }

  #onExit(worker: Worker, { crashed, asked, reason, livedMs }: Exit): void {
    const { tell, changed } = this.context;
    const slot = this.#slots.find(({ current }) => current === worker);
    const onTrial = this.#slots.find(({ candidate }) => candidate === worker);
    if (onTrial && !crashed && !asked) onTrial.candidate = this.#start(onTrial.name);
    changed();
    if (!slot || !crashed) {
      tell(worker.pid, crashed ? levels.error : levels.notice, `${crashed ? 'failed' : 'stopped'}: ${reason}`);
      if (slot) this.#refill(slot);
      return;
    }
    this.#crashes = [...this.#crashes.slice(1 - keptCrashes), { at: Date.now(), reason }];
    slot.failures = livedMs >= provenMs ? 0 : slot.failures + 1;
    const waitMs = slot.candidate?.exit === null ? 0 : Math.min(longestBackOffMs, firstBackOffMs * 2 ** slot.failures);
    tell(
      worker.pid,
      levels.error,
      `${reason}; starting another${waitMs < 1000 ? '' : ` in ${formatDuration(waitMs)}`}`,
    );
    slot.respawn = setTimeout(() => this.#refill(slot), waitMs);
  }
}
