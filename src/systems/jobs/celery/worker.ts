import { RateMeter } from '../../../rate-meter.ts';
import { cleanName } from '../../../text/clean.ts';

/** What a heartbeat, or the answer to a question, says. `at` is on our clock, and `stampedAt` on the worker's. */
export type Reading = {
  readonly at: number;
  readonly stampedAt: number;
  readonly active: number;
  /** Tasks that it has started, failed ones and retries included. */
  readonly processed: number;
};

export type RunningTask = { readonly name: string; readonly startedAt: number | null };

export type Pool = {
  /** How many tasks it can run at once. */
  readonly size: number;
  readonly kind: 'prefork' | 'autoscale' | 'solo' | 'other';
  readonly pids: readonly number[];
};

/** What only a question tells. */
export type Answers = { readonly at: number; readonly pool: Pool | null; readonly queues: readonly string[] | null };

/** Tasks are named when they are received. The names of more than this many unfinished ones are let go. */
const maxNames = 50_000;

/** hivetop run tells its workers apart by what it puts before the host. */
const runMark = /^run-\d+-\d+\./;

const newMeters = (): Record<'jobs' | 'errors' | 'busy', RateMeter> => ({
  jobs: new RateMeter(),
  errors: new RateMeter(),
  busy: new RateMeter(),
});

export function serviceOf(node: string): string {
  return cleanName(node.split('@')[0] || 'celery');
}

/** One worker process, with its pool. */
export class Worker {
  readonly id: string;
  readonly service: string;
  /** No other worker has its name, not even its replacement. */
  readonly hasOwnName: boolean;
  host: string | null;
  startedAt: number | null = null;
  /** When its process began, by the table of the source's machine. Null if it is not there, undefined until we look. */
  birth: number | null | undefined;
  version: string | null = null;
  /** How often it reports. Null for one that is known only from its task events. */
  periodMs: number | null = null;
  hasHeartbeats = false;
  /** It said goodbye, as it does when it begins to shut down and when it loses its connection. */
  offlineAt: number | null = null;
  hasLeft = false;
  latest: Reading | null = null;
  previous: Reading | null = null;
  answers: Answers | null = null;
  /** Whether it sends task events. Null until it has run a task. */
  sendsEvents: boolean | null = null;
  /** Its failed attempts, as its task events have told them: now, and at `latest`. */
  errors = 0;
  errorsAtLatest = 0;
  /** By task id. */
  readonly running = new Map<string, RunningTask>();
  readonly names = new Map<string, string>();
  #starts = 0;
  /** The time that it has spent in tasks, up to `#busyAt`. */
  #busyMs = 0;
  #busyAt = 0;
  #meters = newMeters();
  #hadTaskEvent = false;
  #silentReadings = 0;
  #excess = 0;

  /** In a container, a worker and its successors have the same name and pid, and `generation` counts them. */
  constructor(
    readonly node: string,
    readonly pid: number,
    readonly generation: number,
    public heardAt: number,
  ) {
    this.id = cleanName(`${node}:${pid}${generation > 0 ? `#${generation}` : ''}`, 1000);
    this.service = serviceOf(node);
    const place = node.slice(node.indexOf('@') + 1);
    this.hasOwnName = runMark.test(place);
    this.host = cleanName(place.replace(runMark, '')) || null;
  }

  /** Its pool was idle from one reading to the next, so it holds no task that could run. */
  get isSettled(): boolean {
    const { latest, previous } = this;
    return latest?.active === 0 && previous?.active === 0 && latest.processed === previous.processed;
  }

  /** Tasks started and failed in a second, and how many run on average. */
  get rates(): Record<'jobs' | 'errors' | 'busy', number | null> {
    const { jobs, errors, busy } = this.#meters;
    return { jobs: jobs.perSec, errors: errors.perSec, busy: busy.perSec };
  }

  take(reading: Reading): void {
    const { latest } = this;
    const hasWorked = latest !== null && (reading.processed > latest.processed || reading.active < latest.active);
    this.#silentReadings = this.#hadTaskEvent ? 0 : this.#silentReadings + Number(hasWorked);
    // A heartbeat can overtake the events of a task that has only just begun.
    if (hasWorked && this.#silentReadings > (this.sendsEvents ? 1 : 0)) this.noteEvents(false);
    this.#hadTaskEvent = false;
    [this.previous, this.latest, this.errorsAtLatest] = [latest, reading, this.errors];
    this.#measure(reading.processed, reading.stampedAt, reading.at);
    this.#dropEndedTasks(reading.active);
  }

  /** For one that does not report, its task events are all there is to count. */
  measureEvents(now: number): void {
    if (this.periodMs === null) this.#measure(this.#starts, now, now);
  }

  /** Readings of another period come from another origin, and do not go with those so far. */
  setPeriod(periodMs: number | null): void {
    if (periodMs !== this.periodMs)
      [this.periodMs, this.latest, this.previous, this.#meters] = [periodMs, null, null, newMeters()];
  }

  noteEvents(areOn: boolean): void {
    this.#hadTaskEvent = areOn;
    if (areOn === this.sendsEvents) return;
    this.sendsEvents = areOn;
    if (areOn) return;
    this.#meters = { ...newMeters(), jobs: this.#meters.jobs };
    this.running.clear();
    this.names.clear();
  }

  nameTask(id: string, name: string): void {
    if (this.names.size >= maxNames) this.names.clear();
    this.names.set(id, name);
  }

  startTask(id: string, name: string, now: number): void {
    this.#countBusyTime(now);
    this.#starts++;
    if (this.running.size >= maxNames) this.running.clear();
    this.running.set(id, { name, startedAt: now });
  }

  endTask(id: string, now: number): void {
    this.#countBusyTime(now);
    this.names.delete(id);
    this.running.delete(id);
  }

  /** Events were missed, so what was made of them no longer holds. */
  forgetEvents(): void {
    [this.latest, this.previous, this.answers] = [null, null, null];
    this.#meters = newMeters();
    this.running.clear();
  }

  #countBusyTime(now: number): void {
    this.#busyMs += this.running.size * (now - this.#busyAt);
    this.#busyAt = now;
  }

  #measure(started: number, stampedAt: number, now: number): void {
    const { jobs, errors, busy } = this.#meters;
    this.#countBusyTime(now);
    jobs.add(started, stampedAt);
    if (this.sendsEvents === false) return;
    errors.add(this.errors, stampedAt);
    busy.add(this.#busyMs / 1000, now);
  }

  /** A task that raises `Ignore` ends without an event. Which it was cannot be told, so the oldest go. */
  #dropEndedTasks(active: number): void {
    const excess = Math.max(0, this.running.size - active);
    const ended = Math.min(excess, this.#excess);
    for (const id of [...this.running.keys()].slice(0, ended)) this.running.delete(id);
    this.#excess = excess - ended;
  }
}
