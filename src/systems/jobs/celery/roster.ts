import type { Machine } from '../../../model/machine.ts';
import { asPid } from '../../../process/pid.ts';
import { asAmount, asName, type Fields } from '../../../text/wire.ts';
import { type Reading, Worker } from './worker.ts';

const maxWorkers = 10_000;
/** A worker that is silent this long past its heartbeat is taken for dead. */
const leftAfterMs = 30_000;
/** After its goodbye: one with no task exits at once, and of one that drains nothing more is heard. */
const exitMs = { idle: 3000, draining: 60_000 };
/** One that has left is kept this long, to know it again if it was only cut off. */
const rememberMs = 600_000;

/** A worker by its node name and pid, since names can repeat. */
export function workerKey(node: string, pid: number): string {
  return `${pid} ${node}`;
}

/** The workers that have been heard from. */
export class Roster {
  isCut = false;
  /** Silence before this time is not the workers' own. */
  listensSince = Date.now();
  /** Silence is judged as of this time. */
  #judgedAt = 0;
  #last: Worker | undefined;

  /** `workers` is by `workerKey`, and outlives the connection. */
  constructor(
    private readonly workers: Map<string, Worker>,
    private readonly machine: Machine,
  ) {}

  get present(): Worker[] {
    return [...this.workers.values()].filter(({ hasLeft }) => !hasLeft);
  }

  /** Those that would get a control message. */
  get listening(): Worker[] {
    return this.present.filter(({ offlineAt }) => offlineAt === null);
  }

  /** Those of the workers that have lately left too. */
  get services(): Set<string> {
    return new Set([...this.workers.values()].map(({ service }) => service));
  }

  find(id: string): Worker | undefined {
    return this.present.find((worker) => worker.id === id);
  }

  /** The worker that sent an event or an answer. */
  sender(node: unknown, pid: unknown, now: number): Worker | undefined {
    let worker = this.#last;
    if (!worker || worker.pid !== pid || worker.node !== node) {
      const id = asPid(pid);
      if (typeof node !== 'string' || id === null) return undefined;
      worker = this.workers.get(workerKey(node, id)) ?? this.#add(node, id, 0, now);
      this.#last = worker;
    }
    if (worker) worker.heardAt = now;
    // What it had buffered may follow its goodbye.
    if (worker && !worker.hasHeartbeats) worker.offlineAt = null;
    if (worker?.offlineAt === null) worker.hasLeft = false;
    return worker;
  }

  /** Takes `worker-online`, `worker-heartbeat` and `worker-offline`. */
  takeHeartbeat(event: Fields, now: number): void {
    const sender = this.sender(event.hostname, event.pid, now);
    const [active, processed] = [asAmount(event.active), asAmount(event.processed)];
    // One that somebody asked for has no counts.
    if (!sender || active === null || processed === null) return;
    const isOnline = event.type === 'worker-online';
    const isNew = isOnline && processed === 0;
    const worker = this.#current(sender, processed, isNew && sender.hasHeartbeats, now);
    if (isNew) worker.startedAt ??= now;
    // After a reconnect its queues may differ.
    if (isOnline) worker.answers = null;
    // Readings from answers are on another clock.
    if (!worker.hasHeartbeats) worker.setPeriod(null);
    worker.hasHeartbeats = true;
    worker.setPeriod((asAmount(event.freq) || 2) * 1000);
    worker.version = asName(event.sw_ver);
    worker.hasLeft = false;
    worker.offlineAt = event.type === 'worker-offline' ? now : null;
    worker.take({ at: now, stampedAt: (asAmount(event.timestamp) ?? now / 1000) * 1000, active, processed });
  }

  /** Takes the answers of a worker. They stand in for the heartbeats of one that sends none. */
  takeAnswer(sender: Worker, reading: Reading, periodMs: number): Worker {
    if (sender.hasHeartbeats) return sender;
    const worker = this.#current(sender, reading.processed, false, reading.at);
    worker.setPeriod(periodMs);
    // Readings in quick succession would not show that it is idle.
    if (reading.at - (worker.latest?.at ?? 0) >= periodMs / 2) worker.take(reading);
    return worker;
  }

  /** For how long it has been silent, if that is longer than it should be. */
  silenceOf(worker: Worker, now: number = this.#judgedAt): number | null {
    const silentMs = now - Math.max(worker.heardAt, this.listensSince);
    return worker.periodMs !== null && silentMs > 2 * worker.periodMs + 3000 ? silentMs : null;
  }

  /** Decides who has left. Everything that was sent before `now` has arrived. */
  async judge(now: number): Promise<void> {
    this.#judgedAt = now;
    const inDoubt = (worker: Worker): boolean => worker.offlineAt !== null || this.silenceOf(worker) !== null;
    await this.#lookUp(this.present.filter((one) => one.birth === undefined || (one.birth !== null && inDoubt(one))));
    for (const [key, worker] of this.workers) {
      worker.hasLeft ||= worker.birth === null && this.#seemsGone(worker, now);
      worker.measureEvents(Date.now());
      if (worker.hasLeft && now - worker.heardAt > rememberMs) this.workers.delete(key);
    }
    this.#last = undefined;
  }

  #seemsGone(worker: Worker, now: number): boolean {
    const { offlineAt, latest, periodMs, heardAt, answers, running } = worker;
    if (offlineAt !== null) return Date.now() - offlineAt > (latest?.active ? exitMs.draining : exitMs.idle);
    if (periodMs === null) return now - heardAt > (running.size > 0 ? rememberMs : exitMs.draining);
    const silentMs = this.silenceOf(worker);
    if (silentMs === null) return false;
    const isReplaced = this.present.some((other) => other.node === worker.node && (other.startedAt ?? 0) > heardAt);
    return isReplaced || silentMs > (answers?.pool?.kind === 'solo' ? rememberMs : leftAfterMs + periodMs);
  }

  /** For a worker on the source's machine, its process tells its start, its real host, and when it has exited. */
  async #lookUp(workers: readonly Worker[]): Promise<void> {
    const { machine } = this;
    if (workers.length === 0) return;
    const table =
      machine.whyNoShell === null ? await machine.processes(workers.map(({ pid }) => pid)).catch(() => null) : null;
    for (const worker of workers) {
      const stat = table?.stat(worker.pid);
      if (worker.birth !== undefined) {
        worker.hasLeft ||= table !== null && (!stat || stat.zombie || stat.birth !== worker.birth);
        continue;
      }
      const [command, host] = [(stat && table?.command(worker.pid)) || '', worker.host ?? ''];
      // A node name may end in the host's full name, in its short one, or in anything that its command line says.
      const namesHost = `.${host}.`.includes(`.${machine.host.split('.')[0]}.`);
      const isNamedSo = command.split(/[\s=:]/).some((word) => [host, worker.node, `-n${host}`].includes(word));
      const isHere = table && stat && /celery/.test(command) && (namesHost || isNamedSo);
      worker.birth = isHere ? stat.birth : null;
      if (isHere) [worker.host, worker.startedAt] = [machine.host, table.startedAt(stat)];
    }
  }

  /** Its successor under the same name and pid, if the signs are that it has one. */
  #current(worker: Worker, processed: number, hasRestarted: boolean, now: number): Worker {
    // An idle worker that reconnects looks like a new one, unless its process is in sight.
    const isNew = processed < (worker.latest?.processed ?? 0) || (hasRestarted && !worker.birth);
    if (!isNew) return worker;
    this.workers.delete(workerKey(worker.node, worker.pid));
    this.#last = this.#add(worker.node, worker.pid, worker.generation + 1, now);
    return this.#last ?? worker;
  }

  #add(node: string, pid: number, generation: number, now: number): Worker | undefined {
    this.isCut = this.workers.size >= maxWorkers;
    if (this.isCut) return undefined;
    const worker = new Worker(node, pid, generation, now);
    this.workers.set(workerKey(node, pid), worker);
    return worker;
  }
}
