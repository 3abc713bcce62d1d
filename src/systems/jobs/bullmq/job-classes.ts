import { getOrAdd, groupBy } from '../../../collections.ts';
import type { JobClassObservation, Percentiles } from '../../../model/observation.ts';
import { keepUnchanged } from '../../kit/unchanged.ts';
import { type Activity, recentMs } from './activity.ts';
import type { Attempt } from './attempts.ts';

const samplesPerClass = 1000;
/** Some applications put an id into each job's name. */
const classesPerQueue = 100;
const [otherClasses, unknownClass] = ['(other)', '(unknown)'];

function percentiles(values: readonly (number | null)[]): Percentiles | undefined {
  const sorted = Float64Array.from(values.filter((value) => value !== null)).sort();
  const at = (share: number): number => sorted[Math.ceil(share * sorted.length) - 1] ?? 0;
  return sorted.length > 0 ? { p50Ms: at(0.5), p95Ms: at(0.95) } : undefined;
}

/** The other arguments change whenever `samples` does. */
const timesOf = keepUnchanged((samples: readonly Attempt[], _count: number, _newest: Attempt | undefined) => {
  const durations = samples.map(({ durationMs }) => durationMs).filter((ms) => ms !== null);
  return {
    meanMs: durations.length > 0 ? durations.reduce((sum, ms) => sum + ms, 0) / durations.length : null,
    duration: percentiles(durations),
    wait: percentiles(samples.map(({ waitMs }) => waitMs)),
  };
});

/** One queue's recent attempts, by the name of their job. */
export class JobClasses {
  readonly #recent = new Map<string, Attempt[]>();

  /** Takes attempts oldest first. */
  add(attempts: readonly Attempt[]): void {
    for (const attempt of attempts) getOrAdd(this.#recent, this.#classOf(attempt), () => []).push(attempt);
    for (const samples of this.#recent.values()) samples.splice(0, samples.length - samplesPerClass);
  }

  /** `now` is on the server's clock, or null where that is not known. */
  observe(queue: string, activity: Activity, now: number | null): JobClassObservation[] {
    if (this.#recent.size === 0) return [];
    const { window } = activity;
    const byClass = groupBy(window?.attempts ?? [], (attempt) => this.#classOf(attempt));
    // The attempts without a name belong to some of the classes.
    const isPartial = byClass.has(unknownClass);
    const bound =
      isPartial && window?.bound === 'atMost' ? 'about' : (window?.bound ?? (isPartial ? 'atLeast' : undefined));
    return [...this.#recent].flatMap(([name, samples]) => {
      const kept = now === null ? 0 : samples.findIndex(({ event }) => event.at > now - recentMs);
      samples.splice(0, kept < 0 ? samples.length : kept);
      if (samples.length === 0) this.#recent.delete(name);
      const attempts = byClass.get(name) ?? [];
      if (samples.length === 0 || (name === unknownClass && attempts.length === 0)) return [];
      return {
        name,
        queue,
        jobsPerSec: window && attempts.length / window.seconds,
        errorsPerSec: window && attempts.filter(({ ending }) => ending !== 'completed').length / window.seconds,
        ...timesOf(samples, samples.length, samples.at(-1)),
        ...(bound && { bounds: { jobsPerSec: bound, errorsPerSec: bound } }),
      };
    });
  }

  #classOf({ name }: Attempt): string {
    if (name === null) return unknownClass;
    return this.#recent.has(name) || this.#recent.size < classesPerQueue ? name : otherClasses;
  }
}
