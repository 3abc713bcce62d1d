import { sumKnown } from '../../collections.ts';
import type { ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';

/** A worker that could take jobs is most unlikely to get none while each of the others gets this many. */
const fairShare = 10;

function isWorking({ metrics, busy }: Pick<WorkerRow, 'metrics'> & { readonly busy?: number | null }): boolean {
  return Boolean(metrics.jobsPerSec || metrics.notificationsPerSec || metrics.errorsPerSec || busy);
}

function waitingJobs({ queues }: ServiceRow): number | null {
  return sumKnown(queues.map((queue) => (queue.paused ? 0 : queue.waiting)));
}

/** How things stood before a step. */
export type Before = { readonly row: WorkerRow; readonly service: ServiceRow };

/**
 * Looks for evidence that a replacement has taken up the old worker's work. The best is its own jobs. Where jobs are
 * counted only for the whole service, it is the number of workers that the queue has.
 */
export class WorkCheck {
  /** The replacement was seen with a job. */
  hasWorked = false;
  /** Jobs are counted for each worker. */
  readonly seesOwnJobs: boolean;
  readonly #wasWorking: boolean;
  /** For each queue by id, the count of its workers that shows that the replacement has joined them. */
  readonly #joinedAt = new Map<string, number>();
  #jobsPerOther = 0;
  #lastAt = performance.now();
  #waiting: number | null = null;
  #isQuiet = false;
  #isStalled = false;

  /** `readings` are from the preview and from the start of the step: work may come in bursts. */
  constructor(readings: readonly Before[], startsFirst: boolean) {
    // A row that stands for a queue's workers has the queue's counts, which its replacement shares while both run.
    const hasOwnCounts = ({ row }: Before): boolean =>
      row.metrics.jobsPerSec !== null &&
      !(startsFirst && row.parts.some(({ worker }) => worker.workerCount !== undefined));
    this.seesOwnJobs = readings.some(hasOwnCounts);
    this.#wasWorking = readings.some(({ row, service }) => isWorking(this.seesOwnJobs ? row : service));
    const { row, service } = readings.at(-1) as Before;
    // A worker that its job system lists is waited for by name.
    if (this.seesOwnJobs || row.parts.some(({ origin }) => origin.hasQueues)) return;
    const own = row.parts.flatMap(({ worker }) => worker.queues ?? []);
    for (const { id, name, consumers } of service.queues) {
      if (consumers && own.includes(name)) this.#joinedAt.set(id, consumers + Number(startsFirst));
    }
  }

  observe(service: ServiceRow, row: WorkerRow | undefined): void {
    const now = performance.now();
    const others = service.workers.filter((other) => other !== row && other.state === 'running');
    const counted = others.filter(({ metrics }) => metrics.jobsPerSec !== null);
    const perSec = sumKnown(counted.map(({ metrics }) => metrics.jobsPerSec)) ?? 0;
    this.#jobsPerOther += (perSec * (now - this.#lastAt)) / 1000 / Math.max(1, counted.length);
    this.#lastAt = now;
    this.#waiting = waitingJobs(service);
    this.#isQuiet = !this.#waiting && (counted.length > 0 ? !others.some(isWorking) : this.#waiting === 0);
    const isBusy = service.workers.some(isWorking) || service.queues.some(({ active }) => active);
    this.#isStalled = Boolean(this.#waiting) && service.metrics.jobsPerSec === 0 && !isBusy;
    this.hasWorked ||= row !== undefined && isWorking(row);
    for (const { id, consumers } of service.queues) {
      const needed = this.#joinedAt.get(id);
      if (needed === undefined || consumers === null) continue;
      // Other workers may leave meanwhile, so any rise counts.
      if (consumers >= needed) this.#joinedAt.clear();
      else this.#joinedAt.set(id, Math.min(needed, consumers + 1));
    }
  }

  /** Evidence can be had, and has not come yet. */
  get isAwaited(): boolean {
    if (this.hasWorked || !this.#wasWorking) return false;
    return this.seesOwnJobs ? !this.#isQuiet : this.#joinedAt.size > 0;
  }

  /** Only its service's jobs are counted, and that has stopped doing any although they wait. */
  get isStalled(): boolean {
    return this.#isStalled && this.#wasWorking && !this.seesOwnJobs;
  }

  /** When the wait is over: why the lack of evidence speaks against the replacement. Null if work was scarce. */
  get objection(): string | null {
    if (!this.seesOwnJobs) return 'has not connected to its queue';
    if (this.#waiting) return 'has done no job, though jobs are waiting,';
    return this.#jobsPerOther >= fairShare ? 'has done no job, though the other workers have,' : null;
  }
}
