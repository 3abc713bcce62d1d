import { getOrAdd } from '../../collections.ts';
import type { Observation } from '../../model/observation.ts';
import { JobCounter } from '../../process/output/counter.ts';
import { parseLine } from '../../process/output/parse.ts';
import type { OutputMatcher } from '../../process/output/patterns.ts';
import type { FileSettings } from './entries.ts';

/** Any number of workers may write to a file, so its starts and ends are never paired. */
const unknownWriters = 1000;
/** The last lines of each reading tell who writes to a file. */
const sampledLines = 100;
const keptWriters = 20;

type Writer = { readonly host: string; readonly pid: number };

/** The services of a source's files, with the jobs that their lines show. */
export class FileServices {
  readonly #services = new Map<string, { readonly counter: JobCounter; readonly writers: Map<number, Writer> }>();

  constructor(private readonly matcher: OutputMatcher) {}

  /** Counts lines, and gives the marks of each. With `hasGap`, some before them were missed. */
  add({ service, host }: FileSettings, lines: readonly string[], hasGap = false): Uint8Array | null {
    const { counter, writers } = getOrAdd(this.#services, service, () => ({
      counter: Object.assign(new JobCounter(this.matcher), { writers: unknownWriters }),
      writers: new Map<number, Writer>(),
    }));
    if (hasGap) counter.markGap();
    for (const { pid, host: ownHost } of lines.slice(-sampledLines).map(parseLine)) {
      if (pid === null) continue;
      writers.delete(pid);
      writers.set(pid, { host: ownHost ?? host, pid });
    }
    for (const pid of [...writers.keys()].slice(0, -keptWriters)) writers.delete(pid);
    return counter.add(lines);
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
          const { counter, writers } = this.#services.get(name) ?? {};
          const { counters, bounds } = counter?.figures() ?? {};
          return {
            name,
            workerCount: null,
            ...(counters && { counters, bounds }),
            ...(writers?.size && { writers: [...writers.values()] }),
          };
        }),
        unknown: { workers: 'a log does not tell who is running', jobsPerSec: why('ok'), errorsPerSec: why('fail') },
        notices: matcher.problem ? [matcher.problem] : [],
      },
    ];
  }
}
