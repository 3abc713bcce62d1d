import { levels } from '../../../model/log-entry.ts';
import type { Bounds } from '../../../model/metrics.ts';
import type { JobClassObservation } from '../../../model/observation.ts';
import type { LogRequest } from '../../../model/source.ts';
import { RateMeter } from '../../../rate-meter.ts';
import { cleanName, cleanText } from '../../../text/clean.ts';
import { asAmount, type Fields } from '../../../text/wire.ts';
import type { Roster } from './roster.ts';
import type { Worker } from './worker.ts';

/** Where failures go. */
export type FailureStream = {
  follower(): LogRequest | null;
  serviceLabel(name: string): string;
};

/** The name of a task that was received before we listened. */
export const unknownTask = '(unknown)';
const maxClasses = 1000;
const durationsKept = 1000;
const forgetAfterMs = 300_000;

/** The recent runs of the tasks of one name. */
class TaskClass {
  runs = 0;
  errors = 0;
  seenAt = 0;
  readonly #meters = { runs: new RateMeter(), errors: new RateMeter() };
  readonly #durations = new Float32Array(durationsKept);
  #timed = 0;
  #times: Pick<JobClassObservation, 'meanMs' | 'duration'> | null = { meanMs: null };

  /** None had ended at `since`. */
  constructor(
    readonly name: string,
    since: number,
  ) {
    this.#meters.runs.add(0, since);
    this.#meters.errors.add(0, since);
  }

  addDuration(ms: number): void {
    this.#durations[this.#timed++ % durationsKept] = ms;
    this.#times = null;
  }

  observe(now: number): JobClassObservation {
    if (!this.#times) {
      const sorted = this.#durations.slice(0, this.#timed).sort();
      const at = (share: number): number => sorted[Math.ceil(share * sorted.length) - 1] ?? 0;
      const meanMs = sorted.reduce((sum, ms) => sum + ms, 0) / sorted.length;
      this.#times = { meanMs, duration: { p50Ms: at(0.5), p95Ms: at(0.95), p99Ms: at(0.99) } };
    }
    const { runs, errors } = this.#meters;
    return {
      name: this.name,
      jobsPerSec: runs.add(this.runs, now),
      errorsPerSec: errors.add(this.errors, now),
      ...this.#times,
    };
  }
}

/** Turns task events into running tasks, counts, durations and log entries. Nothing is kept of a task that has ended. */
export class TaskEvents {
  readonly #classes = new Map<string, TaskClass>();
  #observedAt = Date.now();

  constructor(
    private readonly roster: Roster,
    private readonly stream: FailureStream,
  ) {}

  take(event: Fields, now: number): void {
    const { type, uuid: id } = event;
    // A producer sends that one.
    if (type === 'task-sent' || typeof id !== 'string') return;
    const worker = this.roster.sender(event.hostname, event.pid, now);
    if (!worker) return;
    worker.noteEvents(true);
    switch (type) {
      case 'task-received':
        if (typeof event.name === 'string') worker.nameTask(id, this.#classOf(event.name, now).name);
        break;
      case 'task-started':
        worker.startTask(id, worker.names.get(id) ?? unknownTask, now);
        break;
      case 'task-succeeded': {
        const [own, seconds] = [this.#end(worker, id, now), asAmount(event.runtime)];
        if (seconds !== null) own.addDuration(seconds * 1000);
        break;
      }
      case 'task-failed':
      case 'task-retried':
        this.#fail(worker, id, event, now);
        break;
      case 'task-rejected':
      case 'task-revoked':
        worker.endTask(id, now);
    }
  }

  /** `isPartial`: some workers send no events. */
  classes(isPartial: boolean): JobClassObservation[] {
    const now = Date.now();
    this.#observedAt = now;
    for (const [name, { seenAt }] of this.#classes) if (now - seenAt > forgetAfterMs) this.#classes.delete(name);
    const all = [...this.#classes.values()].map((one) => one.observe(now));
    const shown = all.filter(({ name, jobsPerSec }) => name !== unknownTask || jobsPerSec !== 0);
    if (!isPartial && !shown.some(({ name }) => name === unknownTask)) return shown;
    const bounds: Bounds = { jobsPerSec: 'atLeast', errorsPerSec: 'atLeast' };
    return shown.map((one) => ({ ...one, bounds }));
  }

  #classOf(given: string, now: number): TaskClass {
    let own = this.#classes.get(given);
    if (!own) {
      const name = this.#classes.size < maxClasses ? cleanName(given) : '(other)';
      own = this.#classes.get(name) ?? new TaskClass(name, this.#observedAt);
      this.#classes.set(name, own);
    }
    own.seenAt = now;
    return own;
  }

  #end(worker: Worker, id: string, now: number): TaskClass {
    const own = this.#classOf(worker.names.get(id) ?? worker.running.get(id)?.name ?? unknownTask, now);
    worker.endTask(id, now);
    own.runs++;
    return own;
  }

  #fail(worker: Worker, id: string, { type, exception, traceback }: Fields, now: number): void {
    const own = this.#end(worker, id, now);
    own.errors++;
    worker.errors++;
    const live = this.stream.follower()?.live;
    if (!live) return;
    const isRetried = type === 'task-retried';
    const cause = typeof exception === 'string' ? `: ${cleanName(exception, 2000)}` : '';
    const trace = typeof traceback === 'string' && traceback ? `\n${cleanText(traceback).trimEnd()}` : '';
    live({
      time: now,
      level: isRetried ? levels.warning : levels.error,
      service: this.stream.serviceLabel(worker.service),
      host: worker.host,
      pool: null,
      pid: worker.pid,
      failure: { queue: null },
      message: `${own.name}[${cleanName(id)}] ${isRetried ? 'will be retried' : 'failed'}${cause}${trace}`,
    });
  }
}
