import { getOrAdd } from '../../collections.ts';
import type { Observation } from '../../model/observation.ts';
import { JobCounter } from '../../process/output/counter.ts';
import type { OutputMatcher } from '../../process/output/patterns.ts';

/** Any number of workers may write to a file, so its starts and ends are never paired. */
const unknownWriters = 1000;

/** The services of a source's files, with the jobs that their lines show. */
export class ServiceRates {
  readonly #counters = new Map<string, JobCounter>();

  constructor(private readonly matcher: OutputMatcher) {}

  of(service: string): JobCounter {
    return getOrAdd(this.#counters, service, () =>
      Object.assign(new JobCounter(this.matcher), { writers: unknownWriters }),
    );
  }

  /** Call it once after each reading. */
  observe(services: readonly string[]): Observation[] {
    if (services.length === 0) return [];
    const { matcher } = this;
    const why = (name: 'ok' | 'fail'): string =>
      matcher.problem ??
      (matcher.has(name) ? 'no line has matched the patterns yet' : `add ?${name}=REGEX to the source, to count lines`);
    return [
      {
        system: { id: 'files', name: 'Log files', role: 'keeper' },
        workers: [],
        services: services.map((name) => {
          const { counters, bounds } = this.of(name).figures() ?? {};
          return { name, workerCount: null, ...(counters && { counters, bounds }) };
        }),
        unknown: { workers: 'a log does not tell who is running', jobsPerSec: why('ok'), errorsPerSec: why('fail') },
        notices: matcher.problem ? [matcher.problem] : [],
      },
    ];
  }
}
