import { getOrAdd } from '../../../collections.ts';
import type { JobClassObservation } from '../../../model/observation.ts';
import { RateMeter } from '../../../rate-meter.ts';
import { cleanName } from '../../../text/clean.ts';
import { ReadSchedule } from '../../kit/read-schedule.ts';
import type { FailedJob } from './failed-index.ts';
import type { Keyspace } from './keyspace.ts';
import { MeasuredNames, mostMeasured, Throughput } from './throughput.ts';

/** The successes of one queue or class, and their mean runtime. */
export class RuntimeMeter {
  /** Of the latest jobs that were seen to finish, or else of those since the last snapshot. */
  meanMs: number | null = null;
  readonly #jobs = new RateMeter();
  readonly #busyMs = new RateMeter();
  readonly #throughput: Throughput;

  constructor(space: Keyspace, subject: string) {
    this.#throughput = new Throughput(space, subject);
  }

  get perSec(): number | null {
    return this.#jobs.perSec;
  }

  /** Gives how many jobs have succeeded since the last read. */
  async read(): Promise<number> {
    const count = await this.#throughput.read();
    const { total, current } = this.#throughput;
    const [jobs, busyMs] = [this.#jobs.add(total?.jobs ?? 0), this.#busyMs.add(total?.ms ?? 0)];
    if (jobs && busyMs !== null) this.meanMs = busyMs / jobs;
    else if (current.jobs > 0) this.meanMs ??= current.ms / current.jobs;
    return count;
  }
}

type JobClass = { readonly successes: RuntimeMeter; readonly errors: RateMeter; failures: number };

/** Rates and runtimes by the job's class. */
export class JobClasses {
  readonly #measured: MeasuredNames;
  readonly #classes = new Map<string, JobClass>();
  readonly #schedule: ReadSchedule<JobClass>;
  #lastAt: number | undefined;

  constructor(private readonly space: Keyspace) {
    this.#measured = new MeasuredNames(space, 'job');
    this.#schedule = new ReadSchedule({ intervalMs: space.link.intervalMs, restMsPerItem: 30 });
  }

  async read(): Promise<void> {
    await this.#measured.read();
    for (const name of this.#measured.names) this.#classOf(name);
    await this.#schedule.run(this.#classes.values(), async ({ successes }) => {
      await successes.read();
      return successes.perSec !== 0;
    });
  }

  /** Call it once in each poll. */
  count(failures: readonly FailedJob[]): void {
    for (const { name } of failures) {
      const jobClass = this.#classOf(name);
      if (jobClass) jobClass.failures++;
    }
    this.#lastAt = performance.now();
    for (const { errors, failures: total } of this.#classes.values()) errors.add(total, this.#lastAt);
  }

  /** `isPart`: attempts that are tried again are missing. */
  observe(isPart: boolean): JobClassObservation[] {
    return [...this.#classes].flatMap(([name, { successes, errors, failures }]) => {
      if (successes.meanMs === null && failures === 0) return [];
      const errorsPerSec = errors.perSec;
      // A class that has only failed has no count of its own.
      const successesPerSec = successes.meanMs === null ? 0 : successes.perSec;
      return {
        name: cleanName(name),
        jobsPerSec: successesPerSec === null || errorsPerSec === null ? null : successesPerSec + errorsPerSec,
        errorsPerSec,
        meanMs: successes.meanMs,
        ...(isPart && { bounds: { jobsPerSec: 'atLeast', errorsPerSec: 'atLeast' } }),
      };
    });
  }

  #classOf(name: string): JobClass | undefined {
    if (this.#classes.size >= mostMeasured) return this.#classes.get(name);
    return getOrAdd(this.#classes, name, () => {
      const errors = new RateMeter();
      if (this.#lastAt !== undefined) errors.add(0, this.#lastAt);
      return { successes: new RuntimeMeter(this.space, `job:${name}`), errors, failures: 0 };
    });
  }
}
