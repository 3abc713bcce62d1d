import type { Socket } from 'node:net';
import type { JobSet } from '../model/job-controls.ts';
import { type DemoService, demoServices, type JobRequest } from './services.ts';

/** A job is replaced whenever it changes, so one that was read earlier can be told from it. */
export type DemoJob = {
  readonly id: string;
  readonly input: object;
  readonly set: JobSet;
  /** When it entered its set; for a delayed job, when it is due. */
  readonly time: number;
  readonly attempts: number;
  readonly error: string | null;
};

/** The producers hold back at this backlog, and no more failures are kept, so the demo can run for days. */
const mostInSet = 5000;
let lastId = 1000;

/** One service's jobs, and the workers that are connected to it. */
export class Queue {
  /** By id, oldest first. */
  readonly sets: Readonly<Record<JobSet, Map<string, DemoJob>>> = {
    waiting: new Map(),
    active: new Map(),
    delayed: new Map(),
    failed: new Map(),
  };
  readonly counts = { arrivals: 0, jobs: 0, errors: 0 };
  /** The ids of the jobs that each holds. */
  readonly workers = new Map<Socket, Set<string>>();
  isPaused = false;
  /** A worker is here once for each job that it has asked for. */
  #askers: Socket[] = [];
  readonly #leaving = new WeakSet<Socket>();

  constructor(readonly name: DemoService) {}

  /** With `dueAt` the job is delayed until then. */
  add(dueAt?: number): void {
    if (this.sets.waiting.size >= mostInSet) return;
    const job = { id: String(++lastId), input: demoServices[this.name].newArguments(), attempts: 0, error: null };
    this.put({ ...job, set: dueAt === undefined ? 'waiting' : 'delayed', time: dueAt ?? Date.now() });
  }

  put(job: DemoJob): void {
    const set = this.sets[job.set].set(job.id, job);
    if (job.set === 'waiting') this.counts.arrivals++;
    if (job.set === 'failed' && set.size > mostInSet) set.delete(set.keys().next().value as string);
  }

  move(job: DemoJob, set: JobSet, changes: Partial<DemoJob> = {}): void {
    this.sets[job.set].delete(job.id);
    this.put({ ...job, set, time: Date.now(), ...changes });
  }

  hear(worker: Socket, { ended, leaving }: JobRequest): void {
    const held = this.workers.get(worker) ?? new Set();
    this.workers.set(worker, held);
    const job = ended && held.delete(ended.id) && this.sets.active.get(ended.id);
    if (job) this.#end(job, ended.error);
    if (leaving) this.#leaving.add(worker);
    if (!this.#leaving.has(worker)) this.#askers.push(worker);
    else {
      this.#askers = this.#askers.filter((other) => other !== worker);
      if (held.size === 0) worker.end();
    }
    this.handOut();
  }

  /** The jobs of a worker that died go back into the queue. */
  forget(worker: Socket): void {
    for (const id of this.workers.get(worker) ?? []) this.move(this.sets.active.get(id) as DemoJob, 'waiting');
    this.workers.delete(worker);
    this.#askers = this.#askers.filter((other) => other !== worker);
  }

  handOut(): void {
    for (const job of this.sets.delayed.values()) if (job.time <= Date.now()) this.move(job, 'waiting');
    for (const job of this.sets.waiting.values()) {
      const worker = this.isPaused ? undefined : this.#askers.shift();
      if (!worker) return;
      this.move(job, 'active', { attempts: job.attempts + 1, error: null });
      this.workers.get(worker)?.add(job.id);
      worker.write(`${JSON.stringify({ id: job.id, input: job.input })}\n`);
    }
  }

  #end(job: DemoJob, error: string | undefined): void {
    this.counts.jobs++;
    if (error === undefined) this.sets.active.delete(job.id);
    else {
      this.counts.errors++;
      this.move(job, 'failed', { error });
    }
  }
}
