import { mayBeHigher } from '../../fleet/aggregate.ts';
import type { WholeFleet } from '../../fleet/fleet.ts';
import type { ServiceRow, WorkerRow } from '../../fleet/snapshot.ts';
import { type Bounds, errorRatio, type Metrics, unknownMetrics } from '../../model/metrics.ts';
import { formatPercent } from '../../text/format.ts';

/** A rise in the error ratio smaller than this is not held against a replacement. */
const tolerance = 0.05;
/** A rise this large needs no second look. */
const plainlyWorse = 0.5;

/** Where jobs are not counted, every error stands for a failed job. */
function ratioOf(metrics: Metrics): number | null {
  return errorRatio({ ...metrics, jobsPerSec: metrics.jobsPerSec ?? 0 });
}

type Figures = {
  readonly metrics: Metrics;
  readonly bounds?: Bounds;
  readonly workers: number;
  readonly shared: boolean;
};

/** A service's own figures, or the `shared` ones of its job system where only those count jobs. */
export function serviceFigures(service: ServiceRow): Figures {
  const whole = service.origins.find(({ observation }) => observation.totals);
  if (!whole || service.metrics.jobsPerSec !== null)
    return { metrics: service.metrics, bounds: service.bounds, workers: service.workerCount || 1, shared: false };
  const shared = whole.workersInTotals > service.workers.length;
  return { metrics: { ...unknownMetrics, ...whole.observation.totals }, workers: whole.workersInTotals || 1, shared };
}

function figuresAround(fleet: WholeFleet, row: WorkerRow): Figures {
  const service = fleet.services.find(({ name }) => name === row.service);
  return service ? serviceFigures(service) : { metrics: unknownMetrics, workers: 1, shared: false };
}

/** The error ratio that a worker's replacement must not exceed. Null while nothing is known. */
export function baselineFor(fleet: WholeFleet, row: WorkerRow): number | null {
  const ratios = [ratioOf(row.metrics), ratioOf(figuresAround(fleet, row).metrics)].filter((ratio) => ratio !== null);
  return ratios.length > 0 ? Math.max(...ratios) : null;
}

/** Adds up a replacement's jobs and errors while it is watched, and weighs them against the baseline. */
export class ErrorCheck {
  /** Errors are counted for it, or for its service. */
  areKnown = false;
  /** Its system counts only some of them. */
  mayMissSome = false;
  #attempts = 0;
  #errors = 0;
  /** Shared figures show one worker's errors diluted by the others' work. */
  #workers = 1;
  #hasOwn = false;
  #lastAt: number | null = null;

  constructor(private readonly baselineOf: () => number) {}

  private get baseline(): number {
    return this.baselineOf();
  }

  observe(fleet: WholeFleet, row: WorkerRow): void {
    const hasOwn = row.metrics.errorsPerSec !== null;
    // Its own figures replace the shared ones that stood in until they came.
    if (hasOwn && !this.#hasOwn) [this.#attempts, this.#errors, this.#hasOwn] = [0, 0, true];
    const { metrics, bounds, workers } = this.#hasOwn
      ? { metrics: row.metrics, bounds: row.bounds, workers: 1 }
      : figuresAround(fleet, row);
    const now = performance.now();
    const seconds = (now - (this.#lastAt ?? now)) / 1000;
    this.#lastAt = now;
    if (metrics.errorsPerSec === null) return;
    this.areKnown = true;
    this.mayMissSome = mayBeHigher(bounds?.errorsPerSec);
    this.#workers = workers;
    this.#errors += metrics.errorsPerSec * seconds;
    this.#attempts +=
      Math.max((metrics.jobsPerSec ?? 0) + (metrics.notificationsPerSec ?? 0), metrics.errorsPerSec) * seconds;
  }

  /** Null until a job was seen. */
  get ratio(): number | null {
    return this.#attempts > 0 ? this.#errors / this.#attempts : null;
  }

  /** `doubtful` is worse than before by a margin that chance could explain, and calls for a longer look. */
  get verdict(): 'fine' | 'doubtful' | 'worse' {
    const rise = (this.ratio ?? 0) - this.baseline;
    if (rise <= tolerance / this.#workers) return 'fine';
    return rise * this.#workers >= plainlyWorse && this.#attempts >= 5 ? 'worse' : 'doubtful';
  }

  /** After the longer look: worse by more than three standard errors of the two samples. */
  get isBeyondChance(): boolean {
    return this.#exceeds(this.baseline);
  }

  /** For a test that is repeated many times: it also allows for a baseline that was low by chance. */
  get hasClearlyRisen(): boolean {
    return this.#exceeds(((this.ratio ?? 0) + this.baseline) / 2);
  }

  #exceeds(likelyRatio: number): boolean {
    const spread = Math.sqrt((2 * likelyRatio * (1 - likelyRatio)) / Math.max(1, this.#attempts));
    return (this.ratio ?? 0) - this.baseline > tolerance / this.#workers + 3 * spread;
  }

  describe(): string {
    return `${formatPercent((100 * this.#errors) / this.#attempts)} of jobs are failing, against ${formatPercent(100 * this.baseline)} before`;
  }
}
