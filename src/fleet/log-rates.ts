import { getOrAdd } from '../collections.ts';
import type { LogEntry } from '../model/log-entry.ts';
import { type PastSeries, pastMs } from '../model/past.ts';
import { Steps } from '../systems/kit/past-samples.ts';
import type { ServiceRow } from './snapshot.ts';

const stepMs = 5000;
/** By then the live rates show which figures the patterns can tell. */
const settleMs = 3000;
/** Stored logs that come later than this are left alone, so that no entry costs anything for long. */
const openingMs = 120_000;
const ourClock = { toLocal: (time: number): number => time };

type Stored = {
  readonly times: Record<NonNullable<LogEntry['job']>, number[]>;
  /** For each place that writes a log of its own, how far back that was read. */
  readonly oldest: Map<string, number>;
};

/** The rates of the time before we came, from the stored log lines that a keeper's patterns mark as jobs. */
export class LogRates {
  readonly #services = new Map<string, Stored>();
  #hasNews = false;
  #dueAt: number | undefined;
  #openedAt = Number.POSITIVE_INFINITY;
  #isOver = false;

  add({ service, time, host, pool, job }: LogEntry): void {
    if (this.#isOver || !job || time >= this.#openedAt) return;
    const make = (): Stored => ({ times: { started: [], done: [], failed: [] }, oldest: new Map() });
    const { times, oldest } = getOrAdd(this.#services, service, make);
    times[job].push(time);
    oldest.set(`${host} ${pool}`, Math.min(time, oldest.get(`${host} ${pool}`) ?? time));
    this.#hasNews = true;
  }

  /** Gives them once they are known, and again if more stored lines have come. */
  take(services: readonly ServiceRow[], now: number, openedAt: number | null): PastSeries[] {
    this.#openedAt = openedAt ?? this.#openedAt;
    this.#isOver = now - this.#openedAt > openingMs;
    if (this.#isOver) this.#services.clear();
    if (!this.#hasNews || openedAt === null) return [];
    this.#dueAt ??= now + settleMs;
    if (now < this.#dueAt) return [];
    [this.#hasNews, this.#dueAt] = [false, undefined];
    return [...this.#services].map(([service, { times, oldest }]) => {
      const live = services.find(({ names }) => names.includes(service))?.metrics;
      const firsts = [...oldest.values()].sort((a, b) => a - b);
      const steps = new Steps(Math.max(firsts[0] ?? openedAt, now - pastMs), openedAt, stepMs);
      const [started, done, failed] = [steps.tally(times.started), steps.tally(times.done), steps.tally(times.failed)];
      const hasErrors = times.failed.length > 0 || typeof live?.errorsPerSec === 'number';
      const hasEnds = times.done.length > 0;
      const hasJobs = hasEnds || times.started.length > 0 || typeof live?.jobsPerSec === 'number';
      // Some frameworks print no end for an attempt that will be retried.
      const hidesErrors =
        hasEnds && times.started.length > 1.02 * (times.done.length + times.failed.length) + firsts.length;
      const samples = steps.samples(ourClock, (step, seconds) => {
        const errors = failed[step] ?? 0;
        const jobs = hasEnds || times.started.length === 0 ? (done[step] ?? 0) + errors : (started[step] ?? 0);
        const isPartial = hidesErrors || steps.span(step).to <= (firsts.at(-1) ?? 0);
        if (seconds < 1) return null;
        return {
          jobsPerSec: hasJobs ? jobs / seconds : undefined,
          errorsPerSec: hasErrors ? errors / seconds : undefined,
          ...(isPartial && { isPartial }),
        };
      });
      return { service, samples };
    });
  }
}
